"""Launch kernels/col2im.cl."""

from ..operators.col2im import Col2Im
from .opencl_backend import backend
from .work import Work, blocks, launch

_TILE, _TILE_ROWS = 64, 4
_MOVED_AS = {1: "uchar", 2: "ushort", 4: "uint"}  # by size, so that a copy keeps every bit


class CLCol2Im(Col2Im):
    """Col2Im, on OpenCL."""

    backend = backend

    def run(self) -> None:
        source, moved_as = self._input, _MOVED_AS[self._input.info.data_type.dtype.itemsize]
        channels, pixels, matrices, batches = source.extents
        work = Work((channels, blocks(pixels, _TILE) * _TILE_ROWS, matrices * batches), (_TILE, _TILE_ROWS, 1))
        launch("col2im", work, source, self._output, self._groups, T=moved_as, TILE=_TILE, TILE_ROWS=_TILE_ROWS)
