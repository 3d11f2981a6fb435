"""Pooling: the maximum, mean or root mean square of each window."""

from collections.abc import Iterator
from typing import ClassVar

from kerncheck.core import (
    DataType,
    DimensionRoundingType,
    PadStrideInfo,
    PoolingLayerInfo,
    PoolingType,
    Size2D,
    Status,
    TensorInfo,
    TensorShape,
)

from ...device.tensor import Tensor
from ..operator import Operator, first_broken, input_rules, output_rules


class PoolingLayer(Operator):
    """The rules and the configuration of pooling, on any backend. A subclass launches the kernels."""

    data_types: ClassVar[tuple[DataType, ...]] = (DataType.F32, DataType.F16, DataType.QASYMM8, DataType.QASYMM8_SIGNED)

    @classmethod
    @first_broken
    def validate(cls, input: TensorInfo, output: TensorInfo, info: PoolingLayerInfo) -> Iterator[Status]:
        """The first rule that these arguments break, if any."""
        yield input_rules(input, cls.data_types)
        window, pad_stride = _window(input, info), info.pad_stride
        if input.data_type.is_quantized and info.pool_type is PoolingType.L2:
            yield Status("quantized_l2", "L2 pooling is for floating-point tensors only")
        if min(pad_stride.stride_x, pad_stride.stride_y) < 1:
            yield Status("stride", f"a stride is below 1 in {pad_stride}")
        for pads, extent in (pad_stride.left_right, window.width), (pad_stride.top_bottom, window.height):
            if not all(0 <= pad < extent for pad in pads):
                yield Status("window_padding", f"the window, {window}, should be larger than every pad in {pad_stride}")
        if min(pooled_size(input.logical_shape, window, pad_stride)) < 1:
            yield Status("window_size", f"the window, {window}, is larger than the padded input")
        yield output_rules(output, _output_info(input, info))

    def configure(self, input: Tensor, output: Tensor, info: PoolingLayerInfo) -> None:
        """Take the arguments, and describe the output in full. Raises ValueError unless `validate` accepts them."""
        self.require_valid(input, output, info)
        output.auto_initialise(_output_info(input.info, info))
        self._input, self._output, self._info = input, output, info
        self._window = _window(input.info, info)

    def _geometry(self) -> tuple[tuple[int, int], ...]:
        """What every pooling kernel takes, each as (x, y): window, stride, padding before, and padding after."""
        pad_stride = self._info.pad_stride
        before, after = zip(pad_stride.left_right, pad_stride.top_bottom, strict=True)
        return (self._window.width, self._window.height), (pad_stride.stride_x, pad_stride.stride_y), before, after


def pooled_size(shape: TensorShape, window: Size2D, pad_stride: PadStrideInfo) -> tuple[int, int]:
    def count(size: int, extent: int, stride: int, pads: tuple[int, int]) -> int:
        room = size + sum(pads) - extent
        rounds_up = pad_stride.rounding is DimensionRoundingType.CEIL
        steps = -(-room // stride) if rounds_up else room // stride
        last_starts_outside = steps * stride >= size + pads[0]
        return steps if last_starts_outside else steps + 1

    return (
        count(shape[0], window.width, pad_stride.stride_x, pad_stride.left_right),
        count(shape[1], window.height, pad_stride.stride_y, pad_stride.top_bottom),
    )


def _window(input: TensorInfo, info: PoolingLayerInfo) -> Size2D:
    return info.pool_size or Size2D(input.logical_shape[0], input.logical_shape[1])


def _output_info(input: TensorInfo, info: PoolingLayerInfo) -> TensorInfo:
    shape = input.logical_shape
    pooled = TensorShape(*pooled_size(shape, _window(input, info), info.pad_stride), *shape.dimensions[2:])
    return TensorInfo(pooled.to_layout(input.data_layout), input.data_type, input.data_layout, input.quantization)
