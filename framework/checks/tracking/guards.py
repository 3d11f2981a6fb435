"""What the condition of `np.where` says about its branches.

In `np.where(p > 0, p * np.log(p), 0)`, a `p` that may underflow would let the logarithm be infinite, and the result
NaN. But a kernel takes that branch only where its own `p` is above 0. So the branch is recorded again, on a `Guarded`
operand.
"""

import math
from collections.abc import Iterator

import numpy as np

from .formula import Node, nodes_behind
from .steps import Added, Applied, Chosen, Constant, Equal, Guarded, Narrowed, Negated, Ordered, Where

_ELEMENTWISE = Applied, Added, Negated, Narrowed, Where, Guarded
_LONGEST_BRANCH, _DEEPEST_CONDITION = 64, 6  # steps. Or a loop would go through all of its earlier rounds again
_WITH_A_DOMAIN = np.log, np.log2, np.log10, np.log1p, np.sqrt, np.power, np.arcsin, np.arccos, np.arccosh, np.arctanh
_EDGES = -1, 0, 1  # of those domains. Every precision holds them exactly, so a kernel's threshold is the same


def with_guards(selection: Node) -> Node:
    """The node of an `np.where`, or another if its condition protects a branch."""
    condition, yes, no = selection.operands
    operands = condition, _guarded(yes, condition, True), _guarded(no, condition, False)
    return selection if operands == selection.operands else selection.on(operands)


def _guarded(branch: Node, condition: Node, holds: bool) -> Node:
    """`branch`, for where `condition` holds, or for where it does not."""
    copies: dict[Node, Node] = {}
    for x, guard in _guards_in(condition, holds):
        copies[x] = Node(guard, (copies.get(x, x),), x.precision, x.is_discrete)
    if branch in copies or not copies:  # a function may follow the `np.where`
        return copies.get(branch, branch)
    first, gains = max(min(x.serial for x in copies), branch.serial - _LONGEST_BRANCH), False
    for node in nodes_behind(branch, lambda node: node.serial <= first or not isinstance(node.step, _ELEMENTWISE)):
        if node not in copies and not copies.keys().isdisjoint(node.operands):
            copies[node] = node.on(tuple(copies.get(operand, operand) for operand in node.operands))
            gains |= isinstance(node.step, Applied) and node.step.ufunc in _WITH_A_DOMAIN
    return copies.get(branch, branch) if gains else branch


def _guards_in(condition: Node, holds: bool, depth: int = _DEEPEST_CONDITION) -> Iterator[tuple[Node, Guarded]]:
    """For each comparison with an edge that is known to hold then, or not to hold, its other operand."""
    if not depth:
        return
    step = condition.step
    if isinstance(step, Chosen) and step.pick is (np.minimum if holds else np.maximum) and step.is_elementwise:
        for part in condition.operands:  # of an `and` that holds, or of an `or` that does not
            yield from _guards_in(part, holds, depth - 1)
    elif isinstance(step, Equal) and condition.operands[0].is_discrete:
        if _edge_in(condition.operands[1]) == 0:  # a negation
            yield from _guards_in(condition.operands[0], not holds, depth - 1)
    elif isinstance(step, Ordered | Equal):
        left, right = condition.operands
        for x, number in (left, right), (right, left):
            if (edge := _edge_in(number)) is None or x.is_discrete:
                continue
            if isinstance(step, Ordered):
                yield from _beyond(x, edge, (x is right) == holds, is_strict=(step.function is np.less) == holds)
            elif not holds:
                yield x, _unequal_to(edge)


def _beyond(x: Node, edge: float, is_above: bool, *, is_strict: bool) -> Iterator[tuple[Node, Guarded]]:
    nearest = math.nextafter(edge, math.inf if is_above else -math.inf) if is_strict else edge
    yield x, Guarded(lambda values: values >= nearest if is_above else values <= nearest, nearest)
    if isinstance(x.step, Chosen) and x.step.function is np.abs and edge > 0 and not is_above:
        yield from _beyond(x.operands[0], edge, False, is_strict=is_strict)
        yield from _beyond(x.operands[0], -edge, True, is_strict=is_strict)


def _unequal_to(edge: float) -> Guarded:
    """That says something only of an operand which cannot get past the edge, such as a probability."""
    return Guarded(lambda values: values != edge, math.nextafter(edge, -math.inf if edge > 0 else math.inf))


def _edge_in(node: Node) -> float | None:
    return float(node.step.array) if isinstance(node.step, Constant) and node.step.array in _EDGES else None
