"""Scale, and the region in which its result is defined."""

import numpy as np

from kerncheck.core import (
    BorderMode,
    InterpolationPolicy,
    QuantizationInfo,
    SamplingPolicy,
    ScaleKernelInfo,
    Size2D,
    TensorShape,
    ValidRegion,
)

from .quantizing import Array, round_half_away, to_real, to_stored

_STRIP_ELEMENTS = 1 << 16


def scale(
    src: Array,
    size: Size2D,
    info: ScaleKernelInfo,
    src_quantization: QuantizationInfo | None = None,
    dst_quantization: QuantizationInfo | None = None,
) -> Array:
    """Resample the last two axes to `size`. Positions are float32, and an undefined border reads as the constant."""
    height, width = src.shape[-2:]
    y, x = _positions(height, size.height, info), _positions(width, size.width, info)
    values = to_real(src, src_quantization)
    with np.errstate(invalid="ignore", over="ignore"):
        if info.interpolation_policy is InterpolationPolicy.BILINEAR:
            border = to_real(np.array(info.constant_border_value, src.dtype), src_quantization)
            replicates = info.border_mode is BorderMode.REPLICATE
            scaled = _bilinear(values, y - _centre(info), x - _centre(info), None if replicates else border)
        elif info.interpolation_policy is InterpolationPolicy.AREA and (size.width < width or size.height < height):
            scaled = _area_means(_area_means(values, size.width).swapaxes(-1, -2), size.height).swapaxes(-1, -2)
            if src.dtype.kind in "iu" and not src_quantization:
                scaled = round_half_away(scaled)
        else:
            rows, columns = ((round_half_away(at) if info.align_corners else at).astype(np.intp) for at in (y, x))
            scaled = _nearest(values, rows, columns)
        return to_stored(scaled, src.dtype, dst_quantization or src_quantization)


def scale_valid_region(src_shape: TensorShape, size: Size2D, info: ScaleKernelInfo) -> ValidRegion:
    """The outputs that do not depend on an undefined border, for an input that is valid throughout."""
    source = np.array([src_shape[0], src_shape[1]], np.float32)
    scaled = np.array([size.width, size.height], np.float32)
    first, stop = np.zeros(2), scaled
    if info.border_mode is BorderMode.UNDEFINED and info.interpolation_policy is InterpolationPolicy.BILINEAR:
        centre, factor = _centre(info), scaled / source
        first = np.ceil(centre * factor - centre)
        stop = np.minimum(np.floor((source - 1 + centre) * factor - centre + 1), scaled)
    return ValidRegion(tuple(map(int, first)), TensorShape(*map(int, stop - first), *src_shape.dimensions[2:]))


def _centre(info: ScaleKernelInfo) -> np.float32:
    return np.float32(0.5 if info.sampling_policy is SamplingPolicy.CENTER else 0)


def _positions(source: int, scaled: int, info: ScaleKernelInfo) -> Array:
    """Where each output's sample lies, measured from the input's edge."""
    lengths = (source - 1, scaled - 1) if info.align_corners and scaled > 1 else (source, scaled)
    return (np.arange(scaled, dtype=np.float32) + _centre(info)) * (np.float32(lengths[0]) / np.float32(lengths[1]))


def _nearest(values: Array, rows: Array, columns: Array) -> Array:
    """Taking columns is the slow step, so it gets the fewer rows."""
    if len(rows) > values.shape[-2]:
        return values.take(columns, axis=-1).take(rows, axis=-2)
    return values.take(rows, axis=-2).take(columns, axis=-1)


def _bilinear(values: Array, y: Array, x: Array, border: Array | None) -> Array:
    """A strip of rows at a time, so that the arrays in between stay in the processor's cache."""
    rows, columns = np.floor(y).astype(np.intp), np.floor(x).astype(np.intp)
    down, across = (y - np.floor(y))[:, None], x - np.floor(x)
    scaled = np.empty((*values.shape[:-2], len(y), len(x)), np.float32)
    step = max(_STRIP_ELEMENTS // max(scaled[..., :1, :].size, 1), 1)
    for strip in (slice(top, top + step) for top in range(0, len(y), step)):
        upper = rows[strip] - rows[strip][0]
        source = _taken(values, rows[strip][0] + np.arange(upper[-1] + 2), -2, border)
        left, right = _taken(source, columns, -1, border), _taken(source, columns + 1, -1, border)
        total = np.multiply(left.take(upper, axis=-2), (1 - down[strip]) * (1 - across), out=scaled[..., strip, :])
        total += right.take(upper, axis=-2) * ((1 - down[strip]) * across)
        total += left.take(upper + 1, axis=-2) * (down[strip] * (1 - across))
        total += right.take(upper + 1, axis=-2) * (down[strip] * across)
    return scaled


def _taken(values: Array, indices: Array, axis: int, border: Array | None) -> Array:
    """The indices ascend. One outside the axis reads `border`, or without that the nearest edge."""
    taken = values.take(indices, axis, mode="clip")
    if border is not None:
        along = taken.swapaxes(axis, -1)
        first, stop = indices.searchsorted((0, values.shape[axis]))
        along[..., :first] = along[..., stop:] = border
    return taken


def _area_means(values: Array, count: int) -> Array:
    """The mean over each of `count` equal parts of the last axis, in float64."""
    size = values.shape[-1]
    # Cut at every edge of an input or an output pixel. Each piece then lies in one of each.
    cuts = np.union1d(np.arange(size + 1) * count, np.arange(count + 1) * size)
    pieces = values.take(cuts[:-1] // count, axis=-1) * np.diff(cuts).astype(np.float64)
    means: Array = np.add.reduceat(pieces, np.searchsorted(cuts, np.arange(count) * size), axis=-1) / size
    return means
