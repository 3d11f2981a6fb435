"""Steps that round nothing, but bend or jump."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....model.arithmetic import Arithmetic
from ...elements import Array, limits_of
from ..intervals import choices, elementwise, ranks
from ..intervals.enclosures import Enclosure, Span
from ..masks import are_far_apart
from ..noise import Run, Sample, are_copies, are_quiet, difference, larger, moved_sample
from ..precision import Precision
from .step import Step, or_unknown


@dataclass(eq=False)
class Chosen(Step):
    """A comparison, a maximum, a rounding to whole numbers or the like."""

    function: Callable[..., Array]
    on_enclosures: Callable[..., Enclosure]
    jumps: bool = False
    is_elementwise: bool = True
    pick: np.ufunc | None = None  # `np.maximum` or its kin, if it is that
    axes: tuple[int, ...] | None = None  # along which it picks

    def exact(self, *values: Array) -> Array:
        return np.asarray(self.function(*values), np.float64)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return self.on_enclosures(*operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        if self.is_elementwise and not are_quiet(operands):
            return run.by_blocks(functools.partial(self._sample, run, precision), operands)
        return self._sample(run, precision, *operands)

    def _sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value = self.value_of(operands)
        error = run.probed(self.exact, value, operands, jumps=self.jumps)
        if self.is_elementwise:  # the others pass a NaN on
            error = or_unknown(error, operands, True)
        return run.past_overflows(self.exact, Sample(value, error), operands, precision)


class Ordered(Chosen):
    """A comparison for less, or for less or equal."""

    def _sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, error, *_ = super()._sample(run, precision, *operands)
        return Sample(value, None if error is None else np.where(are_copies(*operands), 0, error))


@dataclass(eq=False)
class Ranked(Step):
    """Indices that go by the size of the elements along the last axis."""

    function: Callable[[Array], Array]
    on_enclosure: Callable[[Enclosure], Enclosure]

    def exact(self, *values: Array) -> Array:
        return np.asarray(self.function(*values), np.float64)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return self.on_enclosure(*operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        (tipped,), x = operands, operands[0].about_exact()
        value = self.value_of([x])
        has_unknown = ~np.isfinite(x.errors()).all(-1, keepdims=value.ndim == x.value.ndim)
        jumps = run.far_or_near(self._of_kernel(run, run.shaken(tipped)), value, x.value.shape[-1])
        error = np.where(has_unknown, np.nan, jumps)
        return Sample(value, None if x.error is None and not error.any() else error)

    def _of_kernel(self, run: Run, rows: Array) -> Array:
        return self.exact(rows)


class LooselySorted(Ranked):
    """An `argsort` that need not be stable."""

    def _of_kernel(self, run: Run, rows: Array) -> Array:
        return np.lexsort([run.tie_breakers(rows.shape), rows])


class Sorted(Step):
    """Along the last axis."""

    def exact(self, *values: Array) -> Array:
        return np.sort(values[0])

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return ranks.sorted_rows(*operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        x = operands[0].about_exact()
        value = self.value_of([x])
        if (error := run.probed(self.exact, value, [run.one_sided(x)])) is None:
            return Sample(value)
        return Sample(value, np.where(np.isfinite(x.errors()).all(-1, keepdims=True), error, np.nan))


class Equal(Step):
    def exact(self, *values: Array) -> Array:
        return np.asarray(values[0] == values[1], np.float64)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return choices.equal(*operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value = self.value_of(operands)
        if are_quiet(operands):
            return Sample(value)
        return Sample(value, or_unknown(run.tied(*operands) * (1 - 2 * value), operands, True))


@dataclass(eq=False)
class Truncated(Step):
    """C's conversion of a float to an integer type."""

    dtype: np.dtype[Any]

    def exact(self, *values: Array) -> Array:
        limits = limits_of(self.dtype)
        return np.asarray(np.clip(np.nan_to_num(np.trunc(values[0])), limits.min, limits.max))

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return elementwise.converted(operands[0], self.dtype, precision)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        def defined(values: Array) -> Array:
            return np.where(self.exact(values) == np.trunc(values), np.trunc(values), np.nan)

        value = self.value_of(operands)
        return Sample(value, run.probed(defined, value, [operands[0]._replace(error=operands[0].errors())], jumps=True))


class Where(Step):
    """`np.where`, by a truth."""

    def exact(self, *values: Array) -> Array:
        return np.where(values[0], values[1], values[2])

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return choices.where(*operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        truth, yes, no = operands
        if truth.error is None or not truth.error.any():
            return moved_sample(functools.partial(self.exact, truth.value != 0), yes, no)
        is_mask = (np.abs(truth.error) > 0) & are_far_apart(yes.value, no.value)
        if not is_mask.any():
            return self._with_jumps(run, truth, yes, no)
        rises = (yes.value > no.value) == (truth.value == 0)
        followed = np.where(run.tips(is_mask, rises), truth.value == 0, truth.value)
        result = self._with_jumps(run, Sample(followed, np.where(is_mask, 0, truth.error)), yes, no)
        return result._replace(untipped=self.value_of(operands))

    def _with_jumps(self, run: Run, truth: Sample, yes: Sample, no: Sample) -> Sample:
        value, error, *_ = moved_sample(functools.partial(self.exact, truth.value != 0), yes, no)
        tipped = difference(self.exact(truth.strayed(), yes.strayed(), no.strayed()), value)
        tipped = larger(tipped, difference(self.exact(truth.strayed(), yes.value, no.value), value))
        is_extreme = ~np.isfinite(value if error is None else value + error)  # which would hide the other branch
        tipped = np.where(is_extreme & (truth.error != 0), np.nan, tipped)
        return Sample(value, or_unknown(tipped if error is None else run.either(error, tipped), [truth], True))


@dataclass(eq=False)
class Guarded(Step):
    """The operand, as a branch sees it that is taken only where `admits` holds. What that refuses becomes `edge`."""

    admits: Callable[[Array], Array]
    edge: float  # the nearest value that it admits

    def exact(self, *values: Array) -> Array:
        return np.where(self.admits(values[0]) | np.isnan(values[0]), values[0], self.edge)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        span = operands[0].span()
        if np.array_equal(self.admits(span.low), self.admits(span.high)):  # no element is in doubt
            return operands[0]
        return Span(self.exact(span.value), self.exact(span.low), self.exact(span.high), span.may_be_nan)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        return Sample(self.value_of(operands), operands[0].error)


class Either(Step):
    """Formulas for one result, of which a kernel may use any in each element. The values are those of the first."""

    def exact(self, *values: Array) -> Array:
        return values[0]

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        joined = operands[0].span()
        for span in (other.span() for other in operands[1:]):
            # A formula that this arithmetic leaves undefined is none that a correct kernel uses.
            is_defined = ~span.may_be_nan if Arithmetic.NO_NANS in precision.arithmetic else np.ones((), bool)
            joined = joined.including(span.low, span.high, is_defined).or_nan(span.may_be_nan & is_defined)
        return joined

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, error = operands[0].value, operands[0].errors()
        for other in operands[1:]:
            error = larger(error, difference(other.value, value) + other.errors())
        return Sample(value, error)
