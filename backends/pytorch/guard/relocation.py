"""One guarded run of a test.

A test's tensors come from anywhere, so they are guarded only for the time of a launch. Each storage among its
arguments is copied to guarded memory, the tensors are pointed there, and afterwards what has changed is copied back.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode_stack
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.host.places import is_ours, located
from kerncheck.framework.model.conditions import Stress
from kerncheck.framework.model.errors import DeviceLost
from kerncheck.framework.model.records import Failure, Remark

from ...device.transfer import IF_IT_MAY, Transfer
from ..allocations import Allocations, PassiveMode, is_capturing
from ..backend import backend_for
from ..formula.operators import UNSET, name_of
from ..patching import replaced
from ..resident import ResidentTensors, fill_as_unset
from ..tensors import address_of, bytes_of, has_same_bits, pointing_at, twin_in, why_not_plain
from .launches import KernelCall

_LIBRARIES = "torch.", "triton."
_MOST_ALIKE = 8  # launches of one kernel with the same shapes and numbers. A loop's further ones are not guarded


class GuardedRun:
    """It collects what the guards find. A failure does not end the test."""

    def __init__(self, stress: Stress) -> None:
        self.failures: dict[tuple[str, str], Failure] = {}  # the first of each kind and place
        self.remarks: dict[Remark, None] = {}
        self.launches = 0
        self._alike: Counter[object] = Counter()
        self._is_tuning = False
        self._context = LaunchContext(
            fail=self._note_failure,
            next_seed=count(1, 1_000_003).__next__,
            stress=stress,
            remark=lambda kind, text, where: self.remarks.setdefault(Remark(kind, text, where)),
        )

    @contextmanager
    def around_test(self) -> Iterator[None]:
        with ExitStack() as stack:
            if "triton" in sys.modules:
                stack.enter_context(self._following_tuners())
            stack.enter_context(_Poisoning(self._context.stress))
            yield

    def make(self, call: KernelCall) -> Any:
        tensors = {} if _is_traced() else dict(_tensors_of(call))
        device = max((tensor.device for tensor in tensors.values()), key=lambda each: each.type != "cpu", default=None)
        if not device or device.type not in ("cpu", "cuda") or is_capturing(device) or not self._is_due(call, tensors):
            return call.make()
        self.launches += 1
        try:
            result = self._make_guarded(call, {name: each for name, each in tensors.items() if each.device == device})
        except DeviceLost as fault:
            self._note_failure(Failure(fault.kind, str(fault)))
            raise
        if call.triton_kernel and not self._context.stress.trial:
            from ..offsets import check_offsets

            check_offsets(call.triton_kernel, call.arguments, call.named, self._context)
        return result

    def _is_due(self, call: KernelCall, tensors: dict[str, Any]) -> bool:
        numbers = [leaf for leaf in tree_leaves((call.arguments, call.named)) if isinstance(leaf, int)]
        key = call.name, *numbers, *((each.shape, each.dtype) for each in tensors.values())
        self._alike[key] += not self._is_tuning
        return not self._is_tuning and self._alike[key] <= _MOST_ALIKE

    def _make_guarded(self, call: KernelCall, tensors: dict[str, Any]) -> Any:
        device = next(iter(tensors.values())).device
        backend, is_triton = backend_for(device), bool(call.triton_kernel)
        transfer = Transfer(backend, self._context, call.name, "The kernel" if is_triton else "The function")
        resident = ResidentTensors(transfer, device, fences_all_at_once=True)
        allocations = nullcontext() if is_triton else Allocations(resident.unset_like, device)
        # Triton builds for the alignment that it finds, but an extension may count on PyTorch's.
        with transfer.of([], []), _Relocated(tensors, resident, stays_aligned=not is_triton) as relocated:
            with backend.finishing(self._context), allocations, np.errstate(all="ignore"):  # for the interpreter
                result = call.make()
            relocated.bring_home(tree_leaves(result))
        return result

    @contextmanager
    def _following_tuners(self) -> Iterator[None]:
        """The launches that only time a configuration are not guarded: `configs` tries each by itself."""
        from triton.runtime.autotuner import Autotuner

        from ..tuning import forcing_configurations

        bench = Autotuner._bench  # noqa: SLF001

        def bench_unguarded(*arguments: Any, **named: Any) -> Any:
            self._is_tuning = True
            try:
                return bench(*arguments, **named)
            finally:
                self._is_tuning = False

        with replaced({(Autotuner, "_bench"): bench_unguarded}), forcing_configurations(self._context.stress):
            yield

    def _note_failure(self, failure: Failure) -> None:
        where, text = _launching_place(), failure.text.removesuffix(IF_IT_MAY).rstrip()
        self.failures.setdefault((failure.kind, where), replace(failure, text=text, where=where))


class _Relocated:
    """In its block, the tensors lie in guarded copies of their storages."""

    def __init__(self, tensors: dict[str, Any], resident: ResidentTensors, stays_aligned: bool) -> None:
        self._tensors, self._stack = tensors, ExitStack()
        # The bytes of each storage and of its copy, by the first's address.
        self._copies: dict[int, tuple[Any, Any]] = {}
        with _disable_current_modes():
            for tensor in tensors.values():
                if address_of(tensor) not in self._copies:
                    name = ", ".join(name for name, each in tensors.items() if address_of(each) == address_of(tensor))
                    data = bytes_of(tensor)
                    elements = data if len(data) % tensor.element_size() else data.view(tensor.dtype)
                    if tensor.is_contiguous() and tensor.numel() == len(elements):  # its rows size the guard bands
                        elements = elements.view(tensor.shape)
                    copy = resident.copy_of(name, elements, is_writable=True, stays_aligned=stays_aligned)
                    self._copies[address_of(tensor)] = data, bytes_of(copy)

    def __enter__(self) -> "_Relocated":
        with _disable_current_modes():
            for tensor in {id(tensor): tensor for tensor in self._tensors.values()}.values():
                self._stack.enter_context(pointing_at(tensor, twin_in(self._copies[address_of(tensor)][1], tensor)))
        return self

    def __exit__(self, *error: object) -> None:
        with _disable_current_modes():
            copies = {address_of(copy) for _, copy in self._copies.values()}
            moved_on = [(each, each.data) for each in self._tensors.values() if address_of(each) not in copies]
            self._stack.close()
            for tensor, data in moved_on:  # an extension has resized it
                tensor.data = data

    def bring_home(self, results: Sequence[Any]) -> None:
        """Copy back what has changed. A result that is a view of a copy becomes one of the original."""
        with _disable_current_modes():
            for data, copy in self._copies.values():
                if not has_same_bits(data, copy):  # the original may be a file that is mapped for reading
                    data.copy_(copy)
            homes = {address_of(copy): data for data, copy in self._copies.values()}
            given = set(map(id, self._tensors.values()))
            for result in results:
                if _can_move(result) and id(result) not in given and address_of(result) in homes:
                    with torch.inference_mode(result.is_inference()):
                        result.data = twin_in(homes[address_of(result)], result)


class _Poisoning(PassiveMode):
    """A mode in which `empty` and its kin give poison, or dirt."""

    def __init__(self, stress: Stress) -> None:
        super().__init__()
        self._stress = stress

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        result = operator(*arguments, **(named or {}))
        is_unset = hasattr(operator, "overloadpacket") and name_of(operator) in UNSET
        if is_unset and not _is_traced() and _can_move(result) and not is_capturing(result.device):
            fill_as_unset(result, self._stress, seed=1)
        return result


def _tensors_of(call: KernelCall) -> Iterator[tuple[str, Any]]:
    """With their names. Triton's descriptors and wrappers have theirs as `base`."""
    names = [
        *call.parameters,
        *(f"argument {number + 1}" for number in range(len(call.parameters), len(call.arguments))),
    ]
    for name, argument in *zip(names, call.arguments, strict=False), *call.named.items():
        for path, leaf in tree_flatten_with_path(argument)[0]:
            tensor = leaf if isinstance(leaf, torch.Tensor) else getattr(leaf, "base", None)
            if _can_move(tensor):
                yield f"{name}{keystr(path)}", tensor


def _is_traced() -> bool:
    """Whether one of PyTorch's tools follows the operators, as `opcheck` and `make_fx` do. Ours would confuse it."""
    has_other_mode = not all(isinstance(mode, PassiveMode) for mode in _get_current_dispatch_mode_stack())
    is_transformed = torch._C._are_functorch_transforms_active()  # noqa: SLF001
    return bool(has_other_mode or is_transformed or torch.jit.is_tracing())


def _launching_place() -> str:
    frame = sys._getframe()
    while frame.f_back and (
        is_ours(frame.f_code.co_filename) or frame.f_globals.get("__name__", "").startswith(_LIBRARIES)
    ):
        frame = frame.f_back
    return located(frame.f_code.co_filename, frame.f_lineno)


def _can_move(tensor: Any) -> bool:
    is_plain = isinstance(tensor, torch.Tensor) and not why_not_plain(tensor)
    return is_plain and tensor.numel() > 0 and not (tensor.is_conj() or tensor.is_neg())
