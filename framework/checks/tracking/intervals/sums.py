"""Sums and sums of products, in any order.

A kernel may start its accumulator at the bias, or add up a plane in one loop where NumPy took two. So a sum remembers
its terms, and one that goes on from it is bounded as a single long sum.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...elements import Array, Floats
from ..precision import Precision
from . import elementwise
from .elementwise import RULES, negative
from .enclosures import PAIRS, Ball, Enclosure, Move, Span, Together, are_exact, balls_among
from .span_rules import Function


@dataclass(frozen=True)
class Terms:
    """The origin of a sum."""

    count: int
    mass: Callable[[], Floats]  # the sum of their magnitudes, worked out only if the sum goes on
    charged: float = 0.0  # the share of the mass that the bound has in it already

    def moved(self, move: Move) -> "Terms":
        return replace(self, mass=lambda: np.asarray(move(self.mass())))


def add(precision: Precision, a: Enclosure, b: Enclosure) -> Enclosure:
    is_of_two = not (_terms_of(a) or _terms_of(b))
    result = _sum_of_two(np.add, precision, a, b) if is_of_two else summed(precision, PAIRS, [a, b])
    # An epsilon keeps a variance from 0, however inexact that is.
    if _may_halve(result) and _has_no_negative_term(a) and _has_no_negative_term(b):
        least = np.maximum(a.span().low, b.span().low) * (1 - 2 * precision.ulp)
        return result.span().limited(low=np.where(least > precision.smallest_normal, least, -np.inf))
    return result


def _has_no_negative_term(x: Enclosure) -> bool:
    """A difference that is exact, or a span, says so only of itself."""
    if isinstance(x, Ball) and x.radius is not None:
        return x.never_negative
    return not (_terms_of(x) or (x.span().low < 0).any())


def _may_halve(x: Enclosure) -> bool:
    return not isinstance(x, Ball) or (x.never_negative and bool((2 * x.radii() > x.value).any()))


def subtract(precision: Precision, a: Enclosure, b: Enclosure) -> Enclosure:
    if _terms_of(a) or _terms_of(b):
        return summed(precision, PAIRS, [a, negated(b)])
    return _sum_of_two(np.subtract, precision, a, b)


def negated(x: Enclosure) -> Enclosure:
    """The negative of `x`. That of a sum is still a sum."""
    return replace(negative(x), origin=terms) if (terms := _terms_of(x)) else negative(x)


def narrowed(x: Enclosure, precision: Precision) -> Enclosure:
    """`x` in another float type. A kernel need not round it, so a sum may go on. If it does, that may grow."""
    result = elementwise.narrowed(x, precision)
    if not (terms := _terms_of(x)):
        return replace(result, origin=x.origin)
    return replace(result, origin=replace(terms, mass=lambda: np.maximum(terms.mass(), result.magnitude())))


def _terms_of(x: Enclosure) -> Terms | None:
    return x.origin if isinstance(x.origin, Terms) else None


def _sum_of_two(function: np.ufunc, precision: Precision, a: Enclosure, b: Enclosure) -> Enclosure:
    """A sum with only one order, whose error follows the result. That keeps x - mean tight."""
    terms = Terms(2, lambda: a.magnitude() + b.magnitude())
    result = RULES[function.__name__].apply(function, precision, a, b)
    # Two halves make a whole, but a kernel that mixes them with later terms may round them.
    return replace(result, origin=terms, is_whole=result.is_whole and a.is_whole and b.is_whole)


def summed(precision: Precision, group: Together, members: Sequence[Enclosure], roundings: int = 0) -> Enclosure:
    """The sum of each group of elements, in any order. Each term may be rounded `roundings` more times."""
    total = functools.partial(group.fold, np.add)
    parts = [_terms_of(each) or Terms(1, each.magnitude) for each in members]
    count, masses = group.repeats * sum(part.count for part in parts), [part.mass() for part in parts]
    value, mass = total([member.value for member in members]), total(masses)
    largest = mass.max(initial=0)
    is_whole = not roundings and all(each.is_whole for each in members) and bool(largest <= precision.largest_whole)
    growth = 0.0 if is_whole else precision.growth(count - 1 + roundings)
    slack = growth * mass
    for part, own_mass in zip(parts, masses, strict=True):
        if part.charged and not is_whole:
            slack -= part.charged * (mass if len(parts) == 1 else own_mass)
    if not is_whole:
        slack += _flushes(count - 1, mass, precision)
    # The counts of a running sum differ, and the least has been charged nothing.
    origin = Terms(int(np.max(count, initial=0)), lambda: mass, 0.0 if np.ndim(growth) else float(growth))

    if (balls := balls_among(members)) and largest * (1 + np.max(growth, initial=0)) < precision.largest:
        is_exact = are_exact(*balls)
        radius = slack if is_exact else slack + total([ball.radii() for ball in balls])
        never_negative = all(ball.never_negative for ball in balls)
        return Ball(value, None if is_exact and is_whole else radius, never_negative, is_whole=is_whole, origin=origin)
    has_hidden_terms = any(part.count > 1 for part in parts)
    spans = [member.span() for member in members]
    lowest, highest = (total([end(span) for span in spans]) for end in (_finite_low, _finite_high))
    may_overflow = overflows(highest, mass, growth, precision)[0], overflows(lowest, mass, growth, precision)[1]
    result = _unknown_where(np.isinf(mass), _span_of_sum(group, spans, value, slack, may_overflow, has_hidden_terms))
    return replace(result, is_whole=is_whole, origin=origin)


def _finite_low(x: Span) -> Floats:
    return np.where(np.isfinite(x.low), x.low, x.value)


def _finite_high(x: Span) -> Floats:
    return np.where(np.isfinite(x.high), x.high, x.value)


def overflows(value: Floats, mass: Floats, growth: Floats | float, precision: Precision) -> tuple[Array, Array]:
    """Where the positive terms of a sum may overflow, and where the negative ones.

    A mask of the lowest float can only do the second, so it gives no NaN.
    """
    half_value = np.where(np.isfinite(value), value / 2, np.nan)
    positives, negatives = np.fmin(mass / 2 + half_value, mass), np.fmin(mass / 2 - half_value, mass)
    return positives + growth * mass > precision.largest, negatives + growth * mass > precision.largest


def _span_of_sum(
    group: Together,
    spans: Sequence[Span],
    value: Floats,
    slack: Floats,
    may_overflow: tuple[Array, Array],
    has_hidden_terms: bool,
) -> Span:
    def in_any(holds: Callable[[Span], Array]) -> Array:
        return group.fold(np.logical_or, [holds(span) for span in spans])

    low, high = group.fold(np.add, [span.low for span in spans]), group.fold(np.add, [span.high for span in spans])
    has_positive, has_negative = in_any(lambda span: span.high > 0), in_any(lambda span: span.low < 0)
    result = Span(value, np.fmin(low, high), np.fmax(low, high), in_any(lambda span: span.may_be_nan)).widened(slack)
    result = replace(result, low=np.where(has_negative | has_hidden_terms, result.low, np.maximum(result.low, 0)))
    rises = in_any(lambda span: span.high == np.inf) | (may_overflow[0] & (has_positive | has_hidden_terms))
    falls = in_any(lambda span: span.low == -np.inf) | (may_overflow[1] & (has_negative | has_hidden_terms))
    result = result.including(np.inf, np.inf, rises & (result.high > -np.inf))
    result = result.including(-np.inf, -np.inf, falls & (result.low < np.inf))
    return result.or_nan(rises & falls).including(value, value)


def contracted(precision: Precision, function: Function, count: int, factors: Sequence[Enclosure]) -> Enclosure:
    """Sums of products: `function` sums `count` for each result, each with one element of every factor."""
    spans = [] if balls_among(factors) else [factor.span() for factor in factors]
    balls = balls_among(factors) or list(map(_finite_part, spans))
    value = np.asarray(function(*(ball.value for ball in balls)))
    mass = np.asarray(function(*(ball.magnitude() for ball in balls)))
    largest = mass.max(initial=0)
    is_whole = all(factor.is_whole for factor in factors) and bool(largest <= precision.largest_whole)
    growth = 0.0 if is_whole else float(precision.growth(count + len(factors) - 2))
    radius = growth * mass
    if not are_exact(*balls):
        radius += np.maximum(mass - function(*(np.abs(ball.value) for ball in balls)), 0)
    reach = _reach_of_partial_products(balls)
    if not is_whole:
        # The reference's own product of three factors may underflow, so its mass cannot tell that all terms are 0.
        terms = mass if len(factors) <= 2 else function(*(np.sign(ball.magnitude()) for ball in balls))
        radius += reach * _flushes(2 * count, terms, precision)
    origin = Terms(count + len(factors) - 1, lambda: mass, growth)
    result = Ball(value, radius, all(ball.never_negative for ball in balls), is_whole=is_whole, origin=origin)
    is_safe = max(largest, count * reach if len(factors) > 2 else 0) * (1 + growth) < precision.largest
    if is_safe and all(span.is_finite.all() for span in spans):
        return result
    may_overflow = mass * (1 + growth) > precision.largest
    extremes = _with_extremes(result, may_overflow, function, [factor.span() for factor in factors])
    depends_on_order = (len(factors) > 2) & (np.isnan(extremes.value) | (not is_safe))
    return replace(_unknown_where(~np.isfinite(mass) | depends_on_order, extremes), origin=origin)


def _unknown_where(where: Array, result: Span) -> Span:
    """Allow anything where the reference's own float64 has overflowed, or the order of the factors may decide it."""
    return result.including(-np.inf, np.inf, where).or_nan(where)


