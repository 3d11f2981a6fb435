"""The rules that most operators have."""

import functools
from collections.abc import Callable, Collection, Iterator
from typing import ParamSpec

from kerncheck.core import DataType, PaddingSize, Status, TensorInfo

MAX_ELEMENTS = 2**31 - 1  # kernels index with 32-bit integers

P = ParamSpec("P")


def first_broken(rules: Callable[P, Iterator[Status]]) -> Callable[P, Status]:
    """Decorate a generator of `Status`. The call then gives the first that is broken, or else a true one.

    The generator goes no further than that, so a later rule can rely on the earlier ones.
    """

    @functools.wraps(rules)
    def verdict(*arguments: P.args, **keywords: P.kwargs) -> Status:
        for status in rules(*arguments, **keywords):
            if not isinstance(status, Status):
                raise TypeError(f'{rules.__name__} should yield Status("rule", "what is wrong"); got {status!r}')
            if not status:
                return status
        return Status()

    return verdict


@first_broken
def input_rules(input: TensorInfo, data_types: Collection[DataType]) -> Iterator[Status]:
    """`input_type`, `input_empty`, `too_large`, `symmetric_offset` and `scale_count`."""
    if input.data_type not in data_types:
        yield Status("input_type", f"the input is {input.data_type}, not one of {', '.join(map(str, data_types))}")
    if input.is_empty:
        yield Status("input_empty", "the input has no elements")
    yield _tensor_rules(input)


@first_broken
def output_rules(output: TensorInfo, wanted: TensorInfo) -> Iterator[Status]:
    """`output_type`, `output_layout` and `output_shape`, then the last three of `input_rules`.

    An empty output is not given yet: `configure` will make it `wanted`.
    """
    if not output.is_empty:
        if output.data_type is not wanted.data_type:
            yield Status("output_type", f"the output is {output.data_type}, not {wanted.data_type}")
        if output.data_layout is not wanted.data_layout:
            yield Status("output_layout", f"the output is {output.data_layout}, not {wanted.data_layout}")
        if output.shape != wanted.shape:
            yield Status("output_shape", f"the output's shape is {output.shape}, not {wanted.shape}")
    yield _tensor_rules(wanted.replace(padding=output.padding, quantization=output.quantization or wanted.quantization))


@first_broken
def padding_rules(info: TensorInfo, needed: PaddingSize) -> Iterator[Status]:
    """For a tensor for which `configure` will ask for `needed`: `padding` if it is fixed with less, and `too_large`."""
    wider = info.padding | needed
    if wider != info.padding and not info.is_resizable:
        yield Status("padding", f"a fixed tensor has the padding {info.padding}, and needs {needed}")
    yield _tensor_rules(info.replace(padding=wider))


@first_broken
def _tensor_rules(info: TensorInfo) -> Iterator[Status]:
    if (size := info.padded_shape.total_size) > MAX_ELEMENTS:
        yield Status("too_large", f"a tensor has {size:,} elements with its padding; the limit is {MAX_ELEMENTS:,}")
    if not info.data_type.is_quantized:
        return
    quantization, shape = info.quantization, info.logical_shape
    if info.data_type.is_symmetric and any(quantization.offsets):
        yield Status("symmetric_offset", f"{info.data_type} has no offset, and a tensor has {quantization}")
    count = max(len(quantization.scales), len(quantization.offsets))
    if info.data_type is not DataType.QSYMM8_PER_CHANNEL and count > 1:
        yield Status("scale_count", f"{info.data_type} has one scale, not {count}; QSYMM8_PER_CHANNEL has several")
    if count not in (1, shape[2], shape[3]):  # a convolution's weights have their output channels outermost
        yield Status("scale_count", f"{count} scales fit neither {shape[2]} channel(s) nor {shape[3]} batch(es)")
