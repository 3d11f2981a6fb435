"""Col2Im: turn the rows of a matrix product back into image planes."""

from collections.abc import Iterator

from kerncheck.core import DataLayout, DataType, Size2D, Status, TensorInfo, TensorShape

from ...device.tensor import Tensor
from ...opencl.backend import backend
from ..opencl import Work, blocks, launch
from ..operator import Operator, first_broken, input_rules, output_rules

_TILE, _TILE_ROWS = 64, 4
_MOVED_AS = {1: "uchar", 2: "ushort", 4: "uint"}  # by size, so that a copy keeps every bit


class Col2Im(Operator):
    """The rules and the configuration of Col2Im, on any backend. A subclass launches the kernels."""

    data_types = (DataType.F32, DataType.F16, DataType.QASYMM8, DataType.QASYMM8_SIGNED)

    @classmethod
    @first_broken
    def validate(
        cls, input: TensorInfo, output: TensorInfo, convolved_size: Size2D, groups: int = 1
    ) -> Iterator[Status]:
        """The first rule that these arguments break, if any."""
        yield input_rules(input, cls.data_types)
        if input.data_layout is not DataLayout.NCHW:
            yield Status("input_layout", "the input is a stack of matrices, so it cannot be NHWC")
        if convolved_size.width < 1 or convolved_size.width * convolved_size.height != input.shape[1]:
            yield Status("convolved_size", f"the input's {input.shape[1]} rows make no plane of {convolved_size}")
        if groups < 1 or groups not in (1, input.shape[2]):
            yield Status("groups", f"groups is {groups}, not 1 or the input's dimension 2, {input.shape[2]}")
        if groups == 1 and len(input.shape) > 5:
            yield Status("input_rank", "the output would have more than 6 dimensions")
        yield output_rules(output, _output_info(input, convolved_size, groups))
        if input.data_type.is_quantized and not output.is_empty and output.quantization != input.quantization:
            yield Status("output_quantization", f"the output has {output.quantization}, not {input.quantization}")

    def configure(self, input: Tensor, output: Tensor, convolved_size: Size2D, groups: int = 1) -> None:
        """Take the arguments, and describe the output in full. Raises ValueError unless `validate` accepts them."""
        self.require_valid(input, output, convolved_size, groups)
        output.auto_initialise(_output_info(input.info, convolved_size, groups))
        self._input, self._output, self._groups = input, output, groups


def _output_info(input: TensorInfo, size: Size2D, groups: int) -> TensorInfo:
    batches = input.shape.dimensions[3 if groups > 1 else 2 :]
    shape = TensorShape(size.width, size.height, input.shape[0] * groups, *batches)
    return TensorInfo(shape, input.data_type, quantization=input.quantization)


class CLCol2Im(Col2Im):
    """Col2Im, on OpenCL."""

    backend = backend

    def run(self) -> None:
        source, moved_as = self._input, _MOVED_AS[self._input.info.data_type.dtype.itemsize]
        channels, pixels, matrices, batches = source.extents
        work = Work((channels, blocks(pixels, _TILE) * _TILE_ROWS, matrices * batches), (_TILE, _TILE_ROWS, 1))
        launch("col2im", work, source, self._output, self._groups, T=moved_as, TILE=_TILE, TILE_ROWS=_TILE_ROWS)
