"""What goes by the size of elements, along the last axis: `sort`, `argsort`, `argmax` and `argmin`.

Where two elements are close, a kernel may rank them either way. The span of such an index would also admit all indices
between theirs, so it has `Candidates` as its origin.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ...elements import Array, Floats
from .elementwise import negative
from .enclosures import Ball, Enclosure, Move, Span, are_exact


@dataclass(frozen=True)
class Candidates:
    """The indices that each element may be: a stretch of one row of `orders`, between two flat places."""

    orders: Array  # each row is a permutation. Row 0 is for a zero that a move has added
    first: Array
    last: Array

    @classmethod
    def of_rows(cls, orders: Array, first: Array, last: Array) -> Self:
        """`first` and `last` are places within the rows. They have a last axis for the elements of each."""
        length = orders.shape[-1]
        starts = length + np.arange(0, orders.size, length).reshape(*orders.shape[:-1], 1)
        return cls(np.vstack([np.arange(length), orders.reshape(-1, length)]), starts + first, starts + last)

    def moved(self, move: Move) -> Self:
        return type(self)(self.orders, np.asarray(move(self.first)), np.asarray(move(self.last)))

    def admit(self, indices: Array) -> Array:
        length = self.orders.shape[1]
        rows, indices = self.first // length, np.clip(indices, 0, length - 1).astype(np.intp)
        places = rows * length + np.argsort(self.orders)[rows, indices]
        return np.asarray((self.first <= places) & (places <= self.last))


def number_of_candidates(index: Span) -> Array:
    """For any whole number that is in doubt."""
    if isinstance(index.origin, Candidates):
        return np.asarray(index.origin.last - index.origin.first + 1)
    return np.asarray(index.high - index.low + 1)


def candidate(index: Span, number: int) -> Floats:
    """The one of this number, or the last where there are fewer."""
    if isinstance(origin := index.origin, Candidates):
        return np.asarray(origin.orders.flat[np.minimum(origin.first + number, origin.last)], np.float64)
    return np.asarray(np.minimum(index.low + number, index.high))


def sorted_rows(x: Enclosure) -> Enclosure:
    """What a kernel has in the n-th place lies between the n-th of the low ends and the n-th of the high ends."""
    value = np.sort(x.value)
    if isinstance(x, Ball) and x.radius is None:
        return Ball(value, None, x.never_negative, is_whole=x.is_whole)
    span = x.span()
    low, high = np.sort(span.low), np.sort(np.where(span.may_be_nan, np.nan, span.high))
    may_be_nan = np.isnan(high)
    return Span(value, low, np.where(may_be_nan & ~np.isnan(low), np.inf, high), may_be_nan, is_whole=x.is_whole)


def sorting_indices(x: Enclosure, order: Array) -> Enclosure:
    """`order` is the `argsort` of the values. A NaN comes last."""
    value = order.astype(np.float64)
    if are_exact(x) or not order.size:
        return Ball(value, None, True, is_whole=True)
    span, length = x.span(), order.shape[-1]
    is_nan = np.isnan(span.low)
    low = np.take_along_axis(np.where(is_nan, np.inf, np.where(span.may_be_nan, -np.inf, span.low)), order, -1)
    high = np.take_along_axis(np.where(span.may_be_nan, np.inf, span.high), order, -1)
    # The candidates for a place are the elements that reach into its span in `sorted_rows`.
    first = _places_in(np.maximum.accumulate(high, -1), np.sort(low), "left")
    last = _places_in(np.minimum.accumulate(low[..., ::-1], -1)[..., ::-1], np.sort(high), "right") - 1
    if (is_sure := first == last).all():
        return Ball(value, None, True, is_whole=True)
    ends = np.where(is_sure, value, 0), np.where(is_sure, value, length - 1)
    return Span(value, *ends, np.zeros(value.shape, bool), is_whole=True, origin=Candidates.of_rows(order, first, last))


def _places_in(rows: Floats, values: Floats, side: Literal["left", "right"]) -> Array:
    """`searchsorted`, row by row."""
    return np.asarray(
        np.vectorize(np.searchsorted, signature="(n),(n)->(n)", excluded={"side"})(rows, values, side=side)
    )


def index_of_maximum(x: Enclosure) -> Enclosure:
    """Of equal elements the first wins, and so does the first NaN."""
    value = np.asarray(x.value.argmax(-1))
    if isinstance(x, Ball) and not _has_close_call(x, value):
        return Ball(value.astype(np.float64), None, True, is_whole=True)
    span, length = x.span(), x.value.shape[-1]
    low = np.where(span.may_be_nan, -np.inf, span.low)
    beats_earlier = span.high > _best_before(low)
    beats_earlier[..., 0] = True
    best_after = _best_before(low[..., ::-1])[..., ::-1]
    is_after_nan = np.logical_or.accumulate(np.isnan(span.low), -1)
    may_win = beats_earlier & (span.high >= best_after) & ~is_after_nan[..., -1:]
    may_win |= span.may_be_nan & (np.cumsum(is_after_nan, -1) <= 1)
    np.put_along_axis(may_win, value[..., None], True, -1)
    first, last = may_win.argmax(-1), length - 1 - may_win[..., ::-1].argmax(-1)
    winners_first, counts = np.argsort(~may_win, kind="stable"), may_win.sum(-1, keepdims=True)
    origin = Candidates.of_rows(winners_first, 0 * counts, counts - 1).moved(lambda places: places[..., 0])
    value, first, last = (np.asarray(index, np.float64) for index in (value, first, last))
    return Span(value, first, last, np.zeros(value.shape, bool), is_whole=True, origin=origin)


def index_of_minimum(x: Enclosure) -> Enclosure:
    return index_of_maximum(negative(x))


def _has_close_call(x: Ball, winners: Array) -> bool:
    if x.radius is None:
        return False
    value, radius = (np.take_along_axis(array, winners[..., None], -1) for array in (x.value, x.radius))
    return bool(np.count_nonzero(x.value + x.radius >= value - radius) > winners.size)


def _best_before(values: Array) -> Array:
    best = np.full(values.shape, -np.inf)
    best[..., 1:] = np.maximum.accumulate(values[..., :-1], -1)
    return best
