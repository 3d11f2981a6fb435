"""What `compare` gives to both sides, and how it calls one of them, forward and backward."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import MappingKey, keystr, tree_flatten_with_path

from kerncheck.framework.checks.operands import to_numpy
from kerncheck.framework.checks.outputs import note_seen
from kerncheck.framework.model.errors import UsageError

from .arguments import Arguments
from .modules import Held, held_by
from .tensors import becomes_tensor, has_same_bits, tensor_of, why_not_plain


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


class Outcome(NamedTuple):
    """What one side has made."""

    results: dict[str, Any]  # by the words that name them
    given: dict[Operand, Any]  # its copy of each operand
    left: dict[Operand, Any]  # each operand after the forward pass. A module may have put another tensor in its place
    gradients: dict[Operand, Any]  # None for one that it has not given
    without_backward: list[str]  # the results that need an incoming gradient, and cannot take it


class Operands:
    """Those of one comparison. `device` is where the tensors are, or else the one that `usual_device` gives."""

    def __init__(
        self,
        candidate: Any,
        reference: Any,
        inputs: Sequence[Any],
        kwargs: Mapping[str, Any],
        usual_device: Callable[[], Any],
    ) -> None:
        self.arguments = Arguments.of([reference, candidate], inputs, kwargs)
        entries = list(zip(self.arguments.names, self.arguments.leaves, strict=True))
        held = held_by(reference), held_by(candidate)
        devices = [leaf.device for _, leaf in entries if isinstance(leaf, torch.Tensor)]
        others = [each.tensor.device for side in held for each in side if each.tensor.device.type != "cpu"]
        self.device = max(devices or others or [usual_device()], key=lambda device: device.type != "cpu")
        operands: dict[int, Operand] = {}  # a tensor that is given twice is one operand
        for name, leaf in entries:
            if becomes_tensor(leaf) and id(leaf) not in operands:
                operands[id(leaf)] = self._operand(name, leaf)
        self._leaves = [operands.get(id(leaf), leaf) for _, leaf in entries]
        self.all = [*operands.values(), *self._paired(*held)]

    def call(
        self,
        function: Callable[..., Any],
        copy_of: Callable[[Operand], Any],
        incoming: Callable[[str, Any], Any],
        run: Callable[[Callable[[], Any]], Any] = lambda work: work(),
    ) -> Outcome:
        """`incoming` gives the gradient for a result, or None. `run` runs each of the two passes."""
        given = {operand: copy_of(operand) for operand in self.all}
        sources = {operand: [held.tensor for held in operand.holders] for operand in self.all if operand.requires_grad}
        passed = dict(given)
        for operand in (operand for operand in sources if not operand.holders):
            sources[operand] = [operand.values.new_zeros(()).expand_as(operand.values).requires_grad_()]
            passed[operand] = _Attached.apply(*sources[operand], [given[operand].detach()])
        leaves = [passed[leaf] if isinstance(leaf, Operand) else leaf for leaf in self._leaves]
        arguments, named = self.arguments.rebuilt(leaves)
        with _holding(given), torch.autograd.set_multithreading_enabled(False):
            results = dict(_named_results(run(lambda: function(*arguments, **named))))
            left = {operand: _left_in(operand, given[operand]) for operand in self.all}
            tensors = {name: result for name, result in results.items() if isinstance(result, torch.Tensor)}
            seeds = {name: seed for name, result in tensors.items() if (seed := incoming(name, result)) is not None}
            without_backward = [name for name in seeds if not tensors[name].requires_grad]
            has_backward = bool(sources and seeds and not without_backward)
            for name, result in tensors.items():  # the backward pass may use it up
                results[name] = result.detach().clone() if has_backward else result.detach()
            outputs = [tensors[name] for name in seeds]
            gradients = run(lambda: _gradients(outputs, sources, list(seeds.values()))) if has_backward else {}
        return Outcome(results, given, left, gradients, without_backward)

    def _operand(self, name: str, given: Any) -> Operand:
        try:
            if not isinstance(given, torch.Tensor):
                note_seen(given)  # an `output` serves for its poison
                return Operand(name, tensor_of(np.asarray(to_numpy(given))).to(self.device), requires_grad=False)
            if obstacle := why_not_plain(given):
                raise TypeError(obstacle)
        except TypeError as error:
            raise UsageError(f"The input `{name}` {error}.") from None
        return Operand(name, given.detach().resolve_conj().resolve_neg(), given.requires_grad)

    def _paired(self, of_reference: Sequence[Held], of_candidate: Sequence[Held]) -> list[Operand]:
        """Each of the candidate's goes with the same tensor of the reference, or its namesake, or its equal."""

        def operand_for(held: Held, is_candidates_own: bool = False) -> Operand:
            values = held.tensor.detach().to(self.device)
            return Operand(held.name, values, held.tensor.requires_grad, [held], is_candidates_own)

        operands, unpaired = list(map(operand_for, of_reference)), list(of_candidate)
        for belong_together in _are_one, _are_namesakes, _are_equal:
            for operand in (operand for operand in operands if len(operand.holders) == 1):
                if twin := next((held for held in unpaired if belong_together(operand.holders[0], held)), None):
                    operand.holders.append(twin)
                    unpaired.remove(twin)
        return operands + [operand_for(held, is_candidates_own=True) for held in unpaired]


