"""Poison and guard the tensors that a callable allocates, in Python or in C++."""

import math
import sys
import time
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.outputs import await_writing
from kerncheck.framework.host.places import is_ours, located

from ..device.arrays import Output, scratch
from ..device.signatures import BUFFER, Parameter
from ..device.transfer import Transfer
from .tensors import numpy_type, tensor_in, values_of

_UNSET = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_FILLED = {spelling for name in ("zeros", "ones", "full") for spelling in (name, f"{name}_like", f"new_{name}")}
_COPIES = {"clone", "_to_copy"}  # which `contiguous` and `to` come down to
_GUARDED = {getattr(torch.ops.aten, name) for name in _UNSET | _FILLED | _COPIES}
_COMPOSITE = {torch.ops.aten.to, torch.ops.aten.contiguous, torch.ops.aten.type_as}  # whole only in inference mode
_RESIZING = {torch.ops.aten.resize_, torch.ops.aten.resize_as_}
_TORCH_FOLDER = f"{Path(torch.__file__).parent}/"


class Allocations(TorchDispatchMode):  # type: ignore[misc]
    """A mode in which PyTorch's operators pass through `__torch_dispatch__`. Guarded memory joins the transfer."""

    supports_higher_order_operators = True

    def __init__(self, transfer: Transfer, device: Any) -> None:
        super().__init__()
        self._transfer, self._device = transfer, device
        self._outputs: dict[int, Output] = {}  # by the address of their storage on the device
        self.seconds = 0.0  # that guarding has taken

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would take seconds to import it

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would silently run the code uncompiled

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        if (family := getattr(operator, "overloadpacket", None)) is None:  # one of a higher order
            return operator(*arguments, **named)
        if operator.namespace not in ("aten", "prims"):
            return self._inside(operator, arguments, named)
        if family in _COMPOSITE:
            with self:
                return operator.decompose(*arguments, **named)
        if family in _RESIZING:
            self._make_room(*arguments[:2])
        result = _run(operator, arguments, named)
        if family not in _GUARDED or "out" in named or not self._can_guard(result):
            return result
        if (guarded := self._guarded_like(result, family.__name__.strip("_").removesuffix("_copy"))) is None:
            return result
        return guarded if family.__name__ in _UNSET else guarded.copy_(result)

    def array_of(self, tensor: Any) -> Array:
        """Once the outputs are read back. A view of one is a view of its array, so that `validate` knows its poison."""
        is_plain = tensor.layout is torch.strided and not (tensor.is_conj() or tensor.is_neg())
        if not (is_plain and tensor.numel() and (whole := self._outputs.get(_address(tensor))) is not None):
            return np.array(values_of(tensor.to_dense()))
        assert whole.launch_history
        whole.launch_history.is_scratch = False  # it is a result after all
        await_writing(whole)
        dtype = numpy_type(tensor.dtype)
        steps = [stride * dtype.itemsize for stride in tensor.stride()]
        return np.ndarray(tensor.shape, dtype, whole.view(np.uint8), tensor.storage_offset() * dtype.itemsize, steps)

    def let_scratch_be_dirty(self) -> None:
        """An output that stays partly unwritten is spared `dirty`, as its case may look for poison. It cannot here."""
        for array in self._outputs.values():
            if (history := array.launch_history) and history.is_scratch:
                self._transfer.context.stress.partly_unwritten.discard(history.poison_seed)

    def _inside(self, operator: Any, arguments: Any, named: Any) -> Any:
        """A mode is off while it runs an operator, and would miss what a custom one allocates."""
        tensors = [leaf for leaf in tree_leaves((arguments, named)) if isinstance(leaf, torch.Tensor)]
        if not (tensors and all(map(self._is_plain, tensors))):
            return operator(*arguments, **named)
        key = getattr(torch.DispatchKey, self._device.type.upper())
        with self:
            return operator.redispatch(torch.DispatchKeySet(key), *arguments, **named)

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
        is_here = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.device == self._device
        return is_here and tensor.layout is torch.strided and not tensor.is_quantized

    def _can_guard(self, tensor: Any) -> bool:
        """An empty tensor is made to be resized. While a graph is captured, nothing may be copied."""
        is_capturing = self._device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        return self._is_plain(tensor) and tensor.numel() > 0 and not is_capturing

    def _guarded_like(self, model: Any, maker: str) -> Any:
        """None for what Triton allocates for itself, such as the autotuner's 256 MB."""
        started, caller = time.perf_counter(), _caller()
        if caller and caller.f_globals.get("__name__", "").startswith("triton."):
            return None
        name = f"{maker} at {located(caller.f_code.co_filename, caller.f_lineno)}" if caller else maker
        array = scratch(model.untyped_storage().nbytes() // model.element_size(), numpy_type(model.dtype))
        view = self._transfer.add_output(Parameter(name, "tensor", BUFFER, over_aligned=True), array)
        tensor = tensor_in(view, model.dtype, model.shape, model.stride(), self._device)
        self._outputs[_address(tensor)] = array
        self.seconds += time.perf_counter() - started
        return tensor


def _run(operator: Any, arguments: Any, named: Any) -> Any:
    """Only PyTorch's allocator, which --sanitize turns off, raises the error that a callable may be ready for."""
    try:
        return operator(*arguments, **named)
    except torch.AcceleratorError as error:
        if "out of memory" in str(error):
            raise torch.OutOfMemoryError(str(error)) from None
        raise


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _caller() -> FrameType | None:
    """The nearest frame outside PyTorch. None if a Function has called PyTorch itself."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith((__file__, _TORCH_FOLDER)):
        frame = frame.f_back
    return None if not frame or is_ours(frame.f_code.co_filename) else frame
