"""The tolerance that a tracked reference brings along."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...errors import UsageError
from ..elements import Array, Floats, is_float, is_integer, is_real, limits_of
from ..tolerance import PerElement, Pick, Tolerance, alternatives
from .casts import Cast
from .choices import Candidates
from .enclosures import Ball, Enclosure, Span, moved
from .precision import NEAREST
from .tracked_array import Tracked

_JUST_OVER = 1 + 1e-9
_LARGEST_WHOLE = 2.0**53


@dataclass(frozen=True, repr=False)
class DerivedBound(PerElement):
    """Accepts what the enclosure holds, rounded to the nearest value of the target's type."""

    enclosure: Enclosure
    precision: str

    def of_elements(self, pick: Pick) -> Self:
        return type(self)(moved(pick, self.enclosure), self.precision)

    def usage(self, target: Array, reference: Array) -> Floats:
        span, found = self.enclosure.span(), target.astype(np.float64)
        allowed = np.where(found > span.value, span.high - span.value, span.value - span.low)
        share = np.abs(found - span.value) / (allowed + _rounding(span.value, target.dtype))
        # The share is for people. The verdict comes from the exact ends.
        return np.where(_holds(span, target), np.minimum(np.fmax(share, 0), 1), np.maximum(share, _JUST_OVER))

    def admits(self, target: Array) -> Array:
        return _holds(self.enclosure.span(), target)

    def is_boundless(self) -> bool:
        """Whether any number would pass, everywhere."""
        if isinstance(self.enclosure, Ball) or not self.enclosure.value.size:
            return False
        first = self.of_elements(lambda array: array.flat[:1]).enclosure.span()  # which nearly always decides it
        spans = (enclosure.span() for enclosure in (first, self.enclosure))
        return all(((span.low <= 0) & (span.high == np.inf)).all() for span in spans)

    def error_at(self, usage: float) -> str:
        return "just over the bound" if 1 < usage < 1.005 else f"{usage:.3g} times the bound"

    def __repr__(self) -> str:
        return f"the bound derived for {self.precision}"


def is_derived(tolerance: Tolerance | None) -> bool:
    """Whether a tracked reference has brought it, or a part of it."""
    return any(isinstance(part, DerivedBound) for part in alternatives(tolerance))


def reference_and_bound(reference: Tracked, dtype: np.dtype[Any]) -> tuple[Array, DerivedBound]:
    """For a target of this type. Raises UsageError unless that is a real number's."""
    if not is_real(dtype):
        raise UsageError(f"A tracked reference is real, and the target is {dtype}. Validate each part by itself.")
    enclosure = reference.enclosure
    if isinstance(enclosure.origin, Cast) and enclosure.origin.dtype == dtype:
        enclosure = enclosure.origin.before
    with np.errstate(all="ignore"):
        if reference.precision.only_integers and is_integer(dtype) and (np.abs(enclosure.value) < _LARGEST_WHOLE).all():
            values = enclosure.value.astype(np.int64).astype(dtype)  # which wraps, as C does
            return values, DerivedBound(Ball(values.astype(np.float64), is_whole=True), "integers")
        return rounded_to(enclosure.value, dtype), DerivedBound(enclosure, reference.precision.dtype.name)


def _holds(span: Span, target: Array) -> Array:
    found = target.astype(np.float64)
    low, high = (rounded_to(end, target.dtype).astype(np.float64) for end in (span.low, span.high))
    if not is_float(target.dtype):
        is_inside = span.may_be_nan | ((low <= found) & (found <= high))  # a NaN converts to anything
        return np.asarray(is_inside & span.origin.admit(target) if isinstance(span.origin, Candidates) else is_inside)
    limits, may_be_nan = limits_of(target.dtype), span.may_be_nan
    if target.itemsize > 1:
        tiny = float(limits.smallest_normal)
        is_special = (found == 0) & (low < tiny) & (high > -tiny)  # a subnormal may be flushed
    else:  # a float8 type saturates, or overflows to infinity or NaN
        is_special, may_be_nan = (found == low) | (found == high), may_be_nan | np.isnan(low) | np.isnan(high)
        largest = float(limits.max)
        low, high = (np.clip(end, -largest, largest).astype(target.dtype) for end in (span.low, span.high))
    return np.asarray(((low <= found) & (found <= high)) | is_special | (np.isnan(found) & may_be_nan))


def rounded_to(values: Floats, dtype: np.dtype[Any]) -> Array:
    """An integer saturates."""
    if is_float(dtype):
        return np.asarray(values).astype(dtype)
    lowest, highest = (0, 1) if dtype.kind == "b" else (limits_of(dtype).min, limits_of(dtype).max)
    highest = float(highest) if float(highest) == highest else np.nextafter(float(highest), 0)
    return np.asarray(np.clip(np.rint(np.nan_to_num(values)), lowest, highest)).astype(dtype)


def _rounding(values: Floats, dtype: np.dtype[Any]) -> Floats | float:
    if not is_float(dtype):
        return NEAREST
    limits = limits_of(dtype)
    binade = np.exp2(np.floor(np.log2(np.maximum(np.abs(values), float(limits.smallest_normal)))))
    return np.asarray(NEAREST * float(limits.eps) * binade)
