"""What each function can give for operands that lie anywhere in their spans, before its result is rounded.

A rule takes the NumPy function, and a `Span` for each operand.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...elements import Array, Floats
from .enclosures import Span

Function = Callable[..., Array]
SpanRule = Callable[..., Span]

_LARGEST = float(np.finfo(np.float64).max)


def corners(function: Function, *operands: Span) -> Span:
    """For a function that only rises, or only falls, along each operand."""
    value = function(*(operand.value for operand in operands))
    ends = [function(*corner) for corner in itertools.product(*((operand.low, operand.high) for operand in operands))]
    nans = [*(operand.may_be_nan for operand in operands), *map(np.isnan, [value, *ends])]
    low, high = functools.reduce(np.fmin, ends, value), functools.reduce(np.fmax, ends, value)
    return Span(value, low, high, functools.reduce(np.logical_or, nans))


def within(lowest: float, highest: float = math.inf) -> SpanRule:
    """As `corners`, for a function that is NaN outside this domain."""

    def rule(function: Function, x: Span) -> Span:
        reaches_domain = (x.high >= lowest) & (x.low <= highest)
        low, high = (np.where(reaches_domain, np.clip(end, lowest, highest), np.nan) for end in (x.low, x.high))
        return corners(function, Span(x.value, low, high, x.may_be_nan | (x.low < lowest) | (x.high > highest)))

    return rule


def of_magnitudes(function: Function, *operands: Span) -> Span:
    """As `corners`, for a function that ignores the signs."""
    return corners(function, *map(_absolute, operands))


def exponential(function: Function, x: Span) -> Span:
    """As `corners`, but where even float64 overflows, the result is still only known to be large."""
    result = corners(function, x)
    result = result.including(_LARGEST, _LARGEST, (result.low == np.inf) & np.isfinite(x.low))
    return result.including(-_LARGEST, -_LARGEST, (result.high == -np.inf) & np.isfinite(x.high))


def wave(function: Function, x: Span) -> Span:
    """Sine and cosine, whose slope is at most 1."""
    value, reach = function(x.value), np.maximum(x.high - x.value, x.value - x.low)
    result = Span(value, np.maximum(value - reach, -1), np.minimum(value + reach, 1), ~x.is_finite)
    may_be_finite = np.isfinite(x.low) | (x.low < x.high)
    return result.including(-1, 1, ~np.isfinite(reach) & may_be_finite).including(value, value)


def tangent(function: Function, x: Span) -> Span:
    has_pole = (x.high - x.low > 3) | (function(x.low) > function(x.high))
    return corners(function, x).including(-np.inf, np.inf, has_pole)


def angle(function: Function, y: Span, x: Span) -> Span:
    """`arctan2`, which jumps at the origin and to the left of it."""
    is_exact = (x.low == x.high) & (y.low == y.high) & (x.value == x.low) & (y.value == y.low) & (y.origin is None)
    return corners(function, y, x).including(-np.pi, np.pi, y.may_be_zero & (x.low <= 0) & ~is_exact)


def product(function: Function, a: Span, b: Span) -> Span:
    result = corners(function, a, b)
    for factor, other in (a, b), (b, a):
        result = result.including(0, 0, factor.may_be_zero & (other.low < other.high))
        result = result.or_nan(factor.may_be_zero & other.may_be_infinite)
    return result


def quotient(function: Function, a: Span, b: Span) -> Span:
    # A zero at one end of the divisor may have either sign. But what is positive vanishes to +0, unless `ceil` made it.
    low = np.where((b.low == 0) & (b.high > 0), -0.0 if b.is_whole else 0.0, b.low)
    high = np.where((b.high == 0) & (b.low < 0), 0.0, b.high)
    low, high = _either_zero(b, low, high)
    result = corners(function, a, replace(b, low=low, high=high))
    crosses_zero = np.signbit(low) & ~np.signbit(high) & b.may_be_zero
    result = result.including(-np.inf, np.inf, crosses_zero & ((a.low < 0) | (a.high > 0)))
    result = result.including(0, 0, b.may_be_infinite & (a.low < a.high))
    return result.or_nan(a.may_be_zero & b.may_be_zero)


def power(function: Function, base: Span, exponent: Span) -> Span:
    """A negative base gives a number only for a whole exponent, and a negative one only if that is odd."""
    value = function(base.value, exponent.value)
    low, high = _either_zero(base, base.low, base.high)
    base = replace(base, low=low, high=high)
    sizes = corners(function, _absolute(_clipped(base, 0, np.inf)), exponent)
    mirrored = corners(function, _absolute(_clipped(base, -np.inf, 0)), exponent)
    has_sign = np.signbit(base.low) & ~np.isnan(base.low)
    is_known = exponent.low == exponent.high
    is_fraction, is_odd = is_known & (exponent.low % 1 > 0), is_known & (exponent.low % 2 == 1)
    is_real = has_sign & (~is_fraction | (base.low == -np.inf) | (base.low == 0))
    result = Span(value, value, value, base.may_be_nan | exponent.may_be_nan | np.isnan(value))
    result = result.including(
        sizes.low, sizes.high, (base.high > 0) | ~np.signbit(base.high) | ((base.high == 0) & is_fraction)
    )
    result = result.including(mirrored.low, mirrored.high, is_real & ~is_odd)
    result = result.including(-mirrored.high, -mirrored.low, is_real & (is_odd | ~is_known))
    result = result.including(1, 1, (base.may_be_nan & exponent.may_be_zero) | _may_be_one(base, exponent.may_be_nan))
    return result.or_nan((base.low < 0) & (is_fraction | ~is_known))


def _either_zero(x: Span, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """These ends for `x`. But a zero may have either sign if it is a sum, or the formula itself does not give it."""
    is_unsigned = x.may_be_nan | np.where(x.value == 0, x.origin is not None, x.low == x.high)
    return np.where(is_unsigned & (low == 0), -0.0, low), np.where(is_unsigned & (high == 0), 0.0, high)


def _may_be_one(x: Span, where: Array) -> Array:
    return np.asarray((x.low <= 1) & (x.high >= 1) & where)


def _clipped(x: Span, lowest: float, highest: float) -> Span:
    value, low, high = (np.clip(array, lowest, highest) for array in (x.value, x.low, x.high))
    return Span(value, low, high, x.may_be_nan)


def _absolute(x: Span) -> Span:
    low: Floats = np.where(x.may_be_zero, 0, np.minimum(np.abs(x.low), np.abs(x.high)))
    return Span(np.abs(x.value), low, np.maximum(np.abs(x.low), np.abs(x.high)), x.may_be_nan)
