"""Functions of single elements, with the errors of OpenCL's full profile, or in 16 bits of its embedded one.

A step has two parts: it carries its operands' errors through the function, and adds the function's own. `Rule.apply`
tries the tight and quick ways first: whole numbers that stay exact, then balls. Spans are the last resort, and always
give an answer.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...elements import Array, Floats, limits_of
from ..precision import NEAREST, Precision
from . import ball_rules, span_rules
from .ball_rules import BallRule, radius_of
from .enclosures import Ball, Enclosure, Span, are_exact, balls_among, enclosed, everywhere
from .span_rules import Function, SpanRule, corners, exponential, of_magnitudes, within


def _always(signs: Iterable[bool]) -> bool:
    return True


def _never(signs: Iterable[bool]) -> bool:
    return False


@dataclass(frozen=True)
class Rule:
    """How one function is tracked: its own error in ulps, and how it carries those of its operands."""

    ulps: float
    on_spans: SpanRule = corners
    on_balls: BallRule | None = ball_rules.both_ends
    never_negative: Callable[[Iterable[bool]], bool] = all  # from whether each operand is
    keeps_whole: bool = False
    half_ulps: float = 3  # at most, in a type of 16 bits

    def ulps_in(self, precision: Precision) -> float:
        ulps = min(self.ulps, self.half_ulps) if precision.dtype.itemsize == 2 else self.ulps
        return ulps if ulps == NEAREST else ulps * precision.function_ulp / precision.ulp

    def apply(self, function: Function, precision: Precision, *operands: Enclosure) -> Enclosure:
        is_whole = self.keeps_whole and all(operand.is_whole for operand in operands)
        if is_whole and (exact := self._on_whole_numbers(function, precision, operands)):
            return exact
        ulps = self.ulps_in(precision)
        if self.on_balls and (balls := balls_among(operands)):
            value = np.asarray(function(*(ball.value for ball in balls)))
            if ulps == NEAREST and (unrounded := _if_representable(value, balls, precision)):
                return unrounded
            if (radius := radius_of(function, self.on_balls, value, balls, ulps, precision)) is not None:
                return Ball(value, radius, self.never_negative(ball.never_negative for ball in balls))
        return self.on_spans(function, *(operand.span() for operand in operands)).rounded(ulps, precision)

    def _on_whole_numbers(
        self, function: Function, precision: Precision, operands: tuple[Enclosure, ...]
    ) -> Enclosure | None:
        result: Enclosure
        if (balls := balls_among(operands)) and are_exact(*balls):
            value = np.asarray(function(*(ball.value for ball in balls)))
            result = Ball(value, None, self.never_negative(ball.never_negative for ball in balls))
        else:
            result = self.on_spans(function, *(operand.span() for operand in operands))
        return replace(result, is_whole=True) if result.magnitude().max(initial=0) <= precision.largest_whole else None


def _if_representable(value: Floats, operands: list[Ball], precision: Precision) -> Enclosure | None:
    """The exact result, if correct rounding leaves it alone. That keeps an exact half exact when it is scaled.

    A float64 result may have been rounded already, so nothing can be told from it.
    """
    if not are_exact(*operands) or precision.dtype.itemsize == value.itemsize:
        return None
    if not everywhere(lambda values: values.astype(precision.dtype) == values, value):
        return None
    result = enclosed(value, precision)
    return result if are_exact(result) else None


def _cosh(function: Function, x: Span) -> Span:
    return exponential(function, of_magnitudes(np.positive, x))


# By the names of NumPy's and SciPy's ufuncs.
RULES = {
    "add": Rule(NEAREST, corners, ball_rules.total, keeps_whole=True),
    "subtract": Rule(NEAREST, corners, ball_rules.total, _never, keeps_whole=True),
    "multiply": Rule(NEAREST, span_rules.product, ball_rules.product, keeps_whole=True),
    "square": Rule(NEAREST, of_magnitudes, ball_rules.square, _always, keeps_whole=True),
    "divide": Rule(
        2.5 + NEAREST, span_rules.quotient, ball_rules.quotient, half_ulps=1 + NEAREST
    ),  # it may be done as a * (1 / b)
    "power": Rule(16, span_rules.power, None, half_ulps=5),
    "sqrt": Rule(3, within(0), never_negative=_always, half_ulps=1.5),
    "cbrt": Rule(2),
    "hypot": Rule(4, of_magnitudes, None),
    "exp": Rule(3, exponential, ball_rules.upper_end, _always),
    "exp2": Rule(3, exponential, ball_rules.upper_end, _always),
    "expm1": Rule(3, exponential, ball_rules.upper_end),
    "log": Rule(3, within(0), never_negative=_never),
    "log2": Rule(3, within(0), never_negative=_never),
    "log10": Rule(3, within(0), never_negative=_never),
    "log1p": Rule(2, within(-1)),
    "sin": Rule(4, span_rules.wave, ball_rules.gentle, _never),
    "cos": Rule(4, span_rules.wave, ball_rules.gentle, _never),
    "tan": Rule(5, span_rules.tangent, None),
    "arcsin": Rule(4, within(-1, 1)),
    "arccos": Rule(4, within(-1, 1), never_negative=_always),
    "arctan": Rule(5, corners, ball_rules.inner_end),
    "arctan2": Rule(6, span_rules.angle, None),
    "sinh": Rule(4, exponential),
    "cosh": Rule(4, _cosh, never_negative=_always),
    "tanh": Rule(5, corners, ball_rules.inner_end),
    "arcsinh": Rule(4, corners, ball_rules.inner_end),
    "arccosh": Rule(4, within(1), never_negative=_always),
    "arctanh": Rule(5, within(-1, 1)),
    "erf": Rule(16, corners, ball_rules.inner_end, half_ulps=4),
    "erfc": Rule(16, corners, ball_rules.inner_end, _always, half_ulps=4),
}


def applied(ufunc: np.ufunc, precision: Precision, *operands: Enclosure) -> Enclosure:
    """Any function of `RULES`."""
    if special := {"multiply": _multiply, "divide": _divide, "power": _power}.get(ufunc.__name__):
        return special(precision, *operands)
    return RULES[ufunc.__name__].apply(ufunc, precision, *operands)


def _multiply(precision: Precision, a: Enclosure, b: Enclosure) -> Enclosure:
    if a is b:  # whatever the error is, both factors have the same
        return RULES["square"].apply(np.square, precision, a)
    return RULES["multiply"].apply(np.multiply, precision, a, b)


def _divide(precision: Precision, a: Enclosure, b: Enclosure) -> Enclosure:
    if are_exact(b) and everywhere(_is_power_of_two, b.value):
        return _multiply(precision, a, enclosed(np.asarray(1 / b.value), precision))  # that only changes the exponent
    result = RULES["divide"].apply(np.divide, precision, a, b)
    if (is_lost := has_subnormal_reciprocal(b.magnitude(), precision)).any():
        return result.span().including(0, 0, is_lost & np.isfinite(a.value))
    return result


def has_subnormal_reciprocal(magnitudes: Floats, precision: Precision) -> Array:
    """A kernel that multiplies by it may get 0."""
    return np.asarray(magnitudes > (1 - 4 * precision.ulp) / precision.smallest_normal)


def _is_power_of_two(values: Floats) -> Array:
    return np.asarray(np.abs(np.frexp(values)[0]) == 0.5)


def _power(precision: Precision, base: Enclosure, exponent: Enclosure) -> Enclosure:
    """`base ** exponent`. A kernel may call `pow`, or multiply as often as a whole exponent says."""
    rule = RULES["power"]
    if not (are_exact(exponent) and exponent.value.ndim == 0):
        return rule.apply(np.power, precision, base, exponent)
    number = float(exponent.value)
    has_pole = number <= 0 and not _is_clear_of_zero(base)
    on_balls = ball_rules.square if number == 2 else ball_rules.both_ends
    of_pow = rule.half_ulps if precision.dtype.itemsize == 2 else rule.ulps
    ulps = max(of_pow, (1 + precision.truncates) * NEAREST * abs(number) + 3 if exponent.is_whole else 0)
    with_one_operand = Rule(
        ulps,
        lambda _, x: span_rules.power(np.power, x, exponent.span()),
        None if has_pole else on_balls,
        all if number % 2 == 1 else _always,
        half_ulps=ulps,
    )
    return with_one_operand.apply(lambda x: x**number, precision, base)


def _is_clear_of_zero(x: Enclosure) -> bool:
    return isinstance(x, Ball) and bool((np.abs(x.value) > 2 * x.radii()).all())


def negative(x: Enclosure) -> Enclosure:
    if isinstance(x, Ball):
        return Ball(np.asarray(-x.value), x.radius, is_whole=x.is_whole)
    return Span(-x.value, -x.high, -x.low, x.may_be_nan, is_whole=x.is_whole)


def absolute(x: Enclosure) -> Enclosure:
    if isinstance(x, Ball):
        return Ball(np.asarray(np.abs(x.value)), x.radius, True, is_whole=x.is_whole)
    return replace(of_magnitudes(np.positive, x), is_whole=x.is_whole)


def stepped(function: Function, x: Enclosure) -> Span:
    """`floor`, `rint`, `sign` and the like. Near a step, both sides of it are possible."""
    return replace(corners(function, x.span()), is_whole=True)


# Conversions to other types.


def narrowed(x: Enclosure, precision: Precision) -> Enclosure:
    """`x` in another float type. The rounding is allowed and not demanded, so the values stay."""
    if precision.dtype.itemsize == 1:
        return _narrowed_to_a_byte(x.span(), precision.dtype)
    rule = Rule(NEAREST, corners, ball_rules.gentle, keeps_whole=True)
    return rule.apply(np.positive, precision, x)


def _narrowed_to_a_byte(x: Span, dtype: np.dtype[Any]) -> Span:
    """`x` in a float8 type. Subnormals are kept. Beyond the largest value, hardware saturates or does as NumPy."""
    limits = limits_of(dtype)
    largest, eps = float(limits.max), float(limits.eps)
    slack = NEAREST * np.maximum(eps * x.magnitude(), float(limits.smallest_subnormal) * (x.magnitude() > 0))
    result = x.widened(slack)
    for end in x.low, x.high:
        for narrow in np.clip(end, -largest, largest), np.asarray(end).astype(dtype).astype(np.float64):
            result = result.including(narrow, narrow).or_nan(np.isnan(narrow))
    return result


def wrapped(x: Enclosure, dtype: np.dtype[Any]) -> Enclosure:
    """`x` from one integer type to another, which wraps around."""
    result = _truncated(x, dtype)
    if result is x:
        return x
    value = wrapped_values(x.value, dtype)
    return Ball(value, None, is_whole=True) if are_exact(x) else replace(result, value=value)


def converted(x: Enclosure, dtype: np.dtype[Any], precision: Precision) -> Enclosure:
    """A float in an integer type. A clamp to its largest value saturates, even if the precision rounds that up."""
    highest = float(limits_of(dtype).max)
    if highest > precision.largest_whole and ((span := x.span()).high > highest).any():
        is_clamped = (span.value <= highest) & (span.high <= highest * (1 + 2 * precision.ulp))
        x = span.limited(high=np.where(is_clamped, highest, np.inf))
    return _truncated(x, dtype)


def _truncated(x: Enclosure, dtype: np.dtype[Any]) -> Enclosure:
    """`x` in an integer type. What that cannot hold is undefined in C, so anything may come of it."""
    limits, span = limits_of(dtype), stepped(np.trunc, x)
    fits: Array = (span.low >= limits.min) & (span.high <= limits.max) & ~span.may_be_nan
    if fits.all():
        return x if x.is_whole else span
    value = np.clip(np.nan_to_num(span.value), limits.min, limits.max)
    low, high = np.where(fits, span.low, limits.min), np.where(fits, span.high, limits.max)
    return Span(value, low, high, np.zeros(value.shape, bool), is_whole=True)


def wrapped_values(values: Floats, dtype: np.dtype[Any]) -> Floats:
    limits = limits_of(dtype)
    fits = (values >= limits.min) & (values <= limits.max)
    return np.where(fits, values, values.astype(np.int64).astype(dtype).astype(np.float64))
