"""Two ways to hold an array's values along with all that a kernel may have in their place.

An enclosure has the formula's value in float64, and around it whatever a correct kernel of some `Precision` may get.
Every step keeps that true: it may enclose too much, but never too little. A `Ball` is quick, and serves while nothing
can overflow or be NaN. A `Span` can say anything. Neither ever changes.

An enclosure's `origin` is what the step that made it leaves for the next, such as the terms of a sum.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from ...elements import Array, Floats, finite_magnitudes, is_float
from ..precision import HALF, NEAREST, Precision, precision_of

Move = Callable[..., Array]  # rearranges the elements of arrays of any type, and may add zeros


class Remnant(Protocol):
    """What the step that has made an enclosure leaves for the next one."""

    def moved(self, move: Move) -> Self: ...


@dataclass(eq=False, slots=True)
class _Values:
    value: Floats  # the formula in float64
    is_whole: bool = field(default=False, kw_only=True)  # so is what a kernel has; sums and products are then exact
    origin: Remnant | None = field(default=None, kw_only=True)


@dataclass(eq=False, slots=True)
class Ball(_Values):
    """Finite values, each with a radius within which a kernel's value lies."""

    radius: Floats | None = None  # None if the values are exact
    never_negative: bool = False  # though the radius may reach below 0

    def magnitude(self) -> Floats:
        """The largest magnitude that each element can have."""
        absolute = self.value if self.never_negative else np.abs(self.value)
        return absolute if self.radius is None else absolute + self.radius

    def radii(self) -> Floats:
        return np.zeros_like(self.value) if self.radius is None else self.radius

    def span(self) -> "Span":
        low = high = self.value
        if self.radius is not None:
            low, high = self.value - self.radius, self.value + self.radius
            low = np.maximum(low, 0) if self.never_negative else low
        return Span(self.value, low, high, np.zeros(self.value.shape, bool), is_whole=self.is_whole, origin=self.origin)


@dataclass(eq=False, slots=True)
class Span(_Values):
    """Values, each with the two ends between which a kernel's value lies, and whether that may be NaN instead.

    The ends may be infinite. Both are NaN for an element that can only be NaN.
    """

    low: Floats
    high: Floats
    may_be_nan: Array

    def magnitude(self) -> Floats:
        """The largest magnitude among each element's value and ends, as far as they are finite."""
        value, low, high = map(finite_magnitudes, (self.value, self.low, self.high))
        return np.maximum(value, np.maximum(low, high))

    def span(self) -> Self:
        return self

    @property
    def may_be_zero(self) -> Array:
        return (self.low <= 0) & (self.high >= 0)

    @property
    def may_be_infinite(self) -> Array:
        return np.asarray(np.isinf(self.low) | np.isinf(self.high))

    @property
    def is_finite(self) -> Array:
        """Where a kernel's value is surely finite."""
        return np.asarray(np.isfinite(self.low) & np.isfinite(self.high) & ~self.may_be_nan)

    def including(self, low: Floats | float, high: Floats | float, where: Array | bool = True) -> "Span":
        return Span(
            self.value,
            np.where(where, np.fmin(self.low, low), self.low),
            np.where(where, np.fmax(self.high, high), self.high),
            self.may_be_nan,
        )

    def limited(self, low: Floats | float = -np.inf, high: Floats | float = np.inf) -> "Span":
        """With what else is known of a kernel's values."""
        return replace(self, low=np.maximum(self.low, low), high=np.minimum(self.high, high))

    def within(self, limits: Floats | float, lowest: float = -np.inf, highest: float = np.inf) -> "Span":
        """No further from the values than this, where it is finite. One beyond the given range counts as its end."""
        is_limited = np.isfinite(limits) & np.isfinite(self.value)
        low = np.where(is_limited, np.fmax(self.low, np.minimum(self.value, highest) - limits), self.low)
        high = np.where(is_limited, np.fmin(self.high, np.maximum(self.value, lowest) + limits), self.high)
        return replace(self, low=low, high=high, may_be_nan=self.may_be_nan & ~is_limited)

    def or_nan(self, where: Array) -> "Span":
        return replace(self, may_be_nan=self.may_be_nan | where)

    def widened(self, slack: Floats) -> "Span":
        """With `slack` more on each side. An infinite end stays where it is."""
        slack = np.minimum(slack, np.finfo(np.float64).max)
        return self.including(self.low - slack, self.high + slack)

    def rounded(self, ulps: float, precision: Precision) -> "Span":
        """With an error of so many ulps, which may end in an overflow, or in a subnormal that is flushed."""
        error, tiny = ulps * precision.ulp, precision.smallest_normal
        low = self.low * np.where(self.low > 0, 1 - error, 1 + error)
        high = self.high * np.where(self.high < 0, 1 - error, 1 + error)
        if ((np.abs(low) < tiny) | (np.abs(high) < tiny)).any():
            low = np.where(np.abs(low) < tiny, np.where(low < 0, -tiny * (1 + error), 0), low)
            high = np.where(np.abs(high) < tiny, np.where(high > 0, tiny * (1 + error), 0), high)
            is_zero = (self.low == 0) & (self.high == 0)  # which keeps its sign
            low, high = np.where(is_zero, self.low, low), np.where(is_zero, self.high, high)
        pairs = (low, self.low), (high, self.high)
        if any(((np.abs(end) > precision.largest) & np.isfinite(before)).any() for end, before in pairs):
            low, high = self._overflowed(low, high, ulps, precision)
        if ulps == NEAREST:  # which takes nothing past 1 or -1, where the domains of several functions end
            low = np.where((self.low >= -1) & (low < -1), -1, low)
            high = np.where((self.high <= 1) & (high > 1), 1, high)
        return Span(self.value, np.asarray(low), np.asarray(high), self.may_be_nan)

    def _overflowed(self, low: Floats, high: Floats, ulps: float, precision: Precision) -> tuple[Floats, Floats]:
        """Its rounded ends, of which some lie beyond the precision's range."""
        if ulps == NEAREST:  # what lies less than half a step beyond the largest value is rounded to that
            edge = precision.largest * (1 + precision.ulp / 8)
            low = np.where(self.low > -edge, np.maximum(low, -precision.largest), low)
            high = np.where(self.high < edge, np.minimum(high, precision.largest), high)
        low, high = np.where(low < -precision.largest, -np.inf, low), np.where(high > precision.largest, np.inf, high)
        if precision.truncates or precision.dtype == HALF:  # which a device may round towards zero, and so saturate
            low = np.where(np.isfinite(self.low), np.minimum(low, precision.largest), low)
            high = np.where(np.isfinite(self.high), np.maximum(high, -precision.largest), high)
        return low, high


