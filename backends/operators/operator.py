"""What all operators have in common: their base class, the usual rules, and how a kernel finds a tensor's elements."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, ParamSpec

import numpy as np

from kerncheck.core import DataLayout, DataType, PaddingSize, Status, TensorInfo
from kerncheck.framework.checks.elements import Array

from ..device.backend import KernelBackend
from ..device.tensor import Tensor

MAX_ELEMENTS = 2**31 - 1  # kernels index with 32-bit integers
_VIEW = np.dtype(
    [("shape", "i4", 4), ("stride", "i4", 4), ("first", "i4"), ("channels_last", "i4"), ("scale", "f4"), ("zero", "i4")]
)

P = ParamSpec("P")


class Operator(ABC):
    """Kernels, with the rules for their tensors. A subclass sets `backend`, and defines three steps.

    The class method `validate(infos..., parameters...)` gives a `Status`. `configure(tensors..., parameters...)` takes
    the same arguments, fills in the outputs and asks for padding. `run()` is called once the tensors are allocated.
    """

    backend: ClassVar[KernelBackend]
    data_types: ClassVar[tuple[DataType, ...]]
    validate: ClassVar[Callable[..., Status]]
    configure: Callable[..., None]

    @abstractmethod
    def run(self) -> None:
        """Launch the kernels."""

    def require_valid(self, *arguments: Any) -> None:
        """For `configure`: raise ValueError unless `validate` accepts these arguments, with infos for the tensors."""
        if not (status := type(self).validate(*map(_as_info, arguments))):
            raise ValueError(f"{type(self).__name__} rejects its arguments. {status}")

    def ask_for_padding(self, tensor: Tensor, padding: PaddingSize) -> None:
        """For `configure`: give `tensor` at least this padding, and let kernels write that much, and no more.

        Raises UsageError if the tensor is fixed with less, which `padding_rules` can tell beforehand.
        """
        tensor.extend_padding(padding)
        tensor.writable_padding |= padding


def _as_info(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_as_info, argument))
    return argument.info if isinstance(argument, Tensor) else argument


# The rules that most operators have.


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
    """The rules for any input: `input_type`, `input_empty`, `too_large`, `symmetric_offset` and `scale_count`."""
    if input.data_type not in data_types:
        yield Status("input_type", f"the input is {input.data_type}, not one of {', '.join(map(str, data_types))}")
    if input.is_empty:
        yield Status("input_empty", "the input has no elements")
    yield _tensor_rules(input)


@first_broken
def output_rules(output: TensorInfo, wanted: TensorInfo) -> Iterator[Status]:
    """The rules for any output: `output_type`, `output_layout`, `output_shape`, and the last three of `input_rules`.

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


def view_of(tensor: Tensor) -> Array:
    """The struct `View`, which tells the bundled OpenCL and C kernels where a tensor's elements lie.

    Codes with no quantisation stand for themselves.
    """
    info = tensor.info
    layout = tensor.extents, tensor.strides, tensor.offset, info.data_layout is DataLayout.NHWC
    return np.array((*layout, info.quantization.scale or 1, info.quantization.offset), _VIEW)
