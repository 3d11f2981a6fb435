"""Results that pick elements by their rank, as those of `argmax`, `topk` and `sort` do."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch

from .graph import Graph, Operation, Slot
from .operators import ANY_OF_EQUALS, FIRST_OF_EQUALS

_COPIES = "_to_copy", "clone"


def has_free_ties(operation: Operation) -> bool:
    """Whether it may take any of several equal elements."""
    return operation.name in ANY_OF_EQUALS and not operation.argument("stable")


@dataclass(frozen=True)
class Ranking:
    """The operation whose indices a result is. Or whose values, if they may come in any order."""

    operation: Operation
    gives_values: bool

    @classmethod
    def behind(cls, slot: Slot, graph: Graph) -> Self | None:
        """None if the result is anything else. It may have been reshaped, or copied to another type."""
        if not (maker := graph.maker_of(slot)):
            return None
        if maker.name in _COPIES and maker.operands[0].is_real_or_complex == slot.is_real_or_complex:
            return cls.behind(maker.operands[0], graph)
        if maker.name not in FIRST_OF_EQUALS | ANY_OF_EQUALS or not (len(maker.outputs) > 1 or "arg" in maker.name):
            return None
        ranking = cls(maker, gives_values=slot.storage != maker.outputs[-1].storage)
        later = graph.operations[graph.operations.index(maker) :]
        is_kept = not any(written.storage == ranking.operand.storage for each in later for written in each.written)
        return (
            ranking
            if is_kept and ranking.operand.shape and (ranking.is_unordered or not ranking.gives_values)
            else None
        )

    @property
    def operand(self) -> Slot:
        return self.operation.operands[0]

    @property
    def indices(self) -> Slot:
        return self.operation.outputs[-1]

    @property
    def has_free_ties(self) -> bool:
        return has_free_ties(self.operation)

    @property
    def is_unordered(self) -> bool:
        return self.operation.argument("sorted") is False

    def picked(self, operand: Any, indices: Any) -> Any:
        """The elements of `operand` at these indices, in float64. NaN for an index that it does not have."""
        operand, indices = operand.double() if self._has_axis else operand.double().flatten(), self._lined_up(indices)
        inside = indices.clip(0, self._length - 1)
        return self._in_order(operand.gather(self._axis, inside).where(indices == inside, math.nan))

    def values_for(self, result: Any, operand: Any) -> Any:
        """What a result of this kind has picked."""
        if self.gives_values:
            return self._in_order(result.double().reshape(self.indices.shape))
        return self.picked(operand, result)

    def fault_in(self, result: Any) -> str | None:
        """What is wrong with its indices whatever the values are."""
        if self.gives_values:
            return None
        indices = self._lined_up(result)
        if (is_outside := (indices < 0) | (indices >= self._length)).any():
            return (
                f"{int(is_outside.sum()):,} of its indices lie outside 0 to {self._length - 1}, such as "
                f"{int(indices[is_outside][0])}. They may never have been written."
            )
        ordered = indices.sort(self._axis).values.movedim(self._axis, -1)
        if len(repeats := ordered[..., 1:][ordered[..., 1:] == ordered[..., :-1]]):
            return f"{len(repeats):,} of its indices repeat another, such as {int(repeats[0])}."
        return None

    @property
    def _has_axis(self) -> bool:
        return self.operation.argument("dim") is not None

    @property
    def _axis(self) -> int:
        return int(self.operation.argument("dim") or 0)

    @property
    def _length(self) -> int:
        return self.operand.shape[self._axis] if self._has_axis else math.prod(self.operand.shape)

    def _lined_up(self, indices: Any) -> Any:
        """With the operand's axes."""
        shape = list(self.operand.shape) if self._has_axis else [1]
        shape[self._axis] = -1
        return indices.to(torch.int64).reshape(shape)

    def _in_order(self, values: Any) -> Any:
        return values.sort(self._axis).values if self.is_unordered else values
