"""The bundled operators on OpenCL. Only types and policies are compiled in; every shape is an argument."""

import functools
from typing import Any, NamedTuple

import numpy as np

from kerncheck.core import BorderMode, DataLayout, DataType, InterpolationPolicy

from ..operators.col2im import Col2Im
from ..operators.pooling_layer import PoolingLayer
from ..operators.prior_box_layer import PriorBoxLayer
from ..operators.roi_pooling_layer import ROIPoolingLayer
from ..operators.scale import Scale
from ..tensor import Tensor
from ..view import view_of
from .runtime import Kernel, backend

_STRIP, _COPYING_STRIP = 8, 16  # outputs of one work item; a copy has less work among which to share its set-up
_TILE, _TILE_ROWS = 64, 4

_ELEMENT_DEFINES: dict[DataType, dict[str, object]] = {
    DataType.F32: {"T": "float"},
    DataType.F16: {"T": "half", "HALF": 1},
    DataType.U8: {"T": "uchar", "INTEGER": 1},
    DataType.S16: {"T": "short", "INTEGER": 1},
    DataType.QASYMM8: {"T": "uchar", "QUANTIZE": "convert_uchar_sat"},
    DataType.QASYMM8_SIGNED: {"T": "char", "QUANTIZE": "convert_char_sat"},
}

_MOVED_AS = {1: "uchar", 2: "ushort", 4: "uint"}  # by size, so that a copy keeps every bit


class Work(NamedTuple):
    items: tuple[int, int, int]
    group: tuple[int, int, int] = (32, 4, 1)  # one for each kernel, since PoCL compiles again for every new size


class CLCol2Im(Col2Im):
    backend = backend

    def run(self) -> None:
        source, moved_as = self._input, _MOVED_AS[self._input.info.data_type.dtype.itemsize]
        channels, pixels, matrices, batches = source.extents
        work = Work((channels, _blocks(pixels, _TILE) * _TILE_ROWS, matrices * batches), (_TILE, _TILE_ROWS, 1))
        _launch("col2im", work, source, self._output, self._groups, T=moved_as, TILE=_TILE, TILE_ROWS=_TILE_ROWS)


class CLPoolingLayer(PoolingLayer):
    backend = backend

    def run(self) -> None:
        output, info = self._output, self._info
        defines = {**_ELEMENT_DEFINES[output.info.data_type], f"POOL_{info.pool_type}": 1, "STRIP": _STRIP}
        _launch(
            "pooling_layer",
            _strips(output, _STRIP),
            self._input,
            output,
            *self._geometry(),
            info.exclude_padding,
            **defines,
        )


class CLPriorBoxLayer(PriorBoxLayer):
    backend = backend

    def run(self) -> None:
        info = self._info
        ratios = info.expanded_aspect_ratios
        _launch(
            "prior_box_layer",
            Work((*self._layer_size, len(info.min_sizes))),
            self._output,
            self._layer_size,
            self._image_size,
            self._steps,
            info.offset,
            np.array(info.min_sizes, np.float32),
            np.array(info.max_sizes or [0], np.float32),
            bool(info.max_sizes),
            np.array(ratios, np.float32),
            len(ratios),
            np.resize(info.variances, 4),
            info.clip,
        )


class CLROIPoolingLayer(ROIPoolingLayer):
    backend = backend

    def run(self) -> None:
        self._check_batch_indices()
        output, info = self._output, self._info
        # Divided here, because devices need not round a division correctly and a bin's edge would then differ.
        fractions = [np.float32(np.arange(bins + 1) / bins) for bins in (info.pooled_width, info.pooled_height)]
        arguments = self._input, self._rois, output, info.spatial_scale, *fractions
        width, height, channels, rois = output.extents
        work = Work((width * height * channels, rois, 1), (64, 1, 1))
        _launch("roi_pooling_layer", work, *arguments, **_ELEMENT_DEFINES[output.info.data_type])


class CLScale(Scale):
    backend = backend

    def run(self) -> None:
        output, info = self._output, self._info
        strip = _COPYING_STRIP if self._policy is InterpolationPolicy.NEAREST_NEIGHBOR else _STRIP
        defines = {**_ELEMENT_DEFINES[output.info.data_type], self._policy.name: 1, "STRIP": strip}
        if self._policy is InterpolationPolicy.BILINEAR:
            defines["REPLICATE"] = info.border_mode is BorderMode.REPLICATE
        _launch(
            "scale",
            _strips(output, strip),
            self._input,
            output,
            self._ratios,
            self._centre,
            info.align_corners,
            self._border,
            **defines,
        )


def _launch(name: str, work: Work, *arguments: Any, **defines: object) -> None:
    """Each tensor among the arguments is followed by its View."""
    backend.require_device()
    passed = []
    for argument in arguments:
        passed += [argument, view_of(argument)[()]] if isinstance(argument, Tensor) else [argument]
    global_size = tuple(_blocks(extent, group) * group for extent, group in zip(*work, strict=True))
    kernel = _kernel(name, backend.context.rounds_division_on_request)
    kernel(*passed, global_size=global_size, local_size=work.group, defines=defines)


@functools.cache
def _kernel(name: str, rounds_division: bool) -> Kernel:
    return Kernel(f"kernels/{name}.cl", name, options=["-cl-fp32-correctly-rounded-divide-sqrt"] * rounds_division)


def _strips(tensor: Tensor, strip: int) -> Work:
    """A work item for each strip. `strip_of` in kernels/strip.h is the inverse."""
    width, height, channels, batches = tensor.extents
    if tensor.info.data_layout is DataLayout.NHWC:
        return Work((channels, width, _blocks(height, strip) * batches))
    return Work((width, _blocks(height, strip), channels * batches))


def _blocks(extent: int, block: int) -> int:
    return -(-extent // block)
