"""The keywords that every contract takes."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypedDict, cast

import numpy as np
from numpy.typing import DTypeLike

from kerncheck.core import DataType
from kerncheck.framework import Tolerance, UsageError
from kerncheck.framework.checks.tracking import precision_named
from kerncheck.framework.model.arithmetic import math_named

INTEGERS = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64)

_FLOATS = ("float32", "float16", "bfloat16", "float64")  # all but the last are the default


class _BFloat16:
    """Stands for that type in a column, since ml_dtypes takes most of a second to import."""

    name, kind, itemsize = "bfloat16", "V", 2

    @property
    def dtype(self) -> np.dtype[Any]:
        return DataType.BFLOAT16.dtype

    def __eq__(self, other: object) -> bool:
        return other is self or other == self.name or ("ml_dtypes" in sys.modules and self.dtype == other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name


_BFLOAT16 = _BFloat16()


class Options(TypedDict, total=False):
    data_types: Sequence[DTypeLike | DataType]
    where: Callable[..., object]
    precision: DTypeLike
    math: str
    tolerance: Tolerance
    under: Collection[str]
    not_under: Mapping[str, str]
    allow: Mapping[str, str]
    timeout: float


def check_options(options: Options) -> None:
    for keyword in options.keys() - Options.__optional_keys__:
        raise UsageError(f"This contract has no option `{keyword}`. All have {', '.join(Options.__annotations__)}.")
    if (where := options.get("where")) is not None and not callable(where):
        raise UsageError(
            f"where takes a function of columns, as in where=lambda shape: shape[-1] <= 1024; got {where!r}."
        )
    if not isinstance(tolerance := options.get("tolerance"), Tolerance | None):
        raise UsageError(f"Say which kind of tolerance, as in tolerance=RelativeTolerance(1e-4); got {tolerance!r}.")
    if (precision := options.get("precision")) is not None:
        precision_named(precision)
    if (math := options.get("math")) is not None:
        math_named(math)


def data_types_of(options: Options, integer_types: Sequence[DTypeLike]) -> list[np.dtype[Any]]:
    """Raises UsageError for a type that is neither a float nor among `integer_types`."""
    offered = [*_FLOATS, *(np.dtype(integer).name for integer in integer_types)]
    wanted = options.get("data_types", _FLOATS[:3])
    if not (isinstance(wanted, list | tuple) and wanted):
        raise UsageError(f"data_types takes a list, as in data_types=[np.float32]; got {wanted!r}.")
    found = []
    for spelling in wanted:
        if (dtype := _spelled(spelling)) is None or dtype.name not in offered:
            raise UsageError(f"data_types: this contract takes {', '.join(offered)}; got {spelling!r}.")
        found.append(dtype)
    return list(dict.fromkeys(found))


def _spelled(spelling: Any) -> np.dtype[Any] | None:
    if spelling is DataType.BFLOAT16 or str(spelling) == "bfloat16":
        return cast(np.dtype[Any], _BFLOAT16)
    try:
        return None if spelling is None else spelling.dtype if isinstance(spelling, DataType) else np.dtype(spelling)
    except TypeError:
        return None