Enclosure = Ball | Span


def balls_among(enclosures: Sequence[Enclosure]) -> list[Ball]:
    """The enclosures if all of them are balls, and otherwise none."""
    balls = [enclosure for enclosure in enclosures if isinstance(enclosure, Ball)]
    return balls if len(balls) == len(enclosures) else []


def are_exact(*enclosures: Enclosure) -> bool:
    """Whether a kernel surely has these very values, all of them finite."""
    return all(isinstance(enclosure, Ball) and enclosure.radius is None for enclosure in enclosures)


def moved(move: Move, *operands: Enclosure) -> Enclosure:
    """The operands' elements, rearranged with their bounds. `move` takes one array for each operand."""
    value = np.asarray(move(*(operand.value for operand in operands)))
    is_whole = all(operand.is_whole for operand in operands)
    origin = operands[0].origin.moved(move) if len(operands) == 1 and operands[0].origin else None
    if balls := balls_among(operands):
        radius = None if are_exact(*balls) else np.asarray(move(*(ball.radii() for ball in balls)))
        return Ball(value, radius, all(ball.never_negative for ball in balls), is_whole=is_whole, origin=origin)
    spans = [operand.span() for operand in operands]
    low, high = move(*(span.low for span in spans)), move(*(span.high for span in spans))
    may_be_nan = move(*(span.may_be_nan for span in spans))
    return Span(value, np.asarray(low), np.asarray(high), np.asarray(may_be_nan), is_whole=is_whole, origin=origin)


def enclosed(array: Array, precision: Precision) -> Enclosure:
    """An input or a constant, as a kernel of that precision may read it."""
    value = array.astype(np.float64)
    quickest = array if array.dtype == np.float32 else value
    lowest, highest = float(quickest.min(initial=0)), float(quickest.max(initial=0))
    largest = max(-lowest, highest)
    is_rounded, is_flushed = is_rounded_on_reading(array, value, precision), may_be_flushed(array, precision)
    error = 2 * NEAREST  # either neighbour, since a kernel's constants are often cut short
    if not largest * (1 + precision.ulp) < precision.largest:
        exact = Span(value, value, value, np.isnan(value))
        inexact = exact.rounded(error, precision)
        return exact.including(inexact.low, inexact.high, is_rounded).including(0, 0, is_flushed)
    if not (is_rounded.any() or is_flushed.any()):
        return Ball(value, None, bool(lowest >= 0), is_whole=everywhere(_is_whole, value))
    radius = np.abs(value) * np.where(is_flushed, 1, error * precision.ulp * is_rounded)
    if not value.ndim and abs(largest - 1) <= 2 * radius:  # a limit such as 1 - 1e-7, which is to stay clear of 1
        return _between_neighbours(value, precision)
    return Ball(value, radius, bool(lowest >= 0))


