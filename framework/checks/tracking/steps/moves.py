"""Where values come from, and how they move."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from ...elements import Array, Floats, limits_of, widened
from ..intervals.enclosures import (
    Ball,
    Enclosure,
    Move,
    Span,
    anything,
    are_exact,
    enclosed,
    is_rounded_on_reading,
    may_be_flushed,
    moved,
    with_slack,
)
from ..noise import Run, Sample, are_quiet, moved_sample
from ..precision import NEAREST, Precision
from .step import Step

_BFLOAT16_ULP = 2.0**-7


@dataclass(eq=False)
class Input(Step):
    """An array or a number, which a kernel reads in its precision. One that `was_computed` has been rounded once."""

    array: Array
    was_computed: bool = False

    def exact(self, *values: Array) -> Array:
        return widened(self.array)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        if self.array.dtype.kind == "c":
            return anything(self.exact())
        result = enclosed(self.array, precision)
        if self.was_computed and not result.is_whole:
            return with_slack(result, self._own_rounding * result.magnitude(), precision)
        return result

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value = self.exact()
        shares, is_flushed = run.keep(self, lambda: self._doubts(value, precision))
        if shares is None:
            return Sample(value)
        error = run.in_range(value, None, run.approximated(value, shares * np.abs(value)), precision, flushes=False)
        return Sample(value, run.flushed(value, error, is_flushed) if is_flushed.any() else error)

    def _doubts(self, value: Array, precision: Precision) -> tuple[Floats | None, Array]:
        """The largest error of each element as a share of it, or None if all are exact. And which may be flushed."""
        shares = np.asarray(precision.ulp * is_rounded_on_reading(self.array, value, precision))
        if self.was_computed and not (value == np.rint(value)).all():
            shares = shares + self._own_rounding
        is_flushed = may_be_flushed(self.array, precision)
        return shares if shares.any() or is_flushed.any() else None, is_flushed

    @property
    def _own_rounding(self) -> float:
        """Nothing computes in a type of one byte."""
        return NEAREST * min(float(limits_of(self.array.dtype).eps), _BFLOAT16_ULP)


class Constant(Input):
    """A Python number. The same few come again and again, so their enclosures are kept."""

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return _enclosed_number(self.array.tobytes(), precision)


@functools.lru_cache(maxsize=256)
def _enclosed_number(number: bytes, precision: Precision) -> Enclosure:
    """As bytes, 0.0 and -0.0 stay apart."""
    return enclosed(np.frombuffer(number).reshape(()), precision)


@dataclass(eq=False)
class Moved(Step):
    """The operands' elements, rearranged."""

    move: Move

    def exact(self, *values: Array) -> Array:
        return self.move(*values)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return moved(self.move, *operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        return moved_sample(self.move, *operands)


@dataclass(eq=False)
class Assigned(Step):
    """The first operand, with the second at these flat places.

    A loop of assignments must not copy the array each time. So only the first one does, and those that follow change
    their operand after all. That is safe, since whatever else reads from an assignment copies, and does so earlier.
    """

    places: Array
    is_first: bool

    def exact(self, *values: Array) -> Array:
        whole = np.array(values[0], order="C") if self.is_first else values[0]
        whole.reshape(-1)[self.places] = values[1]
        return whole

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        old, new = operands
        value, is_whole = self.exact(old.value, new.value), old.is_whole and new.is_whole
        if isinstance(old, Ball) and isinstance(new, Ball):
            radius = None if are_exact(old, new) else self.exact(old.radii(), new.radii())
            return Ball(value, radius, old.never_negative and new.never_negative, is_whole=is_whole)
        assign = self.exact if isinstance(old, Span) else replace(self, is_first=True).exact  # a ball's ends are views
        old, new = old.span(), new.span()
        low, high = assign(old.low, new.low), assign(old.high, new.high)
        return Span(value, low, high, assign(old.may_be_nan, new.may_be_nan), is_whole=is_whole)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        old, new = operands
        error = None if are_quiet(operands) else self.exact(old.errors(), new.errors())
        return Sample(self.exact(old.value, new.value), error)


@dataclass(eq=False)
class Unshared(Step):
    """The operand in this shape, with an error that wanders along the `axes`, as that of a running mean does."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]

    def exact(self, *values: Array) -> Array:
        return np.broadcast_to(values[0], self.shape)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return moved(self.exact, *operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        walk, steps = run.scatter(self.shape), np.indices(self.shape, sparse=True)
        for axis in self.axes:
            walk = walk.cumsum(axis) / np.sqrt(1 + steps[axis])
        return Sample(self.value_of(operands), operands[0].errors() * walk)
