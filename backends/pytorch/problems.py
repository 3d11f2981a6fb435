"""A problem and a candidate in KernelBench's format, for `kerncheck compare`."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from kerncheck.framework.case import attempt
from kerncheck.framework.checks.standalone import would_pass
from kerncheck.framework.host.places import shortened
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.records import Failure

from .allocations import run_inside
from .backend import backend
from .comparing import compare
from .comparison import without_shortcuts
from .formula.graph import Recorder
from .generators import same_draws
from .running import watching_kernels
from .tensors import has_same_bits, tensors_among

_IGNORES_INPUT = (
    "The problem's result ignores its input, as far as its precision can tell: that for other inputs passes too. "
    "So a candidate may return a constant, and no verdict on it means anything."
)
_NO_KERNEL = "PyTorch's operators alone compute the result. No kernel of the candidate has a part in it."


def check_pair(problem: ModuleType, candidate: ModuleType, *, precision: Any = None, math: str | None = None) -> None:
    """Compare `ModelNew` with `Model`. The backward pass counts only if the problem's inputs require gradients."""
    backend.require_device()
    state = attempt.active()
    reference, model = _built(problem, "Model", problem), _built(candidate, "ModelNew", problem)
    if any(isinstance(layer, torch.nn.modules.dropout._DropoutNd) for layer in reference.modules()):  # noqa: SLF001
        reference, model = reference.eval(), model.eval()  # no kernel could draw the same mask

    def check(candidate: Any, inputs: Sequence[Any]) -> None:
        compare(candidate, reference, inputs, precision=precision, math=math, contiguous=True)

    inputs = _inputs_of(problem)
    with torch.set_grad_enabled(any(tensor.requires_grad for tensor in tensors_among(inputs))):
        check(model, inputs)
    if state.failures or state.stress.trial:
        return
    others = _other_inputs(problem, inputs)
    with torch.no_grad(), without_shortcuts():
        state.notes.append("This is its second call, on other inputs. The first was right.")
        check(model, others)
        state.notes.clear()
        if state.failures:
            return
        result = reference(*_copied(others))
        if would_pass(lambda: check(lambda *_: result, inputs)):
            attempt.record(Failure(FailureKind.EMPTY_COMPARISON, _IGNORES_INPUT, shortened(str(problem.__file__))))
        elif _is_pytorch_alone(model, inputs, others):
            text = _NO_KERNEL if backend.gpu else f"{_NO_KERNEL} It ran on the CPU."
            attempt.record(Failure(FailureKind.SELF_COMPARISON, text, shortened(str(candidate.__file__))))


def _part_of(module: ModuleType, name: str) -> Any:
    if not callable(part := getattr(module, name, None)):
        raise UsageError(
            f"{shortened(str(module.__file__))} has no {name}. A problem defines Model, get_inputs and "
            "get_init_inputs, and a candidate ModelNew."
        )
    return part


def _built(module: ModuleType, name: str, problem: ModuleType) -> Any:
    """Both models start from the same state of the generator, and so from the same weights."""
    with same_draws():
        model = _part_of(module, name)(*_part_of(problem, "get_init_inputs")())
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"{name} of {shortened(str(module.__file__))} has to be a torch.nn.Module.")
    return model.to(backend.torch_device)


def _inputs_of(problem: ModuleType) -> list[Any]:
    """Drawn on the device, where gigabytes take no time."""
    with torch.device(backend.torch_device):
        inputs = _part_of(problem, "get_inputs")()
    if not isinstance(inputs, list | tuple):
        raise UsageError(f"get_inputs of {shortened(str(problem.__file__))} has to return a list, as in [x].")
    return list(tree_map_only(torch.Tensor, lambda tensor: tensor.to(backend.torch_device), inputs))


def _other_inputs(problem: ModuleType, inputs: Sequence[Any]) -> list[Any]:
    """Of the same shapes. If the problem draws none such, these are `inputs` backwards."""
    first, second = tensors_among(inputs), tensors_among(others := _inputs_of(problem))
    if [each.shape for each in first] == [each.shape for each in second] and not all(map(has_same_bits, first, second)):
        return others
    return list(tree_map_only(torch.Tensor, lambda each: each.detach().flatten().flip(0).view(each.shape), inputs))


def _is_pytorch_alone(model: Any, inputs: Sequence[Any], others: Sequence[Any]) -> bool:
    """Record the operators that it runs for some inputs, and see whether they give its result for the others."""
    recorder = _KernelsUnseen(lambda operator, arguments, named, _: run_inside(operator, arguments, named))
    with watching_kernels(backend, attempt.launch_context()):
        with same_draws(), recorder:
            slots = list(map(recorder.slot_of, tensors_among(model(*_copied(inputs)))))
        results = tensors_among(model(*_copied(others)))
    for tensor, other in zip(tensors_among(inputs), tensors_among(others), strict=True):
        tensor.detach().copy_(other)  # these are the graph's constants
    replayed = recorder.graph.run_again(slots)
    return bool(slots) and all(
        has_same_bits(replayed[slot], result) for slot, result in zip(slots, results, strict=True)
    )


class _KernelsUnseen(Recorder):
    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would run the code uncompiled


def _copied(inputs: Sequence[Any]) -> Any:
    return tree_map_only(torch.Tensor, torch.clone, inputs)
