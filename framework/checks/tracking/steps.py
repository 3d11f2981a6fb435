"""The kinds of step in a formula. Each can be evaluated in three ways: exactly, in intervals, and with noise."""

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from ...model.arithmetic import Arithmetic
from ..elements import Array, Floats, finite_magnitudes, limits_of, widened
from .intervals import choices, elementwise, sums
from .intervals.enclosures import (
    Ball,
    Enclosure,
    Move,
    Span,
    Together,
    anything,
    are_exact,
    enclosed,
    is_rounded_on_reading,
    may_be_flushed,
    moved,
    with_slack,
)
from .liberties import slack_of
from .noise import Run, Sample, Summands, are_copies, are_quiet, carried, difference, moved_sample
from .precision import HALF, NEAREST, Precision, Products
from .sum_noise import LONG_SUM, SumNoise, guessed_drift, measured_drift, product_noise, sum_noise

_TF32_ULP, _FP8_CORE_ULP = 2.0**-10, 2.0**-13
_BFLOAT16_ULP = 2.0**-7
NEAR_TOP = 1.0  # not 0, since a kernel may fuse the subtraction of a maximum with the product before it
_LOW, _HIGH = operator.attrgetter("low"), operator.attrgetter("high")


class Step(ABC):
    """Values are float64, whatever kind of number they stand for. No method may change its operands."""

    rounds = False

    @abstractmethod
    def exact(self, *values: Array) -> Array: ...

    @abstractmethod
    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure: ...

    @abstractmethod
    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample: ...

    def value_of(self, operands: Sequence[Sample | Enclosure]) -> Array:
        return np.asarray(self.exact(*(operand.value for operand in operands)))


# Where values come from, and how they move.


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
class Gathered(Step):
    """Elements of the first operand, at indices that the others hold."""

    gather: Callable[..., Array]

    def exact(self, *values: Array) -> Array:
        return self.gather(values[0], *(np.rint(indices).astype(np.intp) for indices in values[1:]))

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        source, *indices = operands
        spans = [index.span() for index in indices]
        in_doubt = [span for span in spans if not np.array_equal(span.low, span.high)]

        def gather(array: Array, choose: Callable[[Span], Array]) -> Array:
            return self.exact(array, *(choose(span) if span in in_doubt else span.value for span in spans))

        result = moved(functools.partial(gather, choose=lambda span: span.value), source)
        if not in_doubt:
            return result
        unknown = anything(self.value_of(operands))
        if len(in_doubt) > 1 or not in_doubt[0].is_finite.all():
            return unknown
        places = np.arange(source.value.size).reshape(source.value.shape)
        try:  # an index that may tip has two neighbours to choose from
            low, high = (moved(functools.partial(gather, choose=end), source).span() for end in (_LOW, _HIGH))
            has_more = gather(places, lambda span: np.minimum(span.low + 1, span.high)) != gather(places, _HIGH)
        except IndexError:
            return unknown
        either = result.span().including(low.low, low.high).including(high.low, high.high)
        return either.including(-np.inf, np.inf, has_more).or_nan(low.may_be_nan | high.may_be_nan | has_more)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value = self.value_of(operands)
        try:
            return Sample(value, _or_unknown(carried(self.exact, value, operands), operands[1:], False))
        except IndexError:
            return Sample(value, np.full(value.shape, np.nan))


