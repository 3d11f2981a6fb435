"""Between stored elements and the float32 in which references compute."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerncheck.core import QuantizationInfo

Array = NDArray[Any]


def dequantize(values: Array, info: QuantizationInfo) -> Array:
    real: Array = (values.astype(np.float32) - _by_channel(info.offsets, values)) * _by_channel(info.scales, values)
    return real


def quantize(values: Array, info: QuantizationInfo, dtype: DTypeLike = np.uint8) -> Array:
    """Halves round away from zero, and the result saturates."""
    limits = np.iinfo(np.dtype(dtype).name)
    steps = round_half_away(values.astype(np.float32, copy=False) / _by_channel(info.scales, values))
    codes: Array = np.clip(steps + _by_channel(info.offsets, values), limits.min, limits.max)
    return codes.astype(dtype)


def _by_channel(numbers: tuple[float, ...], values: Array) -> Array:
    """One number for all of `values`, or one for each channel, which is the third axis from the end."""
    if len(numbers) == 1:
        return np.array(numbers[0], np.float32)
    if values.shape[-3:-2] != (len(numbers),):
        raise ValueError(
            f"{len(numbers)} scales or offsets need the shape (..., {len(numbers)}, h, w); got {values.shape}"
        )
    return np.array(numbers, np.float32).reshape(-1, 1, 1)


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
