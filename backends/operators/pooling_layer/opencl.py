"""Launch pooling_layer.cl."""

from ...opencl.backend import backend
from ..opencl import ELEMENT_DEFINES, STRIP, launch, strips
from . import PoolingLayer


class CLPoolingLayer(PoolingLayer):
    """Pooling, on OpenCL."""

    backend = backend

    def run(self) -> None:
        output, info = self._output, self._info
        defines = {**ELEMENT_DEFINES[output.info.data_type], f"POOL_{info.pool_type}": 1, "STRIP": STRIP}
        launch(
            "pooling_layer",
            strips(output, STRIP),
            self._input,
            output,
            *self._geometry(),
            info.exclude_padding,
            **defines,
        )
