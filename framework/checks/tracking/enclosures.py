"""Two ways to hold an array's values along with all that a kernel may have in their place.

An enclosure has the formula's value in float64, and around it whatever a correct kernel of some `Precision` may get.
Every step keeps that true: it may enclose too much, but never too little. A `Ball` is quick, and serves while nothing
can overflow or be NaN. A `Span` can say anything. Neither ever changes.

An enclosure's `origin` is what the step that made it leaves for the next, such as the terms of a sum.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from ..elements import Array, Floats, is_float, limits_of

NAMES = ("float64", "float32", "float16", "bfloat16")
NEAREST = 0.5  # the error of a correctly rounded result, in ulps

_OWN_ERROR = 2 * 2.0**-52  # the reference and its bound are rounded too, which shows beside a float64 kernel


@dataclass(frozen=True)
class Precision:
    """The arithmetic that a kernel is taken to use."""

    dtype: np.dtype[Any]
    ulp: float  # at its largest, as a share of the value
    smallest_normal: float
    largest: float
    largest_whole: float  # up to here, every whole number is exact
    only_integers: bool = False  # no float has come into the formula, so a kernel that stores integers is exact

    def growth(self, additions: int | Floats) -> Any:
        """The error of a sum, in any order, as a share of the sum of its terms' magnitudes."""
        return np.expm1(additions * math.log1p(NEAREST * self.ulp))


@functools.cache
def precision_of(dtype: np.dtype[Any]) -> Precision:
    limits = limits_of(dtype)
    ulp = float(limits.eps)
    return Precision(dtype, ulp + _OWN_ERROR, float(limits.smallest_normal), float(limits.max), 2 / ulp)


def coarsest(*precisions: Precision) -> Precision:
    return max(precisions, key=lambda precision: (precision.ulp, not precision.only_integers))


Move = Callable[..., Array]  # rearranges the elements of arrays of any type, and may add zeros


class Remnant(Protocol):
    """What the step that has made an enclosure leaves for the next one."""

    def moved(self, move: Move) -> Self: ...


@dataclass(frozen=True, eq=False)
class _Values:
    value: Floats  # the formula in float64
    is_whole: bool = field(default=False, kw_only=True)  # so is what a kernel has; sums and products are then exact
    origin: Remnant | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
class Span(_Values):
    """Values, each with the two ends between which a kernel's value lies, and whether that may be NaN instead.

    The ends may be infinite. Both are NaN for an element that can only be NaN.
    """

    low: Floats
    high: Floats
    may_be_nan: Array

    def magnitude(self) -> Floats:
        """The larger magnitude of each element's finite ends."""
        low, high = (np.where(np.isfinite(end), np.abs(end), 0) for end in (self.low, self.high))
        return np.maximum(low, high)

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
        low = np.where(np.abs(low) < tiny, np.where(low < 0, -tiny * (1 + error), 0), low)
        high = np.where(np.abs(high) < tiny, np.where(high > 0, tiny * (1 + error), 0), high)
        low, high = np.where(low < -precision.largest, -np.inf, low), np.where(high > precision.largest, np.inf, high)
        is_zero = (self.low == 0) & (self.high == 0)  # which keeps its sign
        return Span(self.value, np.where(is_zero, self.low, low), np.where(is_zero, self.high, high), self.may_be_nan)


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
    is_rounded = np.False_ if np.can_cast(array.dtype, precision.dtype) else value.astype(precision.dtype) != value
    is_flushed = _may_be_flushed(array, precision)
    error = 2 * NEAREST  # either neighbour, since a kernel's constants are often cut short
    if not largest * (1 + precision.ulp) < precision.largest:
        exact = Span(value, value, value, np.isnan(value))
        inexact = exact.rounded(error, precision)
        return exact.including(inexact.low, inexact.high, np.asarray(is_rounded)).including(0, 0, is_flushed)
    if not (is_rounded.any() or is_flushed.any()):
        return Ball(value, None, bool(lowest >= 0), is_whole=everywhere(_is_whole, value))
    radius = np.abs(value) * np.where(is_flushed, 1, error * precision.ulp * is_rounded)
    return Ball(value, radius, bool(lowest >= 0))


def _may_be_flushed(array: Array, precision: Precision) -> Array:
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


@dataclass(frozen=True)
class Together:
    """The elements that a reduction, or a function of two operands, takes together."""

    members: Sequence[Enclosure]
    fold: Callable[[np.ufunc, Sequence[Array]], Array]  # takes an array for each member
    repeats: int | Array = 1  # how many elements of each member go into one result


def pairs(a: Enclosure, b: Enclosure) -> Together:
    return Together([a, b], lambda ufunc, arrays: np.asarray(ufunc(*arrays)))


def along(x: Enclosure, axes: tuple[int, ...]) -> Together:
    """The elements along these axes. The axes stay, with a length of 1."""
    count = math.prod(x.value.shape[axis] for axis in axes)
    return Together([x], lambda ufunc, arrays: np.asarray(ufunc.reduce(arrays[0], axes, keepdims=True)), count)


def running(x: Enclosure, axis: int) -> Together:
    """Each element with those before it."""
    counts = np.arange(1, x.value.shape[axis] + 1).reshape(-1, *[1] * (x.value.ndim - axis - 1))
    return Together([x], lambda ufunc, arrays: np.asarray(ufunc.accumulate(arrays[0], axis)), counts)
