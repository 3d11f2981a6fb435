"""A recorded formula, and its evaluation.

A `Node` is a step with the nodes of its operands. It holds no result, so a formula needs only the memory of its inputs.
An evaluation takes the nodes in the order in which they were made, and drops each result after its last use.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Container, MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ...model.arithmetic import Arithmetic
from ..elements import Array, Floats, finite_magnitudes
from ..judge import FAR
from ..outputs import OutputHistory
from .intervals.enclosures import Enclosure, Span, are_exact
from .masks import rejoined, untipped_result
from .noise import OWN_RUN, Run, Sample
from .precision import Precision, coarsest, in_arithmetic
from .steps import Assigned, Input, Moved, Narrowed, Negated, Ranked, Step

Result = TypeVar("Result")

_RUNS_OF_A_RANKING = 16  # enough, since two elements swap only if their errors exceed the sum of their limits

_serials = itertools.count()


class Provenance(NamedTuple):
    """Where an input has come from."""

    untracked_at: str = ""  # the place at which a plain array of floats has met a tracked one
    fingerprint: object = None  # which tells whether a kernel was given that array
    output: Array | None = None  # the view of an output that it was copied from
    history: OutputHistory | None = None
    launches: int = 0  # of that output until then

    def was_computed(self, inputs: Container[object]) -> bool:
        """Whether NumPy has rounded it. `inputs` has the fingerprints of the arrays that kernels were given."""
        return bool(self.untracked_at) and self.fingerprint not in inputs


@dataclass(eq=False, slots=True, weakref_slot=True)
class Node:
    step: Step
    operands: tuple["Node", ...]
    precision: Precision
    is_discrete: bool  # it holds integers or truths
    math: Arithmetic | None = None  # if the user has declared that
    provenance: Provenance | None = None  # of an input that is an array
    serial: int = field(default_factory=_serials.__next__)

    def on(self, operands: tuple["Node", ...]) -> "Node":
        """The same step on other operands."""
        return Node(self.step, operands, self.precision, self.is_discrete)


@dataclass(frozen=True)
class Reading:
    """The kernel that a formula is taken to describe."""

    arithmetic: Arithmetic = Arithmetic.STRICT
    computed: Collection[Node] = ()  # the inputs that NumPy has rounded once
    unrounded: Node | None = None  # a conversion that is left out
    # To try what was not declared:
    precision: Precision | None = None
    steps_stored_as: np.dtype[Any] | None = None


class TrackedFormula:
    """All that leads to `root`, as a kernel would evaluate it. The judge takes one."""

    def __init__(self, root: Node, nodes: list[Node], reading: Reading) -> None:
        self._root, self._nodes, self._reading = root, nodes, reading
        self._steps = {node: replace(node.step, was_computed=True) for node in reading.computed}  # type: ignore[type-var]
        self._kept: dict[object, Any] = {}
        self._closely_ranked: dict[Node, Floats | float] = {}  # with the limits of their errors

    def enclosure(self, known: MutableMapping[Node, Enclosure] | None = None) -> Enclosure:
        return _evaluated(self._root, self._nodes, self._enclose, known)

    def likely_enclosure(self) -> Enclosure:
        """The same, unless an `argmax` or the like has a close call. What that ranks is then held to its noise.

        Noise says little of an index that tips, and in a long formula the worst case lets any element win.
        """
        enclosure = self.enclosure()
        if not self._closely_ranked:
            return enclosure
        norms: dict[Node, Any] = dict.fromkeys(self._closely_ranked, 0.0)

        def sample(run: Run, node: Node, *operands: Sample) -> Sample:
            result = self._sample(run, node, *operands)
            if node in norms:
                floor = self.precision_of(node).plain_share * finite_magnitudes(result.value) / FAR
                norms[node] = np.hypot(norms[node], np.maximum(np.abs(result.about_exact().errors()), floor))
            return result

        for run in OWN_RUN, *range(_RUNS_OF_A_RANKING):
            _evaluated(self._root, self._nodes, functools.partial(sample, Run(run, self._kept)))
        self._closely_ranked = {node: FAR * norm / math.sqrt(_RUNS_OF_A_RANKING) for node, norm in norms.items()}
        return self.enclosure()

    def errors(self, run: int) -> Array:
        noise = Run(run, self._kept)
        sample: Sample = _evaluated(self._root, self._nodes, lambda *arguments: self._sample(noise, *arguments))
        return sample.about_exact().errors()

    def own_errors(self) -> Array:
        return self.errors(OWN_RUN)

    def values_with(self, change: Callable[[Node, Array], Array]) -> Array:
        """The exact values, if each array that it was given is changed so."""

        def evaluate(node: Node, *values: Array) -> Array:
            result = np.asarray(node.step.exact(*values))
            return np.asarray(change(node, result)) if node.provenance else result

        return _evaluated(self._root, self._nodes, evaluate)

    def precision_of(self, node: Node) -> Precision:
        tried = self._reading.precision
        return in_arithmetic(coarsest(tried, node.precision) if tried else node.precision, self._reading.arithmetic)

    def _enclose(self, node: Node, *operands: Enclosure) -> Enclosure:
        if node is self._reading.unrounded:
            return operands[0]
        precision = self.precision_of(node)
        result = self._steps.get(node, node.step).enclose(precision, *operands)
        if store := self._store_after(node):
            result = store.enclose(precision, result)
        if isinstance(node.step, Ranked) and not are_exact(result) and is_computed(node.operands[0]):
            self._closely_ranked.setdefault(before_moves(node.operands[0], (Moved, Negated)), np.inf)
        if node in self._closely_ranked:
            result = result.span().within(self._closely_ranked[node])
        if isinstance(result, Span) and Arithmetic.NO_NANS in precision.arithmetic:
            return self._without_demands(node, result)
        return result

    def _sample(self, run: Run, node: Node, *operands: Sample) -> Sample:
        if node is self._reading.unrounded:
            return operands[0]
        precision = self.precision_of(node)
        untipped = untipped_result(node.step.exact, operands)
        result = self._steps.get(node, node.step).sample(run, precision, *operands)
        untipped = result.untipped if untipped is None else untipped
        if store := self._store_after(node):
            result = store.sample(run, precision, result)
        if Arithmetic.NO_NANS in precision.arithmetic and not np.isfinite(result.value).all():
            is_undefined = np.isnan(result.value) | (np.isinf(result.value) & self._must_be_finite(node))
            result = result._replace(error=np.where(is_undefined, np.nan, result.errors()))
        result = result._replace(is_discrete=True) if node.is_discrete else result
        return result if untipped is None else rejoined(result, untipped)

    def _store_after(self, node: Node) -> Narrowed | None:
        dtype = self._reading.steps_stored_as
        return Narrowed(dtype) if dtype is not None and node.step.rounds and node is not self._root else None

    def _without_demands(self, node: Node, result: Span) -> Span:
        """Where an arithmetic need not make a NaN or an infinity, anything may come in its place."""
        is_undefined = result.may_be_nan
        if Arithmetic.NO_INFINITIES in self._reading.arithmetic:
            may_overflow = result.low < result.high
            is_undefined = is_undefined | (result.may_be_infinite & (may_overflow | self._must_be_finite(node)))
        if not is_undefined.any():
            return result
        return result.including(-np.inf, np.inf, is_undefined).or_nan(is_undefined)

    def _must_be_finite(self, node: Node) -> bool:
        """What the kernel reads or writes. An infinity that only the reference uses, as a mask, stays what it is."""
        is_read = isinstance(node.step, Input) and node.provenance is not None and node not in self._steps
        return Arithmetic.NO_INFINITIES in self._reading.arithmetic and (is_read or node is self._root)


def nodes_behind(root: Node, is_left_out: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """In the order of their making, `root` included. One that is left out ends the search."""
    found, waiting = set(), [root]
    while waiting:
        if (node := waiting.pop()) not in found and not is_left_out(node):
            found.add(node)
            waiting += node.operands
    return sorted(found, key=lambda node: node.serial)


def last_conversion(root: Node, dtype: np.dtype[Any]) -> Node | None:
    """That to this type, if only moves follow it."""
    node = before_moves(root)
    is_conversion = isinstance(node.step, Narrowed) and node.step.dtype is not None and node.step.dtype == dtype
    return node if is_conversion else None


def is_computed(node: Node) -> bool:
    return not isinstance(before_moves(node).step, Input)


def before_moves(node: Node, moves: tuple[type[Step], ...] = (Moved,)) -> Node:
    while isinstance(node.step, moves) and len(node.operands) == 1:
        node = node.operands[0]
    return node


_known: WeakKeyDictionary[Node, Enclosure] = WeakKeyDictionary()


def strict_enclosure(root: Node) -> Enclosure:
    """For a formula that is still being written. Results are kept, or a loop with an `if` would take quadratic time."""
    with np.errstate(all="ignore"):
        return TrackedFormula(root, nodes_behind(root, _known.__contains__), Reading()).enclosure(_known)


def _evaluated(
    root: Node, nodes: list[Node], evaluate: Callable[..., Result], known: MutableMapping[Node, Result] | None = None
) -> Result:
    """If `known` is given, it has what the nodes need, and keeps all results."""
    results: MutableMapping[Node, Result] = {} if known is None else known
    uses = Counter(operand for node in nodes for operand in node.operands)
    for node in nodes:
        results[node] = evaluate(node, *(results[operand] for operand in node.operands))
        for operand in node.operands:
            uses[operand] -= 1
            was_changed = isinstance(node.step, Assigned) and isinstance(operand.step, Assigned)
            if was_changed or (known is None and not uses[operand]):
                del results[operand]
    return results[root]
