"""Comparisons, and what picks by them. Nothing is rounded here, but a close call can go either way.

A truth is a `Span` of 0 and 1: its low end says whether it surely holds in a kernel, and its high end whether it may.
Where the two differ, what picks by it encloses both outcomes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...elements import Array
from .enclosures import Ball, Enclosure, Span, Together, are_exact, balls_among, moved


def _truth(value: Array, surely: Array, perhaps: Array) -> Span:
    value, low, high = (np.asarray(flags, np.float64) for flags in (value, surely & value, perhaps | value))
    return Span(value, low, high, np.zeros(value.shape, bool), is_whole=True)


def ordered(compare: np.ufunc, left: Enclosure, right: Enclosure) -> Span:
    """The truth of `compare`, which is `np.less` or `np.less_equal`."""
    a, b = left.span(), right.span()
    surely = compare(a.high, b.low) & ~a.may_be_nan & ~b.may_be_nan
    return _truth(compare(a.value, b.value), surely, compare(a.low, b.high))


def equal(left: Enclosure, right: Enclosure) -> Span:
    a, b = left.span(), right.span()
    surely = (a.low == b.high) & (a.high == b.low) & ~a.may_be_nan & ~b.may_be_nan
    return _truth(a.value == b.value, surely, (a.low <= b.high) & (b.low <= a.high))


def is_true(x: Enclosure) -> Span:
    span = x.span()
    return _truth(span.value != 0, ~span.may_be_zero, (span.low != 0) | (span.high != 0) | span.may_be_nan)


def is_nan(x: Enclosure) -> Span:
    span = x.span()
    return _truth(np.isnan(span.value), np.isnan(span.low), span.may_be_nan)


def is_finite(x: Enclosure) -> Span:
    span = x.span()
    return _truth(np.isfinite(span.value), span.is_finite, np.isfinite(span.low) | (span.low < span.high))


def where(condition: Enclosure, yes: Enclosure, no: Enclosure) -> Enclosure:
    holds = condition.value != 0

    def pick(if_true: Array, if_false: Array) -> Array:
        return np.where(holds, if_true, if_false)

    chosen = moved(pick, yes, no)
    if are_exact(condition):  # as a mask is
        return chosen
    truth = is_true(condition)
    if not (is_open := truth.low < truth.high).any():
        return chosen
    other = moved(pick, no, yes).span()
    either = chosen.span().including(other.low, other.high, is_open).or_nan(is_open & other.may_be_nan)
    return replace(either, is_whole=chosen.is_whole)


def _crosses(clamped: Ball, limit: Ball, is_maximum: bool) -> bool:
    """Whether it reaches beyond the limit, where the next function may have no value."""
    span, ends = clamped.span(), limit.span()
    return bool((span.low < ends.low if is_maximum else span.high > ends.high).any())


def extreme(pick: np.ufunc, group: Together, members: Sequence[Enclosure]) -> Enclosure:
    """The largest or smallest of each group. `pick` is `np.maximum`, `np.minimum`, or a twin that drops a NaN."""
    is_maximum = pick in (np.maximum, np.fmax)
    value = group.fold(pick, [member.value for member in members])
    is_whole = all(member.is_whole for member in members)
    if balls := balls_among(members):
        never_negative = (any if is_maximum else all)(ball.never_negative for ball in balls)
        if are_exact(*balls):
            return Ball(value, None, never_negative, is_whole=is_whole)
        outward = np.add if is_maximum else np.subtract
        ends = [ball.value if ball.radius is None else outward(ball.value, ball.radius) for ball in balls]
        result = Ball(value, np.asarray(np.abs(group.fold(pick, ends) - value)), never_negative, is_whole=is_whole)
        limits = [ball for ball in balls if ball.radius is None or not ball.value.ndim]
        if not any(_crosses(result, limit, is_maximum) for limit in limits):
            return result

    spans = [member.span() for member in members]
    # A kernel's fmax drops an element that only rounding has made NaN, so such a one sets no limit.
    is_droppable = [span.may_be_nan & ~np.isnan(span.low) for span in spans]
    lows, highs = [span.low for span in spans], [span.high for span in spans]
    if is_maximum:
        lows = [np.where(dropped, -np.inf, low) for dropped, low in zip(is_droppable, lows, strict=True)]
    else:
        highs = [np.where(dropped, np.inf, high) for dropped, high in zip(is_droppable, highs, strict=True)]
    nan_rule = np.logical_and if pick in (np.fmax, np.fmin) else np.logical_or
    may_be_nan = group.fold(nan_rule, [span.may_be_nan for span in spans])
    return Span(value, group.fold(pick, lows), group.fold(pick, highs), may_be_nan, is_whole=is_whole)
