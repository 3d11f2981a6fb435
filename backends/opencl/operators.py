"""The bundled operators on OpenCL. Only types and policies are compiled in; every shape is an argument."""

import functools
from typing import Any

import numpy as np

from kerncheck.core import BorderMode, DataType

from ..operators.col2im import Col2Im
from ..operators.pooling_layer import PoolingLayer
from ..operators.prior_box_layer import PriorBoxLayer
from ..operators.roi_pooling_layer import ROIPoolingLayer
from ..operators.scale import Scale
from ..tensor import Tensor
from ..view import view_of
from .runtime import Kernel, backend

# One size for every launch, since PoCL compiles a kernel again for each new one.
_WORK_GROUP = (32, 4, 1)

_ELEMENT_DEFINES: dict[DataType, dict[str, object]] = {
    DataType.F32: {"T": "float"},
    DataType.F16: {"T": "half", "HALF": 1},
    DataType.U8: {"T": "uchar", "INTEGER": 1},
    DataType.S16: {"T": "short", "INTEGER": 1},
    DataType.QASYMM8: {"T": "uchar", "QUANTIZE": "convert_uchar_sat"},
    DataType.QASYMM8_SIGNED: {"T": "char", "QUANTIZE": "convert_char_sat"},
}

_MOVED_AS = {1: "uchar", 2: "ushort", 4: "uint"}  # by size, so that a copy keeps every bit


class CLCol2Im(Col2Im):
    backend = backend

    def run(self) -> None:
        output = self._output
        _launch(
            "col2im",
            _walk(output),
            self._input,
            output,
            self._groups,
            T=_MOVED_AS[output.info.data_type.dtype.itemsize],
        )


class CLPoolingLayer(PoolingLayer):
    backend = backend

    def run(self) -> None:
        output, info = self._output, self._info
        defines = {**_ELEMENT_DEFINES[output.info.data_type], f"POOL_{info.pool_type}": 1}
        _launch("pooling_layer", _walk(output), self._input, output, *self._geometry(), info.exclude_padding, **defines)


class CLPriorBoxLayer(PriorBoxLayer):
    backend = backend

    def run(self) -> None:
        info = self._info
        ratios = info.expanded_aspect_ratios
        _launch(
            "prior_box_layer",
            (*self._layer_size, len(info.min_sizes)),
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
        _launch("roi_pooling_layer", _walk(output), *arguments, **_ELEMENT_DEFINES[output.info.data_type])


class CLScale(Scale):
    backend = backend

    def run(self) -> None:
        output, info = self._output, self._info
        _launch(
            "scale",
            _walk(output),
            self._input,
            output,
            self._ratios,
            self._centre,
            info.align_corners,
            info.border_mode is BorderMode.REPLICATE,
            self._border,
            **{**_ELEMENT_DEFINES[output.info.data_type], self._policy.name: 1},
        )


def _launch(name: str, work: tuple[int, ...], *arguments: Any, **defines: object) -> None:
    """Each tensor among the arguments is followed by its View."""
    backend.require_device()
    passed = []
    for argument in arguments:
        passed += [argument, view_of(argument)[()]] if isinstance(argument, Tensor) else [argument]
    global_size = tuple(extent + -extent % group for extent, group in zip(work, _WORK_GROUP, strict=True))
    kernel = _kernel(name, backend.context.rounds_division_on_request)
    kernel(*passed, global_size=global_size, local_size=_WORK_GROUP, defines=defines)


@functools.cache
def _kernel(name: str, rounds_division: bool) -> Kernel:
    return Kernel(f"kernels/{name}.cl", name, options=["-cl-fp32-correctly-rounded-divide-sqrt"] * rounds_division)


def _walk(tensor: Tensor) -> tuple[int, int, int]:
    """A work item for each element, in the order of memory. `position` in kernels/tensor.h is the inverse."""
    shape = tensor.info.shape
    return shape[0], shape[1], shape.total_size // (shape[0] * shape[1])
