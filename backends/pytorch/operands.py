"""What `compare` gives to both sides, and how it calls one of them, forward and backward."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import MappingKey, keystr, tree_flatten_with_path

from kerncheck.framework.checks.operands import to_numpy
from kerncheck.framework.checks.outputs import note_seen
from kerncheck.framework.model.errors import UsageError

from .arguments import Arguments
from .effects import Effects, Operand
from .modules import Held, held_by
from .tensors import address_of, becomes_tensor, has_same_bits, tensor_of, why_not_plain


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
        self.doubts: list[str] = []  # about which parameters belong together
        self.all = [*operands.values(), *self._paired(*held)]

    def call(
        self,
        function: Callable[..., Any],
        copy_of: Callable[[Operand], Any],
        incoming: Callable[[str, Any], Any],
        run: Callable[[Callable[[], Any]], Any] = lambda work: work(),
    ) -> Effects:
        """`incoming` gives the gradient for a result, or None. `run` runs each of the two passes."""
        given = {operand: copy_of(operand) for operand in self.all}
        sources = {operand: [held.tensor for held in operand.holders] for operand in self.all if operand.requires_grad}
        passed = dict(given)
        for operand in (operand for operand in sources if not operand.holders):
            sources[operand] = [operand.values.new_zeros(()).expand_as(operand.values).requires_grad_()]
            passed[operand] = _Attached.apply(*sources[operand], [given[operand].detach()])
        leaves = [passed[leaf] if isinstance(leaf, Operand) else _fresh(leaf) for leaf in self._leaves]
        arguments, named = self.arguments.rebuilt(leaves)
        with _holding(given), torch.autograd.set_multithreading_enabled(False):
            results = dict(_named_results(run(lambda: function(*arguments, **named))))
            left = {operand: _left_in(operand, given[operand]) for operand in self.all}
            tensors = {name: result for name, result in results.items() if isinstance(result, torch.Tensor)}
            seeds = {name: seed for name, result in tensors.items() if (seed := incoming(name, result)) is not None}
            without_backward = [name for name in seeds if not tensors[name].requires_grad]
            has_backward = bool(sources and seeds and not without_backward)
            for name, result in tensors.items():
                results[name] = result.detach().clone() if has_backward else result.detach()
            outputs = [tensors[name] for name in seeds]
            gradients = run(lambda: _gradients(outputs, sources, list(seeds.values()))) if has_backward else {}
            overwritten = [name for name in tensors if has_backward and not has_same_bits(tensors[name], results[name])]
        return Effects(results, given, left, gradients, without_backward, overwritten)

    def check_are_apart(self, changed: Sequence[Operand]) -> None:
        """Raise UsageError if one of these shares memory with another operand, as their copies do not."""
        for operand, other in itertools.product(changed, self.all):
            if operand is not other and _overlap(operand.values, other.values):
                raise UsageError(
                    f"The reference changes `{operand.name}`, which shares memory with `{other.name}`. Each input is "
                    "copied by itself, so pass the whole tensor once, and take its views inside both functions."
                )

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
                if twins := [held for held in unpaired if belong_together(operand.holders[0], held)]:
                    operand.holders.append(twins[0])
                    unpaired.remove(twins[0])
                    if len(twins) > 1:
                        self.doubts.append(f"`{operand.name}` is taken for the candidate's `{twins[0].name}`, by order")
        if any(len(operand.holders) == 1 for operand in operands):
            self.doubts += [f"the candidate's `{held.name}` has no partner, and keeps its values" for held in unpaired]
        return operands + [operand_for(held, is_candidates_own=True) for held in unpaired]


def _fresh(leaf: Any) -> Any:
    """A generator is an input too."""
    return leaf.clone_state() if isinstance(leaf, torch.Generator) else leaf


def _overlap(first: Any, second: Any) -> bool:
    """Views that only interleave, as those of a packed q, k and v, do not."""
    if not (first.numel() and second.numel()) or address_of(first) != address_of(second):
        return False
    is_taken = torch.zeros(first.untyped_storage().nbytes(), dtype=torch.bool, device=first.device)

    def bytes_under(tensor: Any) -> Any:
        size = tensor.element_size()
        strides = [*(size * stride for stride in tensor.stride()), 1]
        return is_taken.as_strided([*tensor.shape, size], strides, size * tensor.storage_offset())

    bytes_under(first).fill_(True)
    return bool(bytes_under(second).any())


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
