"""ROI pooling: the maximum of each bin of each region of interest."""

from collections.abc import Iterator

import numpy as np

from kerncheck.core import DataType, ROIPoolingLayerInfo, Status, TensorInfo, TensorShape

from ...device.tensor import Tensor
from ...opencl.backend import backend
from ..opencl import ELEMENT_DEFINES, Work, launch
from ..operator import Operator, first_broken, input_rules, output_rules

ROI_FIELDS = 5  # batch, x1, y1, x2, y2
MAX_SPATIAL_SCALE = 1024  # keeps scaled 16-bit corners well inside 32 bits


class ROIPoolingLayer(Operator):
    """The rules and the configuration of ROI pooling, on any backend. A subclass launches the kernels."""

    data_types = (DataType.F32, DataType.F16, DataType.QASYMM8)

    @classmethod
    @first_broken
    def validate(
        cls, input: TensorInfo, rois: TensorInfo, output: TensorInfo, info: ROIPoolingLayerInfo
    ) -> Iterator[Status]:
        """The first rule that these arguments break, if any."""
        yield input_rules(input, cls.data_types)
        if rois.data_type is not DataType.U16:
            yield Status("rois_type", f"the ROIs are {rois.data_type}, not U16")
        if rois.logical_shape[0] != ROI_FIELDS:
            yield Status("rois_fields", f"a ROI has {rois.logical_shape[0]} numbers, not {ROI_FIELDS}")
        if len(rois.logical_shape) > 2:
            yield Status("rois_rank", f"the ROIs have {len(rois.logical_shape)} dimensions, not 2")
        if min(info.pooled_width, info.pooled_height) < 1:
            yield Status("pooled_size", f"the pooled size in {info} is empty")
        if not 0 < info.spatial_scale <= MAX_SPATIAL_SCALE:
            yield Status("spatial_scale", f"the spatial scale in {info} is not in (0, {MAX_SPATIAL_SCALE}]")
        yield output_rules(output, _output_info(input, rois, info))

    def configure(self, input: Tensor, rois: Tensor, output: Tensor, info: ROIPoolingLayerInfo) -> None:
        """Take the arguments, and describe the output in full. Raises ValueError unless `validate` accepts them."""
        self.require_valid(input, rois, output, info)
        output.auto_initialise(_output_info(input.info, rois.info, info))
        self._input, self._rois, self._output, self._info = input, rois, output, info

    def _check_batch_indices(self) -> None:
        """Refuse a ROI of a batch that the input lacks, which would read astray. `validate` cannot see such data."""
        largest, batches = int(self._rois.read()[..., 0].max()), self._input.extents[3]
        if largest >= batches:
            raise ValueError(f"A ROI has the batch index {largest}, and the input has {batches} batch(es).")


def _output_info(input: TensorInfo, rois: TensorInfo, info: ROIPoolingLayerInfo) -> TensorInfo:
    shape = TensorShape(info.pooled_width, info.pooled_height, input.logical_shape[2], rois.logical_shape[1])
    return TensorInfo(shape.to_layout(input.data_layout), input.data_type, input.data_layout, input.quantization)


class CLROIPoolingLayer(ROIPoolingLayer):
    """ROI pooling, on OpenCL."""

    backend = backend

    def run(self) -> None:
        self._check_batch_indices()
        output, info = self._output, self._info
        # Divided here, because devices need not round a division correctly and a bin's edge would then differ.
        fractions = [np.float32(np.arange(bins + 1) / bins) for bins in (info.pooled_width, info.pooled_height)]
        arguments = self._input, self._rois, output, info.spatial_scale, *fractions
        width, height, channels, rois = output.extents
        work = Work((width * height * channels, rois, 1), (64, 1, 1))
        launch("roi_pooling_layer", work, *arguments, **ELEMENT_DEFINES[output.info.data_type])
