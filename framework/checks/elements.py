"""Element types, their bits, and the distances between elements."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]


def is_float(dtype: np.dtype[Any]) -> bool:
    """True for NumPy's real floating types and for those of ml_dtypes, such as bfloat16."""
    return dtype.kind == "f" or (dtype.type.__module__ == "ml_dtypes" and "float" in dtype.name)


def is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuc" or is_float(dtype)


def bits(values: Array) -> Array:
    """The same memory as a type in which equal means identical."""
    size = values.dtype.itemsize
    return values.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def distance(target: Array, reference: Array) -> Floats:
    if target.dtype.kind in "biu":
        # Larger less smaller, modulo 2**64, is exact for every integer type.
        larger, smaller = np.maximum(target, reference), np.minimum(target, reference)
        return widened(larger.astype(np.uint64) - smaller.astype(np.uint64))
    return widened(np.abs(widened(target) - widened(reference)))


def steps_between(target: Array, reference: Array) -> Floats:
    """How many representable values apart: units in the last place for floats."""
    if is_float(target.dtype):
        return distance(_rank(target), _rank(reference))
    return distance(target, reference)


def _rank(values: Array) -> Array:
    sign = 1 << (8 * values.dtype.itemsize - 1)
    magnitude = (bits(values) & (sign - 1)).astype(np.int64)
    return np.where(bits(values) & sign, -magnitude, magnitude)
