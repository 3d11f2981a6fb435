"""Launch kernels/prior_box_layer.cl."""

import numpy as np

from ..operators.prior_box_layer import PriorBoxLayer
from .opencl_backend import backend
from .work import Work, launch


class CLPriorBoxLayer(PriorBoxLayer):
    """Prior box, on OpenCL."""

    backend = backend

    def run(self) -> None:
        info = self._info
        ratios = info.expanded_aspect_ratios
        launch(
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