@dataclass(eq=False)
class Unshared(Step):
    """The operand in this shape, with an error of its own in each element, as a running mean has."""

    shape: tuple[int, ...]

    def exact(self, *values: Array) -> Array:
        return np.broadcast_to(values[0], self.shape)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return moved(self.exact, *operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        return Sample(self.value_of(operands), operands[0].errors() * run.scatter(self.shape))


# Arithmetic.


@dataclass(eq=False)
class Applied(Step):
    """A ufunc of `elementwise.RULES`, other than a sum.

    It `doubts_zeros` if their sign counts, and its operands are computed: that sign depends on the order of a sum.
    """

    ufunc: np.ufunc
    doubts_zeros: bool = False
    rounds = True

    def exact(self, *values: Array) -> Array:
        return self.ufunc(*values)  # type: ignore[no-any-return]

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        if self.doubts_zeros:  # the rules take the zero of a sum for unsigned
            operands = tuple(replace(x, origin=sums.Terms(1, x.magnitude)) for x in operands)
        result = elementwise.applied(self.ufunc, precision, *operands)
        slack = self._slack(precision, result.value, operands)
        return result if slack is None else with_slack(result, slack, precision)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        return run.by_blocks(functools.partial(self._sample, run, precision), operands)

    def _sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, ulps = self.value_of(operands), elementwise.RULES[self.ufunc.__name__].ulps_in(precision)
        if self._is_straight(operands):
            error = carried(self.exact, value, operands)
        else:
            error = run.probed(self.exact, value, operands)
            if error is not None and (is_near := self._is_near_a_pole(operands)) is not None:
                error = np.where(is_near, np.nan, error)
        if ulps == NEAREST:
            error = run.rounded(value, error, precision)
        else:
            largest = np.abs(value) * (ulps * precision.noise_ulp)
            if (slack := self._slack(precision, value, operands)) is not None:
                largest += slack
            error = run.in_range(value, error, run.approximated(value, largest), precision)
        if self.ufunc is np.divide:
            divisors = np.abs(operands[1].value)
            is_lost = elementwise.has_subnormal_reciprocal(divisors, precision) & (divisors <= precision.largest)
            error = run.flushed(value, error, is_lost & np.isfinite(value)) if is_lost.any() else error
        if self.doubts_zeros and (is_signed := self._turns_on_a_zero(*(x.value for x in operands))).any():
            error = np.where(is_signed, np.nan, error)
        if Arithmetic.NO_INFINITIES in precision.arithmetic:
            were_finite = functools.reduce(np.logical_and, (np.isfinite(each.value) for each in operands))
            error = np.where(np.isinf(error) | (np.isinf(value) & were_finite), np.nan, error)
        if not np.isfinite(value.sum() + error.sum()):
            error = np.where(self._has_doubtful_infinity(value, operands, precision), np.nan, error)
        return run.past_overflows(self.exact, Sample(value, error), operands, precision)

    def _has_doubtful_infinity(self, value: Floats, operands: Sequence[Sample], precision: Precision) -> Array:
        """Where one comes of finite operands that have errors, or is multiplied by what may be 0."""
        were_finite = functools.reduce(np.logical_and, (np.isfinite(each.value) for each in operands))
        have_errors = functools.reduce(np.logical_or, (each.errors() != 0 for each in operands))
        is_doubtful = np.isinf(value) & were_finite & have_errors
        if self.ufunc is np.multiply:
            for factor, other in operands, operands[::-1]:
                may_vanish = other.may_be_zero() | (np.abs(other.value) < precision.smallest_normal)
                is_doubtful = is_doubtful | (factor.may_be_infinite() & may_vanish)
        return np.asarray(is_doubtful)

    def _turns_on_a_zero(self, a: Floats, b: Floats) -> Array:
        if self.ufunc is np.divide:
            return np.asarray(b == 0)
        return np.asarray((a == 0) & (b <= 0 if self.ufunc is np.arctan2 else b < 0))

    def _is_near_a_pole(self, operands: Sequence[Sample]) -> Array | None:
        """Nothing can be told there. None for a function that has none."""
        first, last = operands[0], operands[-1]
        if self.ufunc is np.tan:
            return Sample(np.cos(first.value), first.error).may_be_zero()
        if self.ufunc is np.power:
            return first.may_be_zero() & (last.value < 0)
        return last.may_be_zero() if self.ufunc is np.divide else None

    def _is_straight(self, operands: Sequence[Sample]) -> bool:
        """Whether a probe is plainly needless. That saves time on the commonest steps."""
        last = operands[-1]
        if self.ufunc is np.multiply:
            return operands[0] is not last
        if self.ufunc is np.divide:
            return bool((np.abs(last.errors()) < 0.01 * np.abs(last.value)).all())
        return self.ufunc in (np.exp, np.exp2) and bool(np.abs(last.errors()).max(initial=0) < 0.2)

    def _slack(self, precision: Precision, value: Floats, operands: Sequence[Sample | Enclosure]) -> Floats | None:
        name = self.ufunc.__name__
        if self.ufunc is np.power and not (exponent := operands[1].value).ndim:
            name = "root" if exponent % 1 else "inverse_power" if exponent < 0 else "whole_power"
        return slack_of(name, precision, value, *(operand.value for operand in operands))


class Negated(Step):
    def exact(self, *values: Array) -> Array:
        return -values[0]

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return sums.negated(operands[0])

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, error, terms, _ = operands[0]
        return Sample(np.asarray(-value), None if error is None else np.asarray(-error), terms)


@dataclass(eq=False)
class Added(Step):
    """A sum or a difference of two. If one is itself a sum, the kernel may have all terms in any order."""

    ufunc: np.ufunc
    rounds = True

    def exact(self, *values: Array) -> Array:
        return self.ufunc(*values)  # type: ignore[no-any-return]

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return (sums.add if self.ufunc is np.add else sums.subtract)(precision, *operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        a, b = operands
        value, error, *_ = run.by_blocks(functools.partial(self._rounded, run, precision), operands)
        if not (a.terms or b.terms):
            return Sample(value, error, Summands(2, lambda: a.mass() + b.mass()))
        count, mass = a.number_of_terms() + b.number_of_terms(), a.mass() + b.mass()
        rest = _uncharged(sum_noise(precision, count, mass, value), precision, operands)
        error = run.summed(value, error, rest, mass, precision, goes_on=True)
        return Sample(value, error, Summands(count, lambda: mass))

    def _rounded(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value = self.value_of(operands)
        return Sample(value, run.rounded(value, carried(self.exact, value, operands), precision))


@dataclass(eq=False)
class BelowTop(Added):
    """An array less its own maximum along `axes`, as in a softmax.

    However inexact the array is, a kernel's result is about 0 at most, and each row has one that is. Without that, the
    worst case of a softmax would allow NaN wherever the scores are large.
    """

    axes: tuple[int, ...]

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        result = super().enclose(precision, *operands)
        if isinstance(result, Ball) and result.radii().max(initial=0) <= NEAR_TOP:
            return result
        span = result.span().limited(high=NEAR_TOP)
        if not span.may_be_nan.any():
            return span
        # No kernel mixes the maximum with the terms of a score, which could overflow both ways.
        return replace(span, may_be_nan=elementwise.applied(np.subtract, precision, *operands).span().may_be_nan)


def _uncharged(whole: SumNoise, precision: Precision, parts: Sequence[Sample]) -> SumNoise:
    """What a sum's noise has beyond that of the sums that it goes on from."""
    share, drift = np.ones(()), whole.drift
    for part in parts:
        if part.number_of_terms() > 2:
            charged = sum_noise(precision, part.number_of_terms(), part.mass(), part.value)
            share, drift = share - (charged.scatter / whole.scatter) ** 2, drift - charged.drift
    return SumNoise(whole.scatter * np.sqrt(np.fmax(share, 0)), np.fmax(drift, 0))


@dataclass(eq=False)
class Summed(Step):
    """The sum of each group. Each term may be rounded `roundings` more times."""

    group: Together
    accumulator: np.dtype[Any] | None = None  # if that may be narrower than the precision
    roundings: int = 0
    at_least: float | None = None  # if more is known of a kernel's sums than their terms' bounds tell
    rounds = True

    def exact(self, *values: Array) -> Array:
        return self.group.fold(np.add, values)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        result = sums.summed(self._narrowest(precision), self.group, operands, self.roundings)
        if self.at_least is not None and (result.span().low < self.at_least).any():
            return result.span().limited(low=self.at_least)
        return result

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        precision, value = self._narrowest(precision), self.value_of(operands)
        count = self.group.repeats * sum(operand.number_of_terms() for operand in operands)

        def mass_and_noise() -> tuple[Floats, SumNoise]:
            mass, terms = self.exact(*(operand.mass() for operand in operands)), operands[-1]
            has_all_terms = self.group.axes is not None and terms.number_of_terms() <= 2
            if has_all_terms and count >= LONG_SUM and not precision.truncates:
                drift = measured_drift(precision, terms.value, mass, self.exact)
            else:
                drift = guessed_drift(precision, count, mass, value, [terms.value])
            return mass, sum_noise(precision, count, mass, value, drift)

        mass, own = run.keep(self, mass_and_noise)
        error = run.summed(value, carried(self.exact, value, operands), own, mass, precision)
        return Sample(value, error, Summands(int(np.max(count, initial=0)), lambda: mass))

    def _narrowest(self, precision: Precision) -> Precision:
        narrow = precision if self.accumulator is None else precision.narrowed_to(self.accumulator)
        return narrow if narrow.ulp > precision.ulp else precision


@dataclass(eq=False)
class Contracted(Step):
    """Sums of products: `function` sums `count` for each result, each with one element of every operand."""

    function: Callable[..., Array]
    count: int
    rounds = True

    def exact(self, *values: Array) -> Array:
        return self.function(*values)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        if precision.products is Products.TF32:
            operands = tuple(_cut_to_tf32(operand, precision) for operand in operands)
        if precision.products is Products.FP8_TENSOR_CORE:
            precision = replace(precision, ulp=4 * _FP8_CORE_ULP, largest_whole=1 / _FP8_CORE_ULP)
        return sums.contracted(precision, self.function, self.count, operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, has_pure_noise = self.value_of(operands), any(operand.has_pure_noise() for operand in operands)

        def mass_and_noise() -> tuple[Floats, SumNoise]:
            magnitudes = [np.abs(operand.value) for operand in operands]
            if has_pure_noise:  # those errors may cancel, but not the rounding of their products
                magnitudes = [
                    size + finite_magnitudes(x.errors()) for size, x in zip(magnitudes, operands, strict=True)
                ]
            mass = np.asarray(self.function(*magnitudes))
            scatter, drift = product_noise(precision, self.count + len(operands) - 2, mass, value, magnitudes)
            if len(operands) > 2:  # a product of only some factors may overflow, or be flushed and then scaled up
                reach = self.count * math.prod(float(each.max(initial=1)) for each in magnitudes)
                scatter = scatter + (reach * precision.smallest_normal if reach < precision.largest else np.nan)
            return mass, SumNoise(scatter, drift)

        mass, own = mass_and_noise() if has_pure_noise else run.keep(self, mass_and_noise)
        if precision.products is Products.TF32:
            operands = tuple(Sample(each.value, run.cut(each.value, each.error, _TF32_ULP)) for each in operands)
        error = run.summed(value, carried(self.exact, value, operands), own, mass, precision)
        return Sample(value, error, Summands(self.count + len(operands) - 1, lambda: mass))


def _cut_to_tf32(x: Enclosure, precision: Precision) -> Enclosure:
    if x.is_whole and x.magnitude().max(initial=0) <= 2 / _TF32_ULP:
        return x
    return with_slack(x, _TF32_ULP * x.magnitude(), precision)


@dataclass(eq=False)
class Narrowed(Step):
    """A rounding to another float type, which is allowed and not demanded. So the exact values stay."""

    dtype: np.dtype[Any] | None = None  # None for the type of the step's own precision

    def exact(self, *values: Array) -> Array:
        return values[0]

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        (x,) = operands
        if self.dtype is None and are_exact(x):
            return enclosed(x.value, precision)
        return elementwise.narrowed(x, self._narrow(precision))

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        result = run.by_blocks(functools.partial(self._rounded, run, precision), operands)
        return Sample(result.value, result.error, operands[0].terms)

    def _rounded(self, run: Run, precision: Precision, x: Sample) -> Sample:
        value, error, narrow = x.value, x.error, self._narrow(precision)
        # A conversion keeps F16's subnormals, which are no rarity: a softmax over a long row is full of them.
        keeps_halves = precision.dtype != HALF and Arithmetic.FLUSHES_HALVES not in precision.arithmetic
        flushes = narrow.dtype.itemsize > 1 and not (narrow.dtype == HALF and keeps_halves)
        error = run.rounded(value, error, narrow, flushes=flushes)
        if narrow.dtype.itemsize == 1:  # it saturates, or gives infinity or NaN
            error = np.where(np.isinf(error) | np.isinf(value), np.nan, error)
        return Sample(value, error)

    def _narrow(self, precision: Precision) -> Precision:
        return precision if self.dtype is None else precision.narrowed_to(self.dtype)


# Steps that round nothing, but bend or jump.


@dataclass(eq=False)
class Chosen(Step):
    """A comparison, a maximum, a rounding to whole numbers or the like."""

    function: Callable[..., Array]
    on_enclosures: Callable[..., Enclosure]
    jumps: bool = False
    is_elementwise: bool = True
    maximum_along: tuple[int, ...] | None = None  # the axes, if it is that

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
        if self.is_elementwise or self.jumps:  # the others pass a NaN on
            error = _or_unknown(error, operands, self.is_elementwise)
        if self.jumps and not self.is_elementwise and error is not None:
            error = np.where(error == 0, 0, np.nan)  # an index that tips may land anywhere
        return run.past_overflows(self.exact, Sample(value, error), operands, precision)


class Ordered(Chosen):
    """A comparison for less, or for less or equal."""

    def _sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, error, *_ = super()._sample(run, precision, *operands)
        return Sample(value, None if error is None else np.where(are_copies(*operands), 0, error))


class Equal(Step):
    def exact(self, *values: Array) -> Array:
        return np.asarray(values[0] == values[1], np.float64)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return choices.equal(*operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value = self.value_of(operands)
        if are_quiet(operands):
            return Sample(value)
        return Sample(value, _or_unknown(run.tied(*operands) * (1 - 2 * value), operands, True))


@dataclass(eq=False)
class Truncated(Step):
    """C's conversion of a float to an integer type."""

    dtype: np.dtype[Any]

    def exact(self, *values: Array) -> Array:
        limits = limits_of(self.dtype)
        return np.asarray(np.clip(np.nan_to_num(np.trunc(values[0])), limits.min, limits.max))

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return elementwise.truncated(operands[0], self.dtype)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        def defined(values: Array) -> Array:
            return np.where(self.exact(values) == np.trunc(values), np.trunc(values), np.nan)

        value = self.value_of(operands)
        return Sample(value, run.probed(defined, value, [operands[0]._replace(error=operands[0].errors())], jumps=True))


class Selected(Step):
    """`np.where`, by a truth."""

    def exact(self, *values: Array) -> Array:
        return np.where(values[0], values[1], values[2])

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return choices.where(*operands)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        truth, yes, no = operands
        if truth.error is None or not truth.error.any():
            return moved_sample(functools.partial(self.exact, truth.value != 0), yes, no)
        value, error, *_ = moved_sample(functools.partial(self.exact, truth.value != 0), yes, no)
        tipped = difference(self.exact(truth.strayed(), yes.strayed(), no.strayed()), value)
        tipped = _larger(tipped, difference(self.exact(truth.strayed(), yes.value, no.value), value))
        is_extreme = ~np.isfinite(value if error is None else value + error)  # which would hide the other branch
        tipped = np.where(is_extreme & (truth.error != 0), np.nan, tipped)
        return Sample(value, _or_unknown(tipped if error is None else _larger(error, tipped), [truth], True))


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
            error = _larger(error, difference(other.value, value) + other.errors())
        return Sample(value, error)


# Any other function.


class Scale(Enum):
    """What a result's own error is a share of."""

    ITSELF = auto()
    SMALL_RESULTS = auto()  # if those are larger, since it may have cancelled. Large ones may belong to other rows
    MATRIX = auto()  # as in linear algebra, where any element may get the error of the largest

    def of(self, sizes: Floats) -> Floats:
        if self is Scale.ITSELF or not sizes.any():
            return sizes
        if self is Scale.MATRIX:
            return np.asarray(np.maximum(sizes, sizes.mean(tuple(range(sizes.ndim))[-2:], keepdims=True)))
        return np.asarray(np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.1)))


@dataclass(eq=False)
class Unruled(Step):
    """A function that has no rule, and so no worst case. Only its noise is known, and that roughly.

    Its inputs get noise as well as its result, which shows how well conditioned it is. Both grow with the number of
    `terms` that it is taken to add up for each result. If it has none, it only selects, and rounds nothing.
    """

    function: Callable[..., Array]
    terms: int
    is_elementwise: bool  # otherwise any operand's element may reach any result
    scale: Scale
    jumps: bool
    rounds = True

    def exact(self, *values: Array) -> Array:
        return widened(np.asarray(self.function(*values)))

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        value = self.value_of(operands)
        if not self.terms and are_exact(*operands) and value.dtype.kind != "c" and np.isfinite(value).all():
            return Ball(value, is_whole=self.jumps)
        return anything(value, np.isfinite(value))

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, ulp = self.value_of(operands), precision.noise_ulp

        def attempted(*values: Array) -> Array:
            """Noise may take an operand out of the function's domain, or change the result's shape."""
            try:
                result = self.exact(*values)
            except (ValueError, IndexError):
                return np.full(value.shape, np.nan)
            return result if result.shape == value.shape else np.full(value.shape, np.nan)

        def shaken(x: Sample) -> Sample:
            own = np.where(np.isfinite(x.value), x.value * run.dither(x.value, math.sqrt(self.terms) / 4 * ulp), 0)
            return x if x.is_discrete or not self.terms else Sample(x.value, x.errors() + own)

        error = run.probed(attempted, value, list(map(shaken, operands)), jumps=self.jumps)
        error = _or_unknown(error, operands, self.is_elementwise)
        if not self.terms:
            return Sample(value, error)
        size = run.keep(self, lambda: self.scale.of(finite_magnitudes(value)))
        own = run.dither(value, ulp) * (2 * math.sqrt(self.terms) * size) + run.drift(value, self.terms * ulp / 32)
        return Sample(value, run.in_range(value, error, own, precision))


def _larger(error: Array, other: Array) -> Array:
    """NaN is the largest."""
    return np.where((np.abs(other) > np.abs(error)) | np.isnan(other), other, error)


def _or_unknown(error: Array | None, operands: Sequence[Sample], is_elementwise: bool) -> Array | None:
    """A comparison would drop the NaN that says that nothing is known of an operand."""
    for operand in operands:
        if error is not None and operand.error is not None and (is_unknown := np.isnan(operand.error)).any():
            error = np.where(is_unknown if is_elementwise else True, np.nan, error)
    return error
