"""What all operators have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from kerncheck.core import DataType, PaddingSize, Status

from ..device.kernel_backend import KernelBackend
from ..device.tensor import Tensor


class Operator(ABC):
    """A subclass sets `backend`, and defines three steps.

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
