"""Poison and guard the tensors that a callable allocates, in Python or in C++."""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kerncheck.framework.host.places import is_ours, located

from .formula.operators import UNSET, is_custom
from .tensors import tensors_among, why_not_plain

_FILLED = {spelling for name in ("zeros", "ones", "full") for spelling in (name, f"{name}_like", f"new_{name}")}
_COPIES = {"clone", "_to_copy"}  # which `contiguous` and `to` come down to
_GUARDED = {getattr(torch.ops.aten, name) for name in UNSET | _FILLED | _COPIES}
_COMPOSITE = {torch.ops.aten.to, torch.ops.aten.contiguous, torch.ops.aten.type_as}  # whole only in inference mode
_RESIZING = {torch.ops.aten.resize_, torch.ops.aten.resize_as_}
_TORCH_FOLDER = f"{Path(torch.__file__).parent}/"


class PassiveMode(TorchDispatchMode):  # type: ignore[misc]
    """A mode in which PyTorch's operators pass through `__torch_dispatch__`, and torch.compile works as ever."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would take seconds to import it

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would silently run the code uncompiled


class Allocations(PassiveMode):
    """`unset_like` gets a name and a tensor that has just been made, and gives the one to take its place."""

    def __init__(self, unset_like: Callable[[str, Any], Any], device: Any) -> None:
        super().__init__()
        self._unset_like, self._device = unset_like, device
        self.seconds = 0.0  # that guarding has taken

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        if (family := getattr(operator, "overloadpacket", None)) is None:  # one of a higher order
            return operator(*arguments, **named)
        if is_custom(operator):
            with self:
                result = run_inside(operator, arguments, named)
            return operator(*arguments, **named) if result is NotImplemented else result
        if family in _COMPOSITE:
            with self:
                return operator.decompose(*arguments, **named)
        if family in _RESIZING:
            self._make_room(*arguments[:2])
        if isinstance(out := named.get("out"), torch.Tensor) and self._is_plain(out) and not out.numel():
            out.set_()  # it is about to be resized, which our memory cannot be
        result = _run(operator, arguments, named)
        if family not in _GUARDED or "out" in named or not self._can_guard(result):
            return result
        if (guarded := self._guarded_like(result, family.__name__.strip("_").removesuffix("_copy"))) is None:
            return result
        return guarded if family.__name__ in UNSET else guarded.copy_(result)

    def _make_room(self, tensor: Any, size: Any) -> None:
        """Before a resize. Our memory cannot grow, and an extension's outputs often start empty."""
        storage = tensor.untyped_storage() if self._is_plain(tensor) else None
        count = tensor.storage_offset() + math.prod(getattr(size, "shape", size))
        if storage is None or count * tensor.element_size() <= storage.nbytes():
            return
        if storage.nbytes() and storage.resizable():  # PyTorch's own, which views may share
            return
        larger = tensor.new_empty(count)
        if self._can_guard(larger) and (guarded := self._guarded_like(larger, "resize_")) is not None:
            larger = guarded
        larger.untyped_storage()[: storage.nbytes()].copy_(storage)
        tensor.set_(larger.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())

    def _is_plain(self, tensor: Any) -> bool:
        return tensor.device == self._device and not why_not_plain(tensor)

    def _can_guard(self, tensor: Any) -> bool:
        """An empty tensor is made to be resized."""
        return self._is_plain(tensor) and tensor.numel() > 0 and not is_capturing(self._device)

    def _guarded_like(self, model: Any, maker: str) -> Any:
        """None for what Triton allocates for itself, such as the autotuner's 256 MB."""
        started, caller = time.perf_counter(), _caller()
        if caller and caller.f_globals.get("__name__", "").startswith("triton."):
            return None
        name = f"{maker} at {located(caller.f_code.co_filename, caller.f_lineno)}" if caller else maker
        tensor = self._unset_like(name, model)
        self.seconds += time.perf_counter() - started
        return tensor


def is_capturing(device: Any) -> bool:
    """Whether a CUDA graph is being captured, during which nothing may be copied."""
    return device.type == "cuda" and bool(torch.cuda.is_current_stream_capturing())


def run_inside(operator: Any, arguments: Any, named: Any) -> Any:
    """Run a custom operator so that a mode sees what it calls, as it would not otherwise. Or NotImplemented."""
    tensors = tensors_among((arguments, named))
    if not (is_custom(operator) and tensors) or any(map(why_not_plain, tensors)):
        return NotImplemented
    key = torch.DispatchKey.CUDA if any(tensor.is_cuda for tensor in tensors) else torch.DispatchKey.CPU
    return operator.redispatch(torch.DispatchKeySet(key), *arguments, **named)


def _run(operator: Any, arguments: Any, named: Any) -> Any:
    """Only PyTorch's allocator, which --sanitize turns off, raises the error that a callable may be ready for."""
    try:
        return operator(*arguments, **named)
    except torch.AcceleratorError as error:
        if "out of memory" in str(error):
            raise torch.OutOfMemoryError(str(error)) from None
        raise


def _caller() -> FrameType | None:
    """The nearest frame outside PyTorch. None if we have called PyTorch ourselves."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith((__file__, _TORCH_FOLDER)):
        frame = frame.f_back
    return None if not frame or is_ours(frame.f_code.co_filename) else frame
