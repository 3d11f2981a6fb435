"""The keywords that every contract takes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from kerncheck.core import DataType
from kerncheck.framework import Tolerance, UsageError
from kerncheck.framework.checks.tracking import precision_named

INTEGERS = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64)

_DEFAULT_TYPES = (DataType.F32, DataType.F16, DataType.BFLOAT16)


class Options(TypedDict, total=False):
    data_types: Sequence[DTypeLike | DataType]
    where: Callable[..., object]
    precision: DTypeLike
    tolerance: Tolerance
    under: Collection[str]
    not_under: Mapping[str, str]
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


def data_types_of(options: Options, integer_types: Sequence[DTypeLike]) -> list[np.dtype[Any]]:
    """Raises UsageError for a type that is neither a float nor among `integer_types`."""
    floats = [data_type.dtype for data_type in (*_DEFAULT_TYPES, DataType.F64)]  # which teaches NumPy "bfloat16"
    offered = [*floats, *(np.dtype(integer) for integer in integer_types)]
    wanted = options.get("data_types", _DEFAULT_TYPES)
    if not (isinstance(wanted, list | tuple) and wanted):
        raise UsageError(f"data_types takes a list, as in data_types=[np.float32]; got {wanted!r}.")
    found = []
    for data_type in wanted:
        element = data_type.dtype if isinstance(data_type, DataType) else data_type
        if not (matches := [dtype for dtype in offered if _is(dtype, element)]):
            raise UsageError(f"data_types: this contract takes {', '.join(map(str, offered))}; got {data_type!r}.")
        found += matches
    return list(dict.fromkeys(found))


def _is(dtype: np.dtype[Any], spelling: Any) -> bool:
    try:
        return spelling is not None and dtype == np.dtype(spelling)
    except TypeError:
        return False
