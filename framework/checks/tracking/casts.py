"""Conversions to other types."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..elements import Array, is_float, limits_of
from . import ball_rules
from .elementwise import Rule, stepped
from .enclosures import Ball, Enclosure, Move, Span, are_exact, moved
from .precision import NEAREST, precision_of
from .span_rules import corners


@dataclass(frozen=True)
class Cast:
    """The origin of a cast. `validate` looks behind one to the target's own type, or that would count twice."""

    dtype: np.dtype[Any]
    before: Enclosure

    def moved(self, move: Move) -> "Cast":
        return Cast(self.dtype, moved(move, self.before))


def cast(x: Enclosure, dtype: np.dtype[Any]) -> Enclosure:
    """To a float, the rounding is allowed and not demanded, so the values stay. To an integer, it is C's."""
    if not is_float(dtype):
        return _truncated(x, dtype)
    if dtype.itemsize >= 8:
        return x
    if dtype.itemsize == 1:
        return replace(_narrowed_to_a_byte(x.span(), dtype), origin=Cast(dtype, x))
    rule = Rule(NEAREST, corners, ball_rules.gentle, keeps_whole=True)
    return replace(rule.apply(np.positive, precision_of(dtype), x), origin=Cast(dtype, x))


def _narrowed_to_a_byte(x: Span, dtype: np.dtype[Any]) -> Span:
    """Subnormals are kept. Beyond the largest value, hardware saturates or gives what NumPy gives."""
    limits = limits_of(dtype)
    largest, eps = float(limits.max), float(limits.eps)
    slack = NEAREST * np.maximum(eps * x.magnitude(), float(limits.smallest_subnormal) * (x.magnitude() > 0))
    result = x.widened(slack)
    for end in x.low, x.high:
        for narrow in np.clip(end, -largest, largest), np.asarray(end).astype(dtype).astype(np.float64):
            result = result.including(narrow, narrow).or_nan(np.isnan(narrow))
    return result


def wrapped(x: Enclosure, dtype: np.dtype[Any]) -> Enclosure:
    """From one integer type to another."""
    result = _truncated(x, dtype)
    if result is x:
        return x
    value = x.value.astype(np.int64).astype(dtype).astype(np.float64)
    return Ball(value, None, is_whole=True) if are_exact(x) else replace(result, value=value)


def _truncated(x: Enclosure, dtype: np.dtype[Any]) -> Enclosure:
    """What the integer cannot hold is undefined in C, so anything may come of it."""
    limits, span = limits_of(dtype), stepped(np.trunc, x)
    fits: Array = (span.low >= limits.min) & (span.high <= limits.max) & ~span.may_be_nan
    if fits.all():
        return x if x.is_whole else span
    value = np.clip(np.nan_to_num(span.value), limits.min, limits.max)
    low, high = np.where(fits, span.low, limits.min), np.where(fits, span.high, limits.max)
    return Span(value, low, high, np.zeros(value.shape, bool), is_whole=True)
