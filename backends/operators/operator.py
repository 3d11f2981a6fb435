"""What all operators have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

from kerncheck.core import DataType, Status, TensorInfo

from ..backend import KernelBackend
from ..tensor import Tensor

MAX_ELEMENTS = 2**31 - 1  # kernels index with 32-bit integers


class Operator(ABC):
    """Used in three steps: `validate(infos...)`, `configure(tensors...)`, and `run()` once they are allocated."""

    backend: ClassVar[KernelBackend]
    data_types: ClassVar[tuple[DataType, ...]]
    configure: Callable[..., None]

    @abstractmethod
    def run(self) -> None: ...

    @classmethod
    def _input_rules(cls, input: TensorInfo) -> Iterator[Status]:
        if input.data_type not in cls.data_types:
            yield Status(
                "input_type", f"the input is {input.data_type}, not one of {', '.join(map(str, cls.data_types))}"
            )
        if input.is_empty:
            yield Status("input_empty", "the input has no elements")
        yield from size_rules(input)

    def _require(self, status: Status) -> None:
        if not status:
            raise ValueError(f"{type(self).__name__} rejects its arguments. {status}")


def first_broken(rules: Iterator[Status]) -> Status:
    return next(rules, Status())


def size_rules(info: TensorInfo) -> Iterator[Status]:
    if (size := info.padded_shape.total_size) > MAX_ELEMENTS:
        yield Status("too_large", f"a tensor has {size:,} elements with its padding; the limit is {MAX_ELEMENTS:,}")


def output_rules(output: TensorInfo, wanted: TensorInfo) -> Iterator[Status]:
    """An empty output is not given yet: `configure` will make it `wanted`."""
    if not output.is_empty:
        if output.data_type is not wanted.data_type:
            yield Status("output_type", f"the output is {output.data_type}, not {wanted.data_type}")
        if output.data_layout is not wanted.data_layout:
            yield Status("output_layout", f"the output is {output.data_layout}, not {wanted.data_layout}")
        if output.shape != wanted.shape:
            yield Status("output_shape", f"the output's shape is {output.shape}, not {wanted.shape}")
    yield from size_rules(wanted.replace(padding=output.padding))


def initialise_output(output: Tensor, wanted: TensorInfo) -> None:
    """An output keeps its own padding, and its own quantisation if it has one."""
    info = output.info
    output.info = wanted.replace(
        quantization=info.quantization or wanted.quantization, padding=info.padding, is_resizable=info.is_resizable
    )