def _reach_of_partial_products(factors: Sequence[Ball]) -> float:
    """How large a product of only some of three or more factors can be. It may overflow, or scale up a flush."""
    return math.prod(float(ball.magnitude().max(initial=1)) for ball in factors) if len(factors) > 2 else 1.0


def _finite_part(x: Span) -> Ball:
    is_finite = x.is_finite
    value, radius = np.where(is_finite, x.value, 0), np.where(is_finite, np.fmax(x.high - x.value, x.value - x.low), 0)
    return Ball(value, radius, not (x.low < 0).any())


def _with_extremes(finite: Ball, may_overflow: Array, function: Function, factors: Sequence[Span]) -> Span:
    """Add what the elements that `_finite_part` has left out make of the results that they reach."""

    def reaches(holds: Callable[[Span], Array]) -> Array:
        ones = [np.ones(factor.value.shape) for factor in factors]
        counts = (function(*ones[:i], 1.0 * holds(factor), *ones[i + 1 :]) for i, factor in enumerate(factors))
        return np.asarray(sum(counts) > 0)

    value, rest = np.asarray(function(*(factor.value for factor in factors))), finite.span()
    is_reached, must_be_nan = reaches(lambda x: ~x.is_finite), reaches(lambda x: np.isnan(x.low))
    low, high = np.where(is_reached, value, rest.low), np.where(is_reached, value, rest.high)
    result = Span(value, low, high, is_reached | (may_overflow & (not finite.never_negative)))
    is_unknown = is_reached & reaches(_is_in_doubt) & ~must_be_nan
    result = result.including(-np.inf, np.inf, is_unknown)
    return result.including(np.inf if finite.never_negative else -np.inf, np.inf, may_overflow & ~is_reached)


def _is_in_doubt(x: Span) -> Array:
    """Whether a kernel's product with an infinity could be of another kind than the reference's."""
    has_one_sign = x.is_finite & ((x.low >= 0) | (x.high <= 0)) & (x.value != 0)
    return np.asarray(((x.low < x.high) & ~has_one_sign) | (x.may_be_nan & ~np.isnan(x.low)))


def _flushes(steps: float | Array, mass: Floats, precision: Precision) -> Floats:
    """The error from subnormals: each step may flush one, unless all terms are 0."""
    return np.asarray((steps * precision.smallest_normal) * (mass > 0))