def _are_one(first: Held, second: Held) -> bool:
    return first.tensor is second.tensor


def _are_namesakes(first: Held, second: Held) -> bool:
    return first.name == second.name and first.kind == second.kind


def _are_equal(first: Held, second: Held) -> bool:
    """As two modules are that were made from one seed."""
    return first.kind == second.kind and has_same_bits(first.tensor.cpu(), second.tensor.cpu())


@contextmanager
def _holding(given: Mapping[Operand, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for operand, tensor in given.items():
            for held in operand.holders:
                stack.enter_context(held.pointing_at(tensor))
        yield


def _left_in(operand: Operand, given: Any) -> Any:
    replacements = (held.replacement_of(given) for held in operand.holders)
    return next((tensor for tensor in replacements if tensor is not None), given).detach()


class _Attached(torch.autograd.Function):  # type: ignore[misc]
    """A tensor whose gradient goes to `source`. It is no leaf, so it may be changed in place."""

    @staticmethod
    def forward(context: Any, source: Any, hidden: list[Any]) -> Any:
        context.set_materialize_grads(False)
        return hidden[0]

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        return gradient, None


def _gradients(
    outputs: Sequence[Any], sources: Mapping[Operand, Sequence[Any]], seeds: Sequence[Any]
) -> dict[Any, Any]:
    tensors = {id(tensor): tensor for each in sources.values() for tensor in each if tensor.requires_grad}
    gradients = torch.autograd.grad(outputs, list(tensors.values()), seeds, allow_unused=True)
    found = {key: _with_memory(each) for key, each in zip(tensors, gradients, strict=True) if each is not None}
    return {
        operand: next((found[id(tensor)] for tensor in each if id(tensor) in found), None)
        for operand, each in sources.items()
    }


def _with_memory(gradient: Any) -> Any:
    """Autograd may give a sparse one, or zeros that lie nowhere."""
    return gradient.clone() if gradient._is_zerotensor() else gradient.to_dense()  # noqa: SLF001


def _named_results(returned: Any) -> Iterator[tuple[str, Any]]:
    """A tuple, a list and a named tuple are alike. What is no tensor has to be a plain value."""
    entries, _ = tree_flatten_with_path(returned)
    for number, (path, leaf) in enumerate(entries, start=1):
        if path and isinstance(path[0], MappingKey):
            name = f"the result {keystr(path)}"
        else:
            name = "the result" if len(entries) == 1 else f"result {number}"
        if isinstance(leaf, torch.Tensor) and (obstacle := why_not_plain(leaf)):
            raise UsageError(f"compare cannot judge {name}, which {obstacle}.")
        if not isinstance(leaf, torch.Tensor | int | str | None):
            raise UsageError(
                f"compare cannot judge {name}, which is a {type(leaf).__name__}. Return tensors, alone or in tuples, "
                "lists and dictionaries."
            )
        yield name, leaf
