"""What one side of a `compare` has made, and the ways in which two sides can differ that need no tolerance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.records import Failure

from .modules import Held


@dataclass(eq=False)
class Operand:
    """A tensor among the inputs, or a parameter or a buffer."""

    name: str
    values: Any
    requires_grad: bool
    holders: list[Held] = field(default_factory=list)  # in the reference's module, and in the candidate's
    is_candidates_own: bool = False

    @property
    def is_buffer(self) -> bool:
        return bool(self.holders) and not self.holders[0].is_parameter

    @property
    def gradient_name(self) -> str:
        return f"the gradient of `{self.name}`"


class Effects(NamedTuple):
    """That of one forward pass, and of its backward pass if there is one."""

    results: dict[str, Any]  # by the words that name them
    given: dict[Operand, Any]  # its copy of each operand
    left: dict[Operand, Any]  # each operand after the forward pass. A module may have put another tensor in its place
    gradients: dict[Operand, Any]  # None for one that it has not given
    without_backward: list[str]  # the results that need an incoming gradient, and cannot take it
    overwritten: list[str]  # the results that its backward pass has changed

    def tensors(self, changed: Sequence[Operand]) -> dict[str, Any]:
        """All that is compared, by the words that name it. The `changed` operands are among that."""
        results = {name: result for name, result in self.results.items() if isinstance(result, torch.Tensor)}
        after = {f"`{operand.name}` after the call": self.left[operand] for operand in changed}
        return (
            results | after | {each.gradient_name: found for each, found in self.gradients.items() if found is not None}
        )


def faults_of_structure(found: Effects, expected: Effects) -> Iterator[Failure]:
    """Without any, the candidate has a tensor for each result of the reference that is one."""
    if found.results.keys() != expected.results.keys():
        theirs, own = (", ".join(effects.results) or "nothing" for effects in (found, expected))
        yield Failure(FailureKind.SHAPE, f"The candidate gives {theirs}; the reference gives {own}.")
        return
    for name, own in expected.results.items():
        pair = found.results[name], own
        shown = ["a tensor" if isinstance(each, torch.Tensor) else repr(each) for each in pair]
        if shown[0] != shown[1]:
            yield Failure(
                FailureKind.MISMATCH, f"{capitalised(name)} is {shown[0]}, and the reference's is {shown[1]}."
            )


def fault_of_kind(name: str, theirs: Any, own: Any) -> Failure | None:
    """None if the two tensors can be compared element by element."""
    if theirs.shape != own.shape:
        kind, text = (
            FailureKind.SHAPE,
            f"has the shape {list(theirs.shape)}, and the reference's has {list(own.shape)}.",
        )
    elif theirs.dtype != own.dtype:
        advice = "If that is meant, convert the reference's."
        kind, text = FailureKind.TYPE, f"is {theirs.dtype}, and the reference's is {own.dtype}. {advice}"
    elif theirs.device != own.device:
        kind, text = FailureKind.TYPE, f"is on {theirs.device}, and the reference's is on {own.device}."
    else:
        return None
    return Failure(kind, f"{capitalised(name)} {text}")


def faults_of_backward(found: Effects, expected: Effects) -> Iterator[Failure]:
    for name in found.without_backward:
        advice = "To check only the forward pass, call compare under torch.no_grad()."
        text = f"{capitalised(name)} has no backward pass, and the reference's has. {advice}"
        yield Failure(FailureKind.MISMATCH, text)
    for name in (name for name in found.overwritten if name not in expected.overwritten):
        yield Failure(
            FailureKind.INPUT_CHANGED, f"The backward pass overwrites {name}, which its caller may still use."
        )
    for operand, gradient in found.gradients.items():
        if gradient is None or expected.gradients.get(operand) is not None:
            continue
        name = capitalised(operand.gradient_name)
        if operand.is_candidates_own:
            text = "cannot be checked, as the reference has no such parameter. Give it one, or freeze the candidate's."
            yield Failure(FailureKind.EMPTY_COMPARISON, f"{name} {text}")
        elif gradient.any():
            yield Failure(FailureKind.MISMATCH, f"{name} is not 0, and the reference does not depend on that input.")


def missing_gradients(found: Effects, own: Mapping[str, Any]) -> dict[str, Any]:
    """Zeros for each that only the reference gives. They may be right, as for a bias that a norm takes out again."""
    names = (operand.gradient_name for operand, gradient in found.gradients.items() if gradient is None)
    return {name: torch.zeros_like(own[name]) for name in names if name in own}


def capitalised(words: str) -> str:
    return words[0].upper() + words[1:]
