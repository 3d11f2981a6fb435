"""Scale: resample each plane to the size that the caller gives the output."""

import math
from collections.abc import Iterator

import numpy as np

from kerncheck.core import (
    BorderMode,
    DataType,
    InterpolationPolicy,
    SamplingPolicy,
    ScaleKernelInfo,
    Status,
    TensorInfo,
    TensorShape,
    ValidRegion,
)

from ...device.tensor import Tensor
from ..operator import Operator, first_broken, input_rules, output_rules

# Up to here a float32 position cannot round past the last element, and a product of two extents fits 32 bits.
MAX_EXTENT = 2**15


class Scale(Operator):
    """The rules and the configuration of Scale, on any backend. A subclass launches the kernels."""

    data_types = (DataType.U8, DataType.S16, DataType.F16, DataType.F32, DataType.QASYMM8, DataType.QASYMM8_SIGNED)

    @classmethod
    @first_broken
    def validate(cls, input: TensorInfo, output: TensorInfo, info: ScaleKernelInfo) -> Iterator[Status]:
        """The first rule that these arguments break, if any."""
        yield input_rules(input, cls.data_types)
        if output.is_empty:
            yield Status("output_empty", "the output has no size, and only the caller can choose one")
        yield output_rules(output, _output_info(input, output))
        if max(tensor.logical_shape[axis] for tensor in (input, output) for axis in (0, 1)) > MAX_EXTENT:
            yield Status("extent", f"a width or height is above {MAX_EXTENT:,}")
        if info.align_corners and info.sampling_policy is SamplingPolicy.CENTER:
            yield Status("align_corners", "align_corners needs TOP_LEFT sampling")
        dtype, value = input.data_type.dtype, info.constant_border_value
        if dtype.kind in "iu" and not (np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)):
            yield Status("border_value", f"{input.data_type} cannot hold the border value {value}")

    def configure(self, input: Tensor, output: Tensor, info: ScaleKernelInfo) -> None:
        """Take the arguments, and describe the output in full. Raises ValueError unless `validate` accepts them."""
        self.require_valid(input, output, info)
        region = valid_region(input.info, output.info.logical_shape, info)
        output.auto_initialise(_output_info(input.info, output.info).replace(region=region))
        self._input, self._output, self._info = input, output, info
        # Divided here, because devices need not round a division correctly and an index would then differ.
        self._ratios = tuple(_ratio(input.extents[axis], output.extents[axis], info) for axis in (0, 1))
        self._centre = _centre(info)
        self._border = np.array([info.constant_border_value], input.info.data_type.dtype)
        self._policy = info.interpolation_policy
        if self._policy is InterpolationPolicy.AREA and max(self._ratios) <= 1:
            self._policy = InterpolationPolicy.NEAREST_NEIGHBOR


def valid_region(input: TensorInfo, output_shape: TensorShape, info: ScaleKernelInfo) -> ValidRegion:
    """The part of the output that reads only valid input or a defined border."""
    policy = info.interpolation_policy
    centre = _centre(info)
    anchor, extents = [], []
    for axis in 0, 1:
        span = input.valid_region.span(axis)
        low, high = np.float32(span.start), np.float32(span.stop)
        factor = np.float32(output_shape[axis] / input.logical_shape[axis])
        if info.border_mode is not BorderMode.UNDEFINED or policy is InterpolationPolicy.AREA:
            start, end = int(low * factor), math.ceil(high * factor)
        elif policy is InterpolationPolicy.NEAREST_NEIGHBOR:
            start, end = math.ceil(low * factor - centre), math.ceil(high * factor - centre)
        else:
            start = math.ceil((low + centre) * factor - centre)
            end = math.floor((high - 1 + centre) * factor - centre + 1)
        anchor.append(max(start, 0))
        extents.append(max(min(end, output_shape[axis]) - anchor[-1], 0))
    return ValidRegion(tuple(anchor), TensorShape(*extents, *output_shape.dimensions[2:]))


def _centre(info: ScaleKernelInfo) -> np.float32:
    """Where in a pixel its sample lies."""
    return np.float32(0.5 if info.sampling_policy is SamplingPolicy.CENTER else 0)


def _ratio(source: int, scaled: int, info: ScaleKernelInfo) -> np.float32:
    corner = 1 if info.align_corners and scaled > 1 else 0
    return np.float32((source - corner) / (scaled - corner))


def _output_info(input: TensorInfo, output: TensorInfo) -> TensorInfo:
    size = output.shape.from_layout(input.data_layout)
    shape = TensorShape(size[0], size[1], *input.logical_shape.dimensions[2:])
    return TensorInfo(shape.to_layout(input.data_layout), input.data_type, input.data_layout, input.quantization)
