"""A module's parameters and buffers, as further inputs of its call.

For the time of a call each is pointed at a guarded copy, and stays the same object. So it does not matter whether the
code reaches it through its module or through a closure, and the module is left as it was.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from kerncheck.framework.model.errors import UsageError

from .tensors import pointing_at, why_not_plain


@dataclass(frozen=True, eq=False)
class Held:
    """A tensor that a module holds."""

    name: str
    tensor: Any
    module: Any  # the innermost one
    attribute: str

    @property
    def is_parameter(self) -> bool:
        return isinstance(self.tensor, torch.nn.Parameter)

    @property
    def kind(self) -> tuple[Any, ...]:
        return self.tensor.shape, self.tensor.dtype

    @contextmanager
    def pointing_at(self, copy: Any) -> Iterator[None]:
        gradient, self.tensor.grad = self.tensor.grad, None
        try:
            with pointing_at(self.tensor, copy):
                yield
        finally:
            self.tensor.grad = gradient
            if getattr(self.module, self.attribute, None) is not self.tensor:
                setattr(self.module, self.attribute, self.tensor)

    def replacement_of(self, copy: Any) -> Any:
        """While it points at `copy`: the other values that the module has put in its place, or None."""
        current = getattr(self.module, self.attribute, None)
        return None if current is None or current.data_ptr() == copy.data_ptr() else current.detach()


def held_by(function: Any) -> list[Held]:
    """None unless it is a module, or a method of one."""
    root = getattr(function, "__self__", function)
    if not isinstance(root, torch.nn.Module):
        return []
    held, modules = [], dict(root.named_modules())
    for name, tensor in *root.named_parameters(), *root.named_buffers():
        path, _, attribute = name.rpartition(".")
        if torch.nn.parameter.is_lazy(tensor):
            raise UsageError(f"The module's `{name}` is lazy, and has no values yet. Call the module once before.")
        if tensor.is_leaf and not why_not_plain(tensor):
            uncompiled = name.replace("_orig_mod.", "")
            held.append(Held(f"self.{uncompiled}", tensor, modules[path], attribute))
    return held