def _between_neighbours(number: Floats, precision: Precision) -> Span:
    nearest = number.astype(precision.dtype)
    other = np.nextafter(nearest, np.asarray(np.inf if nearest.astype(np.float64) < number else -np.inf, nearest.dtype))
    low, high = sorted(np.asarray(end, np.float64) for end in (nearest, other))
    return Span(number, low, high, np.zeros((), bool))


def is_rounded_on_reading(array: Array, value: Array, precision: Precision) -> Array:
    """Where the precision cannot hold an element. `value` is the array in float64."""
    if np.can_cast(array.dtype, precision.dtype):
        return np.zeros((), bool)
    return np.asarray(value.real.astype(precision.dtype) != value.real)


def may_be_flushed(array: Array, precision: Precision) -> Array:
    """Where a kernel may read 0 for a subnormal.

    No hardware flushes the float8 types, where a good part of all values is subnormal.
    """
    if not is_float(array.dtype):
        return np.zeros((), bool)
    own = precision_of(array.dtype).smallest_normal if 2 <= array.itemsize <= 8 else 0
    magnitude = np.abs(array if array.itemsize > 2 else array.astype(np.float32))
    if magnitude.min(initial=np.inf) >= (smallest := max(own, precision.smallest_normal)):
        return np.zeros((), bool)
    return np.asarray((magnitude < smallest) & (magnitude > 0))


def everywhere(holds: Callable[[Floats], Array], values: Floats) -> bool:
    """Whether it holds for all values. The first few nearly always decide it."""
    return bool(holds(values.flat[:8]).all() and holds(values).all())


def _is_whole(values: Floats) -> Array:
    return np.asarray(values == np.rint(values))


def anything(value: Array, where: Array | bool = True) -> Span:
    """These very values, but any number or NaN `where` nothing is known."""
    known = np.real(value)
    may_be_nan = np.asarray(np.isnan(value) | where)
    return Span(value, np.where(where, -np.inf, known), np.where(where, np.inf, known), may_be_nan)


def with_slack(x: Enclosure, slack: Floats, precision: Precision, *, keeps_sign: bool = True) -> Enclosure:
    """With so much more on each side. If that `keeps_sign`, as a relative error does, it makes nothing negative."""
    if isinstance(x, Ball) and (x.magnitude() + slack).max(initial=0) < precision.largest:
        return Ball(x.value, np.asarray(x.radii() + slack), keeps_sign and x.never_negative)
    span = x.span()
    result = span.widened(slack).rounded(0, precision)
    return result.limited(low=np.where(span.low >= 0, np.copysign(0, span.low), -np.inf)) if keeps_sign else result


@dataclass(frozen=True)
class Together:
    """Which elements a reduction, or a function of two operands, takes together."""

    fold: Callable[[np.ufunc, Sequence[Array]], Array]  # takes an array for each operand
    repeats: int | Array = 1  # how many elements of each operand go into one result, at most
    axes: tuple[int, ...] | None = None  # if it goes along whole axes. Its results then broadcast to its one operand


PAIRS = Together(lambda ufunc, arrays: np.asarray(ufunc(*arrays)))


def along(shape: tuple[int, ...], axes: tuple[int, ...]) -> Together:
    """The elements along these axes. The axes stay, with a length of 1."""
    count = math.prod(shape[axis] for axis in axes)
    return Together(lambda ufunc, arrays: np.asarray(ufunc.reduce(arrays[0], axes, keepdims=True)), count, axes)


def running(shape: tuple[int, ...], axis: int) -> Together:
    """Each element with those before it."""
    counts = np.arange(1, shape[axis] + 1).reshape(-1, *[1] * (len(shape) - axis - 1))
    return Together(lambda ufunc, arrays: np.asarray(ufunc.accumulate(arrays[0], axis)), counts)


def scattered(shape: tuple[int, ...], index: object) -> Together:
    """Each element of the first operand, with those of the second that `ufunc.at` brings to it."""

    def fold(ufunc: np.ufunc, arrays: Sequence[Array]) -> Array:
        result = np.array(arrays[0])
        ufunc.at(result, index, arrays[1])  # type: ignore[arg-type]
        return result

    return Together(fold, np.maximum(fold(np.add, [np.zeros(shape, int), np.ones((), int)]), 1))
