"""Element types, their bits, and the distances between elements."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerncheck.core import DataType

Array = NDArray[Any]
Floats = NDArray[np.float64]


def element_type(given: DTypeLike | DataType) -> np.dtype[Any]:
    """The type of NumPy or of ml_dtypes that is meant. One of PyTorch's goes by its name. Raises TypeError."""
    if isinstance(given, DataType):
        return given.dtype
    if type(given).__module__ == "torch":
        given = str(given).removeprefix("torch.")
    if isinstance(given, str) and given.startswith(("bfloat", "float8_")):
        import ml_dtypes  # noqa: F401 - it teaches NumPy the names, and is slow to import
    return np.dtype(given)


@functools.cache
def is_float(dtype: np.dtype[Any]) -> bool:
    """True for NumPy's real floating types and for those of ml_dtypes, such as bfloat16."""
    return dtype.kind == "f" or (dtype.type.__module__ == "ml_dtypes" and "float" in dtype.name)


@functools.cache
def is_integer(dtype: np.dtype[Any]) -> bool:
    """True for NumPy's integers and for those of ml_dtypes, such as int4."""
    return dtype.kind in "iu" or (dtype.type.__module__ == "ml_dtypes" and "int" in dtype.name)


def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "b" or is_float(dtype) or is_integer(dtype)


def is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c" or is_real(dtype)


@functools.cache
def limits_of(dtype: np.dtype[Any]) -> Any:
    """The `finfo` or `iinfo` of a real type."""
    library = sys.modules[dtype.type.__module__]  # NumPy, or ml_dtypes, which is too slow to import for nothing
    return library.finfo(dtype) if is_float(dtype) else library.iinfo(dtype)


def width_of(dtype: np.dtype[Any]) -> int:
    """How many bits of a number are in use."""
    if dtype.kind == "b":
        return 1
    return int(limits_of(dtype).bits) if dtype.itemsize == 1 else 8 * dtype.itemsize


def parts_of(values: Array) -> list[Array]:
    """Views of the fields of a structure, or of the two parts of a complex number. Other types have none."""
    if values.dtype.kind == "c":
        return [values.real, values.imag]
    return [values[name] for name in values.dtype.names or ()]


def any_in_element(flags: Array, ndim: int) -> Array:
    """One flag for each element of a structure. A field may be an array, which adds axes behind the first `ndim`."""
    return np.asarray(flags.any(axis=tuple(range(ndim, flags.ndim))))


def in_any_part(holds: Callable[[Array], Array], values: Array) -> Array:
    return np.asarray(np.any([any_in_element(holds(part), values.ndim) for part in parts_of(values)], axis=0))


def is_finite(values: Array) -> bool:
    if is_float(values.dtype):
        return bool(np.count_nonzero(np.isfinite(values)) == values.size)  # on few elements, quicker than all()
    return is_integer(values.dtype) or all(map(is_finite, parts_of(values)))


def can_hold(converted: Array, original: Array) -> bool:
    """Whether a conversion has kept these numbers. A float may be rounded, but not past the range of its type."""
    if not is_float(converted.dtype):
        return np.array_equal(converted, original)
    found, wanted = converted.astype(np.float64), original.astype(np.float64)
    return bool(np.all((np.isfinite(found) & np.isfinite(wanted)) | (found == wanted) | np.isnan(wanted)))


def bits(values: Array) -> Array:
    """The same memory as a type in which equal means identical."""
    return values.view(_bits_type(values.dtype.itemsize))


@functools.cache
def _bits_type(size: int) -> np.dtype[Any]:
    return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def flat_places(shape: tuple[int, ...]) -> Array:
    """The flat index of each element. Moved as an array is, it tells where that array's elements have gone."""
    return np.arange(math.prod(shape)).reshape(shape)


def library_of(values: Any) -> Any:
    """NumPy or PyTorch, for code that serves the arrays of both."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(values, torch.Tensor) else np


def finite_magnitudes(values: Array) -> Floats:
    """0 for a NaN or an infinity. It takes a tensor too."""
    if (xp := library_of(values)) is not np:
        return xp.nan_to_num(abs(values), nan=0, posinf=0)  # type: ignore[no-any-return]
    magnitudes = np.asarray(np.abs(values))
    return magnitudes if np.isfinite(magnitudes.max(initial=0)) else np.where(np.isfinite(magnitudes), magnitudes, 0)


def distance(target: Array, reference: Array) -> Floats:
    if target.dtype.kind in "biu":  # the integers of ml_dtypes are small enough for floats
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
    """Each float's place among the values of its type, counted from 0."""
    sign = 1 << (width_of(values.dtype) - 1)
    if limits_of(values.dtype).min >= 0:  # a type for scales, which has no sign
        return bits(values)
    magnitude = (bits(values) & (sign - 1)).astype(np.int64)
    return np.where(bits(values) & sign, -magnitude, magnitude)
