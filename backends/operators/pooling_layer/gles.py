"""The bundled operator on OpenGL ES."""

from kerncheck.core import DataLayout, DataType

from ...gles.backend import Kernel, backend
from . import PoolingLayer

_pooling_layer = Kernel("pooling_layer.comp")

# A dispatch may have as few as 65,535 work groups along an axis, so long outputs are folded into rows.
_WORDS_IN_A_ROW = 1 << 13


class GCPoolingLayer(PoolingLayer):
    """Pooling, as a compute shader."""

    backend = backend
    data_types = (DataType.F32, DataType.F16)

    def run(self) -> None:
        source, output = self._input, self._output
        stored, shape = output.info.padded_shape, output.info.shape
        words = -(-stored.total_size * output.info.data_type.dtype.itemsize // 4)
        _pooling_layer(
            source,
            output,
            source.extents[:2],
            source.strides,
            source.offset,
            (shape[0], shape[1], shape[2], output.extents[3]),
            (stored[0], stored[1]),
            output.offset,
            output.info.data_layout is DataLayout.NHWC,
            *self._geometry(),
            self._info.exclude_padding,
            global_size=(min(words, _WORDS_IN_A_ROW), -(-words // _WORDS_IN_A_ROW)),
            defines={output.info.data_type.name: 1, f"POOL_{self._info.pool_type}": 1},
        )
