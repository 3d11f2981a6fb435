"""Launch kernels/pooling_layer.cl."""

from ..operators.pooling_layer import PoolingLayer
from .opencl_backend import backend
from .work import ELEMENT_DEFINES, STRIP, launch, strips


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
