"""Steps that round."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....model.arithmetic import Arithmetic
from ...elements import Array, Floats, finite_magnitudes
from ..intervals import elementwise, sums
from ..intervals.enclosures import (
    Ball,
    Enclosure,
    Together,
    are_exact,
    enclosed,
    with_slack,
)
from ..liberties import slack_of
from ..noise import Run, Sample, Summands, carried
from ..precision import HALF, NEAREST, Precision, Products
from ..sum_noise import LONG_SUM, SumNoise, guessed_drift, measured_drift, product_noise, sum_noise
from .step import Step, or_unknown

_TF32_ULP, _FP8_CORE_ULP = 2.0**-10, 2.0**-13
_KEEPING_SIGN = np.exp, np.exp2, np.sqrt, np.hypot, np.divide, np.power  # however rough they are
_RUNNING_MEAN = 4  # its usual squared distance from the final one, in variances of that
NEAR_TOP = 1.0  # not 0, since a kernel may fuse the subtraction of a maximum with the product before it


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
        if (slack := self._slack(precision, result.value, operands)) is None:
            return result
        return with_slack(result, slack, precision, keeps_sign=self.ufunc in _KEEPING_SIGN)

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
        if self.ufunc in (np.hypot, np.power):  # these can make a number of a NaN
            error = or_unknown(error, operands, True)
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
            error = np.where(np.isinf(error) | _is_new_infinity(value, operands), np.nan, error)
        if not np.isfinite(value.sum() + error.sum()):
            error = np.where(self._has_doubtful_infinity(value, operands, precision), np.nan, error)
        return run.past_overflows(self.exact, Sample(value, error), operands, precision)

    def _has_doubtful_infinity(self, value: Floats, operands: Sequence[Sample], precision: Precision) -> Array:
        """Where one comes of finite operands that have errors, or is multiplied by what may be 0."""
        have_errors = functools.reduce(np.logical_or, (each.errors() != 0 for each in operands))
        is_doubtful = _is_new_infinity(value, operands) & have_errors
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
            return (first.may_be_zero() & (last.value < 0)) | (np.isinf(first.value) & last.may_be_zero())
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


def _is_new_infinity(value: Floats, operands: Sequence[Sample]) -> Array:
    """Where one comes of finite operands."""
    return np.asarray(functools.reduce(np.logical_and, (np.isfinite(each.value) for each in operands), np.isinf(value)))


class Negated(Step):
    def exact(self, *values: Array) -> Array:
        return -values[0]

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        return sums.negated(operands[0])

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, error, terms, *_ = operands[0]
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
    is_of_deviations: bool = False  # squared, as for a variance
    rounds = True

    def exact(self, *values: Array) -> Array:
        return self.group.fold(np.add, values)

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        result = sums.summed(self._narrowest(precision), self.group, operands, self.roundings)
        if self.at_least is not None and ((span := result.span()).low < self.at_least).any():
            return span.limited(low=self.at_least)
        return result

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        precision, value = self._narrowest(precision), self.value_of(operands)
        count = self.group.repeats * sum(operand.number_of_terms() for operand in operands)

        def mass_and_noise() -> tuple[Floats, SumNoise]:
            mass, terms = self.exact(*(operand.mass() for operand in operands)), operands[-1]
            has_all_terms = self.group.axes is not None and terms.number_of_terms() <= 2
            if has_all_terms and count >= LONG_SUM and not precision.truncates:
                # Welford's method takes them from a running mean, so it has a small term even where this sum has 0.
                added = terms.value + _RUNNING_MEAN * mass / count**2 if self.is_of_deviations else terms.value
                drift = measured_drift(precision, added, mass, self.exact)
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
        return sums.narrowed(x, self._narrow(precision))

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
