"""One target held against a tracked reference.

The worst case comes first. It is certain, and it is tight for short formulas. It decides alone where the reference is
not finite, and where the target is *plainly right*: within a few roundings of float32 from it. Only other targets cost
noise runs, and the judge's limits then narrow the bound.
"""

import functools
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ...model.arithmetic import Arithmetic
from ...model.errors import UsageError
from ..comparison import compare
from ..elements import Array, Floats, finite_magnitudes, is_float, is_integer, is_real, limits_of
from ..judge import MOST_RUNS, Flaw, Judge, Storage, Verdict
from ..outputs import history_of
from .array import COMPLEX, Tracked
from .bound import DerivedBound, rounded_to
from .formula import Formula, Node, Reading, last_conversion, nodes_behind
from .intervals.enclosures import Ball
from .noise import ulp_of
from .precision import HALF, SINGLE, precision_of
from .steps import Input

_FEW_RUNS = 8  # enough to describe errors, where no verdict hangs on it
_LARGEST_WHOLE = 2.0**53
_PLAIN_ULPS = 16
_PICKS = 7  # elements
_FEW = 8  # elements


class Derivation:
    """The plain `reference` and the `bound` for a target of this type. Raises UsageError if that cannot be tracked.

    `arithmetic` is that of the target's launches. `inputs` are the fingerprints of the arrays that kernels were given.
    """

    def __init__(
        self, tracked: Tracked, dtype: np.dtype[Any], arithmetic: Arithmetic, inputs: Collection[object]
    ) -> None:
        if tracked.dtype == COMPLEX:
            raise UsageError(f"The reference is complex, and the target is {dtype}. Validate .real and .imag.")
        if not is_real(dtype):
            raise UsageError(f"A tracked reference holds numbers, and the target is {dtype}. Validate each field.")
        self._root, self._dtype, self._exact = tracked.node, dtype, tracked.values
        self.nodes = nodes_behind(self._root)
        if maths := [node.math for node in self.nodes if node.math is not None]:
            arithmetic = arithmetic.overruled_by(functools.reduce(Arithmetic.__or__, maths))
        plain = (node for node in self.nodes if node.provenance and node.provenance.untracked_at)
        computed = [node for node in plain if node.provenance and node.provenance.fingerprint not in inputs]
        self._read_as(Reading(arithmetic, computed, last_conversion(self._root, dtype)))

    def _read_as(self, reading: Reading) -> None:
        self.reading, self._formula = reading, Formula(self._root, self.nodes, reading)
        self.precision = self._formula.precision_of(self._root)
        self.verdict: Verdict | None = None  # None until noise has had a say
        self._judge: Judge | None = None
        dtype, exact = self._dtype, self._exact
        with np.errstate(all="ignore"):
            are_integers = self._root.precision.only_integers and is_integer(dtype)
            self.is_exact = are_integers and bool((np.abs(exact) < _LARGEST_WHOLE).all())
            if self.is_exact:
                self.reference = exact.astype(np.int64).astype(dtype)  # which wraps, as C does
                self.bound = DerivedBound(Ball(self.reference.astype(np.float64), is_whole=True), "integers")
                return
            truncates = self.precision.narrowed_to(dtype).truncates if dtype in (HALF, SINGLE) else False
            self.reference = rounded_to(exact, dtype)
            self.bound = self._worst_case = DerivedBound(self._formula.enclosure(), str(self.precision), truncates)

    def read_otherwise(self, **changes: Any) -> "Derivation":
        """For the same formula, with these fields of the `Reading` changed."""
        other = object.__new__(Derivation)
        vars(other).update(_root=self._root, _dtype=self._dtype, _exact=self._exact, nodes=self.nodes)
        other._read_as(replace(self.reading, **changes))
        return other

    def weigh(self, target: Array, compared: Array, has_outliers: bool) -> None:
        """Set `verdict` and narrow `bound`, unless the `compared` elements are plainly right.

        If it `has_outliers`, the target may pass although some elements are beyond the worst case.
        """
        if self.is_exact:
            return
        with np.errstate(all="ignore"):
            if self._is_plainly_right(target, compared):
                return
            is_lost = not has_outliers and compare(target, self.reference, self._worst_case, compared).wrong is not None
            self.verdict = self._verdict(target, compared, _FEW_RUNS if is_lost else MOST_RUNS)
            self.bound = self._worst_case.within(self.verdict.limits)

    def is_nearly_within(self, target: Array, compared: Array) -> bool:
        """A quick opinion on a target within the worst case, for advice."""
        with np.errstate(all="ignore"):
            if self._is_plainly_right(target, compared):
                return True
            if self._verdict(target, compared, most_runs=2).flaw in (Flaw.NOISY, Flaw.LEANING):
                return False
            return not self._verdict(target, compared, _FEW_RUNS).flaw

    def would_zeros_pass(self, compared: Array) -> bool:
        """As far as noise goes."""
        if self.is_exact:
            return True
        with np.errstate(all="ignore"):
            zeros = np.zeros(self._exact.shape, self._dtype)
            if self._is_plainly_right(zeros, compared):
                return True
            verdict = self._verdict(zeros, compared, most_runs=2)
            self.bound = self.bound if verdict.flaw else self._worst_case.within(verdict.limits)
        return not verdict.flaw

    def is_about_zero(self, compared: Array) -> bool:
        """Whether it is right that zeros pass: the formula cancels, underflows, or has landed near 0 by chance."""
        is_counted = compared & ~np.isnan(self._exact)
        sizes = np.abs(self._exact)[is_counted]
        scale = max(map(_largest_of, self.nodes))
        least = max(self.precision.smallest_normal, self._storage.flushed_below, self._storage.least_step)
        if self.is_exact or sizes.max(initial=0) <= max(1e-3 * min(scale, 1), 1e-6 * scale, least):
            return True
        with np.errstate(all="ignore"):
            if (np.abs(self._exact + self._formula.own_errors())[is_counted] < 0.01 * sizes).all():  # it is flushed
                return True
            span = self.bound.enclosure.span()
            return sizes.size < _FEW and bool(((span.high - span.low)[is_counted] < 24 * sizes).any())

    def is_made_from(self, given: object, target: Array) -> bool:
        """Whether each element of the reference is computed from that of the target, as the kernel has left it.

        An array against its transpose, or one row against the row before, is a real comparison. To tell them apart,
        a few elements of the target are made NaN in turn, to see whether that arrives at the same element.
        """
        if not (history := history_of(given)) or not target.size:
            return False
        copies = {
            node: source.output
            for node in self.nodes
            if (source := node.provenance) and source.history is history and source.launches == history.launches
        }
        if not copies:
            return False
        addresses = _addresses_of(target).reshape(-1)
        picks = np.unique(np.linspace(0, target.size - 1, _PICKS).astype(int))

        def reaches_itself(pick: int) -> bool:
            marked = {node: _addresses_of(output) == addresses[pick] for node, output in copies.items()}
            return bool(np.isnan(self._formula.values_with_nans(marked).flat[pick]))

        with np.errstate(all="ignore"):
            return all(map(reaches_itself, picks))

    def _verdict(self, target: Array, compared: Array, most_runs: int) -> Verdict:
        self._judge = self._judge or Judge(np, self._formula, self._exact, compared, self._floor, self._storage)
        return self._judge.verdict(target.astype(np.float64), most_runs)

    def _is_plainly_right(self, target: Array, compared: Array) -> bool:
        differs = (target != self.reference) & compared
        found, exact = target[differs].astype(np.float64), self._exact[differs]
        is_rounded_again = self._dtype.itemsize < max(4, self.precision.dtype.itemsize)
        excess = self._storage.excess(np, found, exact) if is_rounded_again else np.abs(found - exact)
        is_open = ~(excess <= self._plain_share * np.abs(exact)) & np.isfinite(exact)
        return not is_open.any() or bool((excess <= self._floor[differs])[is_open].all())

    @property
    def _plain_share(self) -> float:
        return _PLAIN_ULPS * min(ulp_of(self.precision), precision_of(SINGLE).ulp)

    @property
    def _floor(self) -> Floats:
        """An element that has cancelled may have the error of a typical one of its row, if its worst case is known."""
        sizes = finite_magnitudes(self._exact)
        typical = sizes.mean(-1, keepdims=True) if sizes.size and sizes.ndim else sizes
        enclosure = self._worst_case.enclosure
        reach = enclosure.radii() if isinstance(enclosure, Ball) else enclosure.high - enclosure.low
        return np.asarray(self._plain_share * np.where(reach < typical, np.maximum(sizes, typical), sizes))

    @property
    def _storage(self) -> Storage:
        return _storage_of(self._dtype, not self.is_exact and self._worst_case.truncates)


@functools.cache
def _storage_of(dtype: np.dtype[Any], truncates: bool) -> Storage:
    if dtype.kind == "b":
        return Storage(0, 1, 0, 1)
    limits = limits_of(dtype)
    if not is_float(dtype):
        return Storage(0, 1, float(limits.min), float(limits.max))
    flushed_below = float(limits.smallest_normal) if dtype.itemsize > 1 else 0
    ends = float(limits.min), float(limits.max)
    return Storage(float(limits.eps), float(limits.smallest_subnormal), *ends, flushed_below, truncates)


def _addresses_of(array: Any) -> Array:
    offsets = (
        index * stride for index, stride in zip(np.indices(array.shape, sparse=True), array.strides, strict=True)
    )
    return np.asarray(sum(offsets, array.ctypes.data))


def _largest_of(node: Node) -> float:
    """The largest finite magnitude in an array that was given to the formula."""
    if not (isinstance(node.step, Input) and node.provenance):
        return 0
    return float(finite_magnitudes(node.step.exact()).max(initial=0))
