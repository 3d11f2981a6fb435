"""What the condition of `np.where` says about its branches.

In `np.where(p > 0, p * np.log(p), 0)`, a `p` that may underflow would let the logarithm be infinite, and the result
NaN. But a kernel takes that branch only where its own `p` is above 0. So the branch is recorded again, on a `Guarded`
operand.
"""

import math
from typing import NamedTuple

import numpy as np

from .formula import Node, nodes_behind
from .steps import Added, Applied, Constant, Equal, Guarded, Narrowed, Negated, Ordered

_ELEMENTWISE = Applied, Added, Negated, Narrowed
_LIMITED_BELOW = np.log, np.log2, np.log10, np.log1p, np.sqrt, np.power  # only their domains gain from a guard


class _Guard(NamedTuple):
    operand: Node
    step: Guarded


def with_guards(selection: Node) -> Node:
    """The node of an `np.where`, or another if its condition protects a branch."""
    condition, yes, no = selection.operands
    operands = condition, _guarded(yes, condition, True), _guarded(no, condition, False)
    return selection if operands == selection.operands else selection.on(operands)


def _guarded(branch: Node, condition: Node, holds: bool) -> Node:
    """`branch`, for where `condition` holds, or for where it does not."""
    if not (guard := _guard_of(condition, holds)):
        return branch
    x, dependents = guard.operand, []
    reached = {x}
    for node in nodes_behind(branch, lambda node: node.serial <= x.serial or not isinstance(node.step, _ELEMENTWISE)):
        if not reached.isdisjoint(node.operands):
            reached.add(node)
            dependents.append(node)
    if not any(isinstance(node.step, Applied) and node.step.ufunc in _LIMITED_BELOW for node in dependents):
        return branch
    copies = {x: Node(guard.step, (x,), x.precision, False)}
    for node in dependents:
        copies[node] = node.on(tuple(copies.get(operand, operand) for operand in node.operands))
    return copies[branch]


def _guard_of(condition: Node, holds: bool) -> _Guard | None:
    """For a comparison with a number that keeps its operand above that number, or away from it."""
    step = condition.step
    if not isinstance(step, Ordered | Equal):
        return None
    left, right = condition.operands
    number, x = (left, right) if holds else (right, left)
    if isinstance(step, Equal):
        if isinstance(left.step, Ordered | Equal) and _number_in(right) == 0:  # a negation
            return _guard_of(left, not holds)
        edge = None if holds else _number_in(number)
        return None if edge is None else _Guard(x, Guarded(lambda values: values != edge, _next_above(edge)))
    if (edge := _number_in(number)) is None:
        return None
    is_strict = (step.function is np.less) == holds
    least = _next_above(edge) if is_strict else edge
    return _Guard(x, Guarded(lambda values: values >= least, least))


def _number_in(node: Node) -> float | None:
    """Only one that every precision holds exactly, or a kernel's threshold would be another."""
    if not isinstance(node.step, Constant):
        return None
    return number if (number := float(node.step.array)) in (-1, 0, 1) else None


def _next_above(number: float) -> float:
    return math.nextafter(number, math.inf)
