"""Pooling."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from kerncheck.core import DimensionRoundingType, PoolingLayerInfo, PoolingType, QuantizationInfo

from .quantizing import Array, to_real, to_stored

Tap = tuple[slice, slice]  # which outputs, and the input that each of them reads
_UNCHANGED: list[Tap] = [(slice(None), slice(None))]


@dataclass(frozen=True)
class Axis:
    size: int
    window: int
    stride: int
    pads: tuple[int, int]
    rounding: DimensionRoundingType

    def starts(self) -> range:
        """Where each window starts. A last one that would start past the input is dropped."""
        before, after = self.pads
        round_ = math.ceil if self.rounding is DimensionRoundingType.CEIL else math.floor
        count = round_((before + self.size + after - self.window) / self.stride) + 1
        starts = range(-before, count * self.stride - before, self.stride)
        return starts[:-1] if starts and starts[-1] >= self.size else starts

    def taps(self) -> list[Tap]:
        """One for each offset in the window, leaving out the outputs for which it falls outside the input."""
        starts, taps = self.starts(), []
        for offset in range(self.window):
            first = max(0, math.ceil(-(starts.start + offset) / self.stride))
            read = range(starts.start + offset, min(starts.stop + offset, self.size), self.stride)[first:]
            if read:
                taps.append((slice(first, first + len(read)), slice(read[0], read[-1] + 1, self.stride)))
        return taps

    def divisors(self, exclude_padding: bool) -> Array:
        low, high = (0, self.size) if exclude_padding else (-self.pads[0], self.size + self.pads[1])
        starts = np.arange(len(self.starts()), dtype=np.float32) * self.stride - self.pads[0]
        counts: Array = np.minimum(starts + self.window, high) - np.maximum(starts, low)
        return counts


def pooling_layer(
    src: Array,
    info: PoolingLayerInfo,
    src_quantization: QuantizationInfo | None = None,
    dst_quantization: QuantizationInfo | None = None,
) -> Array:
    """Sums are float32 for every type. NaN and padding never win a maximum."""
    height, width = src.shape[-2:]
    size, pad_stride = info.pool_size, info.pad_stride
    y = Axis(height, size.height if size else height, pad_stride.stride_y, pad_stride.top_bottom, pad_stride.rounding)
    x = Axis(width, size.width if size else width, pad_stride.stride_x, pad_stride.left_right, pad_stride.rounding)
    shape = len(y.starts()), len(x.starts())
    combine, identity = (np.fmax, -np.inf) if info.pool_type is PoolingType.MAX else (np.add, 0.0)

    def fold(values: Array, shape: tuple[int, int], rows: list[Tap], columns: list[Tap]) -> Array:
        folded = np.full((*values.shape[:-2], *shape), identity, np.float32)
        for (out_y, in_y), (out_x, in_x) in itertools.product(rows, columns):
            part = folded[..., out_y, out_x]
            combine(part, values[..., in_y, in_x], out=part)
        return folded

    with np.errstate(invalid="ignore", over="ignore"):
        values = to_real(src, src_quantization)
        if info.pool_type is PoolingType.L2:
            values = values * values
        if src_quantization:  # a mean often lies on a tie between two codes, so the order of the sum matters
            pooled = fold(values, shape, y.taps(), x.taps())
        else:
            pooled = fold(fold(values, (shape[0], width), y.taps(), _UNCHANGED), shape, _UNCHANGED, x.taps())
        if info.pool_type is not PoolingType.MAX:
            pooled /= np.outer(y.divisors(info.exclude_padding), x.divisors(info.exclude_padding))
        if info.pool_type is PoolingType.L2:
            np.sqrt(pooled, out=pooled)
        return to_stored(pooled, src.dtype, dst_quantization or src_quantization)
