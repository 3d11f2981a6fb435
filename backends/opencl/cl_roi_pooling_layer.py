"""Launch kernels/roi_pooling_layer.cl."""

import numpy as np

from ..operators.roi_pooling_layer import ROIPoolingLayer
from .opencl_backend import backend
from .work import ELEMENT_DEFINES, Work, launch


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
