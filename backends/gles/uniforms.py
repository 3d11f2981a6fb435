"""The types of uniforms, and how their values are checked and laid out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.checks.elements import Array

from ..device.signatures import Parameter


class UniformType(NamedTuple):
    element: str
    lanes: int
    columns: int  # 1 unless it is a matrix
    setter: str  # GL's function


def _types() -> dict[str, UniformType]:
    types = {}
    for scalar, vector, element, suffix in [
        ("float", "vec", "float32", "f"),
        ("int", "ivec", "int32", "i"),
        ("uint", "uvec", "uint32", "ui"),
        ("bool", "bvec", "int32", "i"),
    ]:
        for lanes in range(1, 5):
            types[f"{vector}{lanes}" if lanes > 1 else scalar] = UniformType(
                element, lanes, 1, f"glUniform{lanes}{suffix}v"
            )
    for columns in 2, 3, 4:
        for rows in 2, 3, 4:
            size = f"{columns}" if columns == rows else f"{columns}x{rows}"
            matrix = UniformType("float32", rows, columns, f"glUniformMatrix{size}fv")
            types[f"mat{size}"] = types[f"mat{columns}x{rows}"] = matrix
    return types


TYPES = _types()


@dataclass(frozen=True)
class UniformArray(Parameter):
    """An array or a matrix. It needs at least `count` items, as the linker may drop unused ones at its end."""

    columns: int = 1
    count: int = 1

    def convert(self, value: Any) -> Array:
        numbers, size = np.asarray(value, dtype=object), self.columns * self.lanes
        if not numbers.ndim or numbers.size % size or numbers.size < self.count * size:
            raise TypeError(
                f"needs an array of {self.count} item(s) of {size} number(s), and got {numbers.size} number(s)"
            )
        if self.columns > 1 and numbers.ndim > 1 and numbers.shape[-1] not in (self.lanes, size):
            raise TypeError(f"needs {self.columns} columns of {self.lanes} numbers, and got the shape {numbers.shape}")
        items = [
            Parameter.convert(self, item if self.lanes > 1 else item[0]) for item in numbers.reshape(-1, self.lanes)
        ]
        return np.reshape(items, (-1, self.columns, self.lanes))[: self.count]


class Place(NamedTuple):
    """Of a member in its uniform block, in bytes."""

    offset: int
    array_stride: int
    matrix_stride: int
    is_row_major: int

    def write(self, block: Array, value: Array) -> None:
        items = value if value.ndim == 3 else value.reshape(1, 1, -1)
        inner = (4, self.matrix_stride) if self.is_row_major else (self.matrix_stride, 4)
        np.ndarray(items.shape, items.dtype, block.data, self.offset, (self.array_stride, *inner))[...] = items
