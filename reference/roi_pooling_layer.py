"""ROI pooling."""

import numpy as np

from kerncheck.core import QuantizationInfo, ROIPoolingLayerInfo

from .quantizing import Array, round_half_away, to_real, to_stored


def roi_pooling_layer(
    src: Array,
    rois: Array,
    info: ROIPoolingLayerInfo,
    src_quantization: QuantizationInfo | None = None,
    dst_quantization: QuantizationInfo | None = None,
) -> Array:
    """`rois` has rows of (batch, x1, y1, x2, y2). Gives (R, C, bins down, bins across); an empty bin is 0."""
    batches, channels, height, width = src.shape
    batch, x1, y1, x2, y2 = rois.astype(np.intp).T
    rows = _edges(y1, y2, info.pooled_height, info.spatial_scale, height)
    columns = _edges(x1, x2, info.pooled_width, info.spatial_scale, width)
    top, bottom = rows[:, :-1, None], rows[:, 1:, None]
    left, right = columns[:, None, :-1], columns[:, None, 1:]

    # All bins take their n-th pixel at once, and a bin with fewer repeats its last.
    pixels = np.moveaxis(to_real(src, src_quantization), 1, -1).reshape(batches * height * width, channels)
    pooled = np.full((len(rois), info.pooled_height, info.pooled_width, channels), -np.inf, np.float32)
    for down in range((bottom - top).max()):
        row_start = (batch[:, None, None] * height + np.minimum(top + down, bottom - 1)) * width
        for across in range((right - left).max()):
            np.fmax(pooled, pixels.take(row_start + np.minimum(left + across, right - 1), axis=0), out=pooled)
    pooled[(top == bottom) | (left == right)] = 0
    return to_stored(np.moveaxis(pooled, -1, 1), src.dtype, dst_quantization or src_quantization)


def _edges(low: Array, high: Array, bins: int, spatial_scale: float, size: int) -> Array:
    """In float32 and in this order, which decides an edge that lies on a whole number."""
    factor = np.float32(spatial_scale)
    anchor = round_half_away(low.astype(np.float32) * factor)
    extent = np.maximum(round_half_away((high - low).astype(np.float32) * factor), 1).astype(np.float32)
    offsets = np.floor(np.arange(bins + 1, dtype=np.float32) / np.float32(bins) * extent[:, None])
    edges: Array = np.clip(anchor[:, None] + offsets, 0, size).astype(np.intp)
    return edges
