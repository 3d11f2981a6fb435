"""The tolerance that a tracked reference brings along."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..elements import Array, Floats, is_float, limits_of
from ..judge import Storage
from ..tolerance import PerElement, Pick, Tolerance, alternatives
from .intervals.enclosures import Ball, Enclosure, Span, moved
from .intervals.ranks import Candidates
from .precision import NEAREST

_JUST_OVER = 1 + 1e-9
GLANCE = 16  # elements, which nearly always show that zeros would fail


@dataclass(frozen=True, repr=False)
class DerivedBound(PerElement):
    """The tolerance that accepts what an enclosure holds, rounded to the nearest value of the target's type."""

    enclosure: Enclosure
    precision: str
    truncates: bool = False  # the store may also round towards zero

    def of_elements(self, pick: Pick) -> Self:
        return type(self)(moved(pick, self.enclosure), self.precision, self.truncates)

    def usage(self, target: Array, reference: Array) -> Floats:
        span, found = self.enclosure.span(), target.astype(np.float64)
        allowed = np.where(found > span.value, span.high - span.value, span.value - span.low)
        share = np.abs(found - span.value) / (allowed + (1 + self.truncates) * _rounding(span.value, target.dtype))
        # The share is for people. The verdict comes from the exact ends.
        return np.where(
            _holds(span, target, self.truncates), np.minimum(np.fmax(share, 0), 1), np.maximum(share, _JUST_OVER)
        )

    def admits(self, target: Array) -> Array:
        return _holds(self.enclosure.span(), target, self.truncates)

    def plainly_refuses_zeros(self, dtype: np.dtype[Any]) -> bool:
        """A quick look at the first elements, for a float type. If it is false, they may still be refused."""
        if not (isinstance(ball := self.enclosure, Ball) and is_float(dtype)):
            return False
        least = np.abs(ball.value.flat[:GLANCE]) - (0 if ball.radius is None else ball.radius.flat[:GLANCE])
        return bool(least.max(initial=0) > 2 * float(limits_of(dtype).smallest_normal))

    def within(self, limits: Floats, storage: Storage) -> Self:
        """Narrowed to the judge's limits."""
        return replace(self, enclosure=self.enclosure.span().within(limits, storage.lowest, storage.highest))

    def error_at(self, usage: float) -> str:
        return "just over the bound" if 1 < usage < 1.005 else f"{usage:.3g} times the bound"

    def __repr__(self) -> str:
        return f"the bound derived for {self.precision}"


def is_derived(tolerance: Tolerance | None) -> bool:
    """Whether a tracked reference has brought it, or a part of it."""
    return any(isinstance(part, DerivedBound) for part in alternatives(tolerance))


def _holds(span: Span, target: Array, truncates: bool) -> Array:
    found = target.astype(np.float64)
    low, high = (rounded_to(end, target.dtype).astype(np.float64) for end in (span.low, span.high))
    if not is_float(target.dtype):
        found = rounded_to(found, target.dtype).astype(np.float64)  # float64 rounds the largest of 64 bits out of range
        is_inside = span.may_be_nan | ((low <= found) & (found <= high))  # a NaN converts to anything
        return np.asarray(is_inside & span.origin.admit(target) if isinstance(span.origin, Candidates) else is_inside)
    if truncates:
        low = np.fmin(low, _towards_zero(span.low, target.dtype))
        high = np.fmax(high, _towards_zero(span.high, target.dtype))
    limits, may_be_nan = limits_of(target.dtype), span.may_be_nan
    if target.itemsize > 1:
        tiny = float(limits.smallest_normal)
        is_special = (found == 0) & (span.low < tiny) & (span.high > -tiny)  # a subnormal may be flushed
    else:  # a float8 type saturates, or overflows to infinity or NaN
        is_special, may_be_nan = (found == low) | (found == high), may_be_nan | np.isnan(low) | np.isnan(high)
        largest = float(limits.max)
        low, high = (np.clip(end, -largest, largest).astype(target.dtype) for end in (span.low, span.high))
    return np.asarray(((low <= found) & (found <= high)) | is_special | (np.isnan(found) & may_be_nan))


def rounded_to(values: Floats, dtype: np.dtype[Any]) -> Array:
    """The nearest values of this type. An integer saturates."""
    if is_float(dtype):
        return np.asarray(values).astype(dtype)
    lowest, highest = (0, 1) if dtype.kind == "b" else (limits_of(dtype).min, limits_of(dtype).max)
    highest = float(highest) if float(highest) == highest else np.nextafter(float(highest), 0)
    return np.asarray(np.clip(np.rint(np.nan_to_num(values)), lowest, highest)).astype(dtype)


def _towards_zero(values: Floats, dtype: np.dtype[Any]) -> Floats:
    nearest = np.asarray(values).astype(dtype)
    return np.where(np.abs(nearest) > np.abs(values), np.nextafter(nearest, dtype.type(0)), nearest).astype(np.float64)


def _rounding(values: Floats, dtype: np.dtype[Any]) -> Floats | float:
    if not is_float(dtype):
        return NEAREST
    limits = limits_of(dtype)
    binade = np.exp2(np.floor(np.log2(np.maximum(np.abs(values), float(limits.smallest_normal)))))
    return np.asarray(NEAREST * float(limits.eps) * binade)
