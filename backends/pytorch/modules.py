"""A module's parameters and buffers, as further inputs of its call."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from kerncheck.framework.model.enums import FailureKind

from ..device.transfer import Transfer
from .tensors import TensorArgument, values_of

_OWN = "self."  # starts their names in messages
_CLOSED = torch.jit.ScriptModule, torch.nn.DataParallel  # PyTorch cannot swap their tensors


class ModuleState:
    """The tensors that a callable holds, which are none unless it is a module.

    The module runs on guarded copies, and so stays as it was. Buffers may change, as running statistics do.
    """

    def __init__(self, function: Any, transfer: Transfer) -> None:
        self._function, self._transfer = function, transfer
        is_open = isinstance(function, torch.nn.Module) and not isinstance(function, _CLOSED)
        held = [*function.named_parameters(), *function.named_buffers()] if is_open else []
        self._originals = {name: tensor for name, tensor in held if _is_plain(tensor)}
        self._left: dict[str, Any] = {}  # what the module has held under each name when the call ended
        self._addresses: dict[str, int] = {}  # of the parameters' copies
        self.arguments = [
            TensorArgument.of_module(f"{_OWN}{name}", tensor, may_change=not _is_parameter(tensor))
            for name, tensor in self._originals.items()
        ]

    def bound_to(self, tensors: Sequence[Any]) -> Callable[..., Any]:
        """The callable, with these tensors in place of its own: one for each of `arguments`."""
        if not tensors:
            return self._function  # type: ignore[no-any-return]
        copies = dict(zip(self._originals, tensors, strict=True))
        self._addresses = {name: copies[name].data_ptr() for name in copies if _is_parameter(self._originals[name])}
        for use in self._transfer.uses:
            if use.name.startswith(_OWN):
                use.advice = "It is a parameter. A tensor that a module may change has to be one of its buffers."

        def call(*arguments: Any, **named: Any) -> Any:
            self._left = {name: _like(self._originals[name], tensor) for name, tensor in copies.items()}
            return torch.func.functional_call(self._function, self._left, arguments, named)

        return call

    def check_parameters(self) -> None:
        """Fail the case if the module has put other values in a parameter's place. The transfer sees only writes."""
        for name, address in self._addresses.items():
            left = self._left[name]
            if left is None or (left.data_ptr() != address and not _has_same_values(left, self._originals[name])):
                self._transfer.fail(
                    f"replaced its parameter `{_OWN}{name}` with other values.", FailureKind.INPUT_CHANGED
                )


def _is_parameter(tensor: Any) -> bool:
    return isinstance(tensor, torch.nn.Parameter)


def _is_plain(tensor: Any) -> bool:
    """Whether a guarded copy can stand in for it."""
    has_data = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_meta)
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and has_data


def _like(original: Any, tensor: Any) -> Any:
    """`tensor`, as a parameter if `original` is one, and with the attributes that a library has put on that."""
    stand_in = torch.nn.Parameter(tensor, original.requires_grad) if _is_parameter(original) else tensor
    vars(stand_in).update(vars(original))
    return stand_in


def _has_same_values(first: Any, second: Any) -> bool:
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    return is_alike and values_of(first).tobytes() == values_of(second).tobytes()
