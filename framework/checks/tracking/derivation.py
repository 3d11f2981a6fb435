"""One target held against a tracked reference.

The worst case comes first. It is certain, and it is tight for short formulas. It decides alone where the reference is
not finite, and where the target is *plainly right*: within a few roundings of float32 from it. Only other targets cost
noise runs, and the judge's limits then narrow the bound.
"""

import functools
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...case import attempt
from ...case.launch_context import Trail
from ...model.arithmetic import Arithmetic
from ...model.errors import UsageError
from ..comparison import compare
from ..elements import Array, Floats, finite_magnitudes, is_integer, is_real
from ..judge import FEW_RUNS, MOST_RUNS, Flaw, Judge, Verdict
from ..mismatch import largest_error
from ..outputs import OutputHistory, history_of
from .array import COMPLEX, Tracked
from .bound import DerivedBound, rounded_to
from .formula import Node, Reading, TrackedFormula, last_conversion, nodes_behind
from .intervals.enclosures import Ball
from .precision import HALF, LARGEST_WHOLE, SINGLE, storage_of
from .steps import Contracted, Input, Moved

_PICKS = 7  # elements
_OTHERS = 1000.5, -1000.5, np.nan  # values for such an element
_FEW = 8  # elements


class Derivation:
    """The plain `reference` and the `bound` for a target of this type."""

    def __init__(self, root: Node, nodes: list[Node], exact: Floats, dtype: np.dtype[Any], reading: Reading) -> None:
        self._root, self.nodes, self._exact, self._dtype, self.reading = root, nodes, exact, dtype, reading
        self._formula = TrackedFormula(root, nodes, reading)
        self.precision = self._formula.precision_of(root)
        self.verdict: Verdict | None = None  # None until noise has had a say
        self._judge: Judge | None = None
        self._target = self._compared = np.empty(0)  # until `hold`
        self._truncates = dtype in (HALF, SINGLE) and self.precision.narrowed_to(dtype).truncates
        self._storage = storage_of(dtype, self._truncates)
        are_integers = root.precision.only_integers and is_integer(dtype)
        self.is_exact = are_integers and bool((np.abs(exact) < LARGEST_WHOLE).all())
        with np.errstate(all="ignore"):  # an integer wraps, as in C
            self.reference = exact.astype(np.int64).astype(dtype) if self.is_exact else rounded_to(exact, dtype)

    @classmethod
    def of(cls, tracked: Tracked, dtype: np.dtype[Any], history: OutputHistory | None, trail: Trail) -> Self:
        """For a target with this history, in a case with this trail. Raises UsageError if the two do not fit."""
        if tracked.dtype == COMPLEX:
            raise UsageError(f"The reference is complex, and the target is {dtype}. Validate .real and .imag.")
        if not is_real(dtype):
            raise UsageError(f"A tracked reference holds numbers, and the target is {dtype}. Validate each field.")
        root = tracked.node
        nodes = nodes_behind(root)
        if history and history.was_launched:
            arithmetic = history.arithmetic_since(_inputs_of(nodes))
        elif attempt.is_in_case() and trail.arithmetic is not None:  # a copy of an output may come from any launch
            arithmetic = trail.arithmetic
        else:
            arithmetic = Arithmetic.UNSEEN
        if maths := [node.math for node in nodes if node.math is not None]:
            arithmetic = arithmetic.overruled_by(functools.reduce(Arithmetic.__or__, maths))
        computed = [node for node in nodes if node.provenance and node.provenance.was_computed(trail.inputs)]
        return cls(root, nodes, tracked.values, dtype, Reading(arithmetic, computed, last_conversion(root, dtype)))

    def inputs(self) -> set[object]:
        """The fingerprints of the arrays that the formula starts from."""
        return _inputs_of(self.nodes)

    @property
    def has_products(self) -> bool:
        """Such as those of matrices."""
        return any(type(node.step) is Contracted for node in self.nodes)

    def largest_error(self) -> float | None:
        """Of the target that it holds, where the reference is finite."""
        return largest_error(self._target, self.reference, self._compared & np.isfinite(self.reference))

    def read_otherwise(self, **changes: Any) -> Self:
        """For the same formula and target, with these fields of the `Reading` changed."""
        other = type(self)(self._root, self.nodes, self._exact, self._dtype, replace(self.reading, **changes))
        other.hold(self._target, self._compared)
        return other

    @functools.cached_property
    def bound(self) -> DerivedBound:
        """The worst case, until `weigh` narrows it."""
        return self._worst_case

    def hold(self, target: Array, compared: Array) -> None:
        """Take the target that the other methods speak of. Only its `compared` elements count."""
        self._target, self._compared = target, compared

    def weigh(self, *, has_outliers: bool, needs_bound: bool) -> None:
        """Set `verdict` and narrow `bound`, unless the target is plainly right.

        If it `has_outliers`, the target may pass although some elements are beyond the worst case. Unless the caller
        `needs_bound`, one that equals the reference is spared even the worst case.
        """
        target = self._target
        if not (needs_bound or self.is_exact) and np.array_equal(target, self.reference):
            self.is_exact, self.bound = True, DerivedBound(Ball(self._exact), str(self.precision))
        with np.errstate(all="ignore"):
            if self.is_exact or self._is_plainly_right(target):
                return
            is_lost = not has_outliers and not self._is_within_bound()
            self.verdict = self._verdict(target, FEW_RUNS if is_lost else MOST_RUNS)
            self.bound = self.bound.within(self.verdict.limits, self._storage)

    @property
    def flaw(self) -> Flaw | None:
        return self.verdict.flaw if self.verdict else None

    def relative_error(self) -> float:
        """That of the target as a whole."""
        with np.errstate(all="ignore"):
            is_counted = self._compared & np.isfinite(self._exact)
            found, exact = self._target[is_counted].astype(np.float64), self._exact[is_counted]
            return float(np.abs(found - exact).sum() / np.abs(exact).sum())

    def explains_target(self, least_noise: float) -> bool:
        """A quick opinion: whether the target would pass, with errors of at least so many sigmas, and zeros not."""
        with np.errstate(all="ignore"):
            if (verdict := self._verdict(self._target, most_runs=2)).flaw is Flaw.FAR_OUT:
                verdict = self._verdict(self._target, FEW_RUNS)
        fits = not verdict.flaw and verdict.root_mean_square >= least_noise
        return fits and self._is_within_bound() and not self.would_zeros_pass()

    def would_zeros_pass(self) -> bool:
        """As far as noise goes."""
        zeros = np.zeros(self._exact.shape, self._dtype)
        with np.errstate(all="ignore"):
            return self.is_exact or self._is_plainly_right(zeros) or not self._verdict(zeros, most_runs=2).flaw

    def is_about_zero(self) -> bool:
        """Whether it is right that zeros pass: the formula cancels, underflows, or has landed near 0 by chance."""
        if self.is_exact:
            return True
        is_counted = self._compared & ~np.isnan(self._exact)
        sizes = np.abs(self._exact)[is_counted]
        largest_input = max(map(_largest_of, self.nodes))
        data = [node for node in self.nodes if node.provenance and not _is_mask(node)]
        largest_array = max(map(_largest_of, data), default=0)
        negligible = max(1e-3 * min(largest_input, 1), 1e-6 * largest_array)
        underflow = max(self.precision.smallest_normal, self._storage.flushed_below, self._storage.least_step)
        if sizes.max(initial=0) <= max(negligible, underflow):
            return True
        with np.errstate(all="ignore"):
            if self._may_be_flushed(is_counted):
                return True
            if sizes.size >= _FEW:
                return False
            limits = self._verdict(self.reference, most_runs=2).limits
            span = self._worst_case.within(limits, self._storage).enclosure.span()
            return bool(((span.high - span.low) / 2 < self._usual_sizes())[is_counted].any())

    def _may_be_flushed(self, is_counted: Array) -> bool:
        """Whether the formula's own run gives zeros, as a noisy one does not. After an overflow, both would."""
        in_own_run, in_noisy_run = (
            (np.abs(self._exact + errors) < 0.01 * np.abs(self._exact))[is_counted].all()
            for errors in (self._formula.own_errors(), self._formula.errors(0))
        )
        return bool(in_own_run and not in_noisy_run)

    def _usual_sizes(self) -> Floats:
        """How large each result tends to be, if it is a sum of terms of both signs."""
        rng = np.random.default_rng(0)

        def with_other_signs(node: Node, values: Array) -> Array:
            return np.asarray(values * rng.choice([-1, 1], values.shape))

        draws = (finite_magnitudes(self._formula.values_with(with_other_signs)) for _ in range(FEW_RUNS))
        return functools.reduce(np.maximum, draws)

    def is_made_from(self, given: object, target: Array) -> bool:
        """Whether each element of the reference is computed from that of the target, as the kernel has left it.

        An array against its transpose, or one row against the row before, is a real comparison. To tell them apart,
        a few elements of the target are changed in turn, to see whether that arrives at the same element.
        """
        if not (history := history_of(given)) or not target.size:
            return False
        copies = {
            node: source.output
            for node in self.nodes
            if (source := node.provenance) and source.history is history and source.launches == history.launches
        }
        is_symmetry_at_its_smallest = target.size == 1 and isinstance(self._root.step, Moved)
        if not copies or is_symmetry_at_its_smallest:
            return False
        addresses = _addresses_of(target).reshape(-1)

        def reaches_itself(pick: int) -> bool:
            marked = {node: _addresses_of(output) == addresses[pick] for node, output in copies.items()}

            def result_with(other: float) -> Any:
                return self._formula.values_with(lambda node, values: np.where(marked.get(node, False), other, values))

            exact = self._exact.flat[pick]
            return not all(np.array_equal(result_with(other).flat[pick], exact, equal_nan=True) for other in _OTHERS)

        with np.errstate(all="ignore"):
            return all(map(reaches_itself, np.unique(np.linspace(0, target.size - 1, _PICKS).astype(int))))

    def _is_within_bound(self) -> bool:
        return compare(self._target, self.reference, self.bound, self._compared).wrong is None

    def _verdict(self, target: Array, most_runs: int) -> Verdict:
        if not self._judge:
            is_narrow = self.precision.dtype.itemsize == 2
            self._judge = Judge(np, self._formula, self._exact, self._compared, self._floor, self._storage, is_narrow)
        return self._judge.verdict(target.astype(np.float64), most_runs)

    def _is_plainly_right(self, target: Array) -> bool:
        differs = (target != self.reference) & self._compared
        found, exact = target[differs].astype(np.float64), self._exact[differs]
        is_rounded_again = self._dtype.itemsize < max(4, self.precision.dtype.itemsize)
        excess = self._storage.excess(np, found, exact) if is_rounded_again else np.abs(found - exact)
        is_open = ~(excess <= self.precision.plain_share * np.abs(exact)) & np.isfinite(exact)
        return not is_open.any() or bool((excess <= self._floor[differs])[is_open].all())

    @functools.cached_property
    def _floor(self) -> Floats:
        """An element that has cancelled may have the error of a typical one of its row, if its worst case is known."""
        sizes = finite_magnitudes(self._exact)
        typical = sizes.mean(-1, keepdims=True) if sizes.size and sizes.ndim else sizes
        enclosure = self._worst_case.enclosure
        reach = enclosure.radii() if isinstance(enclosure, Ball) else enclosure.high - enclosure.low
        return np.asarray(self.precision.plain_share * np.where(reach < typical, np.maximum(sizes, typical), sizes))

    @functools.cached_property
    def _worst_case(self) -> DerivedBound:
        if self.is_exact:
            return DerivedBound(Ball(self.reference.astype(np.float64), is_whole=True), "integers")
        with np.errstate(all="ignore"):
            return DerivedBound(self._formula.likely_enclosure(), str(self.precision), self._truncates)


def _addresses_of(array: Any) -> Array:
    offsets = (
        index * stride for index, stride in zip(np.indices(array.shape, sparse=True), array.strides, strict=True)
    )
    return np.asarray(sum(offsets, array.ctypes.data))


def _largest_of(node: Node) -> float:
    """The largest finite magnitude in an input."""
    if not isinstance(node.step, Input):
        return 0
    return float(finite_magnitudes(node.step.exact()).max(initial=0))


def _is_mask(node: Node) -> bool:
    """Whether an input holds only one negative number, and perhaps zeros. Its size says nothing of the data's."""
    values = np.real(node.step.exact())
    lowest = values.min(initial=0)
    return bool(lowest < 0 and ((values == lowest) | (values == 0)).all())


def _inputs_of(nodes: list[Node]) -> set[object]:
    return {node.provenance.fingerprint for node in nodes if node.provenance}
