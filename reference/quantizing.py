"""Between stored elements and the float32 in which references compute."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerncheck.core import QuantizationInfo

Array = NDArray[Any]


def dequantize(values: Array, info: QuantizationInfo, axis: int = -3) -> Array:
    """The float32 values that these codes stand for.

    Several scales or offsets lie along `axis`, by default that of the channels. Raises ValueError if they do not fit.
    """
    real: Array = (values.astype(np.float32) - _along(axis, info.offsets, values)) * _along(axis, info.scales, values)
    return real


def quantize(values: Array, info: QuantizationInfo, dtype: DTypeLike = np.uint8, axis: int = -3) -> Array:
    """The nearest codes of `dtype`. Halves round away from zero, and the result saturates. `axis` is `dequantize`'s."""
    code_type: np.dtype[Any] = np.dtype(dtype)
    limits = np.iinfo(code_type)
    steps = round_half_away(values.astype(np.float32, copy=False) / _along(axis, info.scales, values))
    codes: Array = np.clip(steps + _along(axis, info.offsets, values), limits.min, limits.max)
    return codes.astype(dtype)


def _along(axis: int, numbers: tuple[float, ...], values: Array) -> Array:
    """One number for all of `values`, or one for each index of `axis`."""
    if len(numbers) == 1:
        return np.array(numbers[0], np.float32)
    if not (-values.ndim <= axis < values.ndim and values.shape[axis] == len(numbers)):
        raise ValueError(f"{len(numbers)} scales or offsets need that many along axis {axis}; got {values.shape}")
    shape = [1] * values.ndim
    shape[axis] = len(numbers)
    return np.array(numbers, np.float32).reshape(shape)


def round_half_away(values: Array) -> Array:
    """In float64, where adding a half to a float32 is exact."""
    wide = values.astype(np.float64)
    rounded: Array = np.trunc(wide + np.copysign(0.5, wide))
    return rounded


def to_real(values: Array, info: QuantizationInfo | None) -> Array:
    return dequantize(values, info) if info else values.astype(np.float32, copy=False)


def to_stored(values: Array, dtype: DTypeLike, info: QuantizationInfo | None) -> Array:
    """Plain integers are truncated."""
    return quantize(values, info, dtype) if info else values.astype(dtype, copy=False)
