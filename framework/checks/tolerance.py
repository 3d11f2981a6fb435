"""How far an element may be from its reference."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..model.errors import UsageError
from .elements import Array, Floats, distance, is_float, is_integer, steps_between, widened
from .operands import is_array, to_numpy

Pick = Callable[[Array], Array]


class Tolerance(ABC):
    """How far an element may be from its reference. `a | b` accepts an element that meets either."""

    @abstractmethod
    def usage(self, target: Array, reference: Array) -> Floats:
        """For finite elements that differ: the error as a share of what is allowed. Up to 1 is a match."""

    @abstractmethod
    def error_at(self, usage: float) -> str:
        """The error that uses this share, in words."""

    def __or__(self, other: "Tolerance") -> "Tolerance":
        return _Either(self, other) if isinstance(other, Tolerance) else NotImplemented


class PerElement(Tolerance):
    """A tolerance that holds arrays of the reference's shape, and so has to follow the reference's elements."""

    @abstractmethod
    def of_elements(self, pick: Pick) -> Self:
        """The tolerance for `pick(reference)`."""

    def admits(self, target: Array) -> Array:
        """Where it accepts a NaN or an infinity that differs from the reference, or a number in place of one."""
        return np.zeros(target.shape, bool)


@dataclass(frozen=True, repr=False)
class _Bound(Tolerance):
    """A tolerance that is given by one value."""

    value: float

    def __post_init__(self) -> None:
        if not (isinstance(self.value, numbers.Real) and 0 <= self.value < math.inf):
            raise UsageError(f"{type(self).__name__} takes a finite number, 0 or more; got {self.value!r}.")

    def error_at(self, usage: float) -> str:
        return f"{usage * self.value:.3g} {type(self).__name__.removesuffix('Tolerance').lower()}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value})"


class AbsoluteTolerance(_Bound):
    """|target - reference| <= value. That is a number, or an array that broadcasts to the reference's shape."""

    def __init__(self, value: ArrayLike) -> None:
        if isinstance(value, list | tuple) or (is_array(value) and not isinstance(value, np.generic)):
            object.__setattr__(self, "value", _checked_bounds(value))
        else:
            super().__init__(value)  # type: ignore[arg-type]

    def usage(self, target: Array, reference: Array) -> Floats:
        return distance(target, reference) / np.asarray(self.value, np.float64)


class RelativeTolerance(_Bound):
    """|target - reference| <= value * |reference|. So a reference of 0 allows nothing."""

    def usage(self, target: Array, reference: Array) -> Floats:
        return widened(distance(target, reference) / (float(self.value) * np.abs(widened(reference))))


class UlpTolerance(_Bound):
    """At most `value` representable values apart. For integers that is their difference."""

    def usage(self, target: Array, reference: Array) -> Floats:
        if target.dtype.kind == "c" or target.itemsize > 8:
            raise UsageError(f"UlpTolerance cannot measure {target.dtype}. Use a relative or an absolute tolerance.")
        return steps_between(target, reference) / float(self.value)


@dataclass(frozen=True, repr=False)
class _AbsoluteBounds(PerElement):
    """An `AbsoluteTolerance` of an array, once that has the reference's shape."""

    bounds: Floats

    def of_elements(self, pick: Pick) -> Self:
        return type(self)(pick(self.bounds))

    def usage(self, target: Array, reference: Array) -> Floats:
        return distance(target, reference) / self.bounds

    def error_at(self, usage: float) -> str:
        return f"{usage:.3g} times its bound"

    def __repr__(self) -> str:
        return "AbsoluteTolerance(array)"


@dataclass(frozen=True, repr=False)
class _Either(Tolerance):
    """What `first | second` gives."""

    first: Tolerance
    second: Tolerance

    def usage(self, target: Array, reference: Array) -> Floats:
        return np.fmin(self.first.usage(target, reference), self.second.usage(target, reference))

    def error_at(self, usage: float) -> str:
        return f"{self.first.error_at(usage)} or {self.second.error_at(usage)}"

    def __repr__(self) -> str:
        return f"{self.first} | {self.second}"


def alternatives(tolerance: Tolerance | None) -> list[Tolerance]:
    """The tolerances that `|` has joined."""
    if isinstance(tolerance, _Either):
        return alternatives(tolerance.first) + alternatives(tolerance.second)
    return [tolerance] if tolerance else []


def fitted(tolerance: Tolerance | None, reference: Array) -> Tolerance | None:
    """The tolerance, with each array of bounds broadcast to the reference. Raises UsageError if one does not fit."""

    def fit(part: Tolerance) -> Tolerance:
        if not (isinstance(part, AbsoluteTolerance) and isinstance(part.value, np.ndarray)):
            return part
        if reference.dtype.names:
            raise UsageError("An array of tolerances cannot judge a structured type. Validate each field by itself.")
        try:
            return _AbsoluteBounds(np.broadcast_to(part.value, reference.shape))
        except ValueError:
            shapes = f"{np.shape(part.value)} does not broadcast to the reference's, {reference.shape}"
            raise UsageError(f"AbsoluteTolerance needs a bound for each element, and its shape {shapes}.") from None

    return _with_each(fit, tolerance)


def of_elements(tolerance: Tolerance | None, pick: Pick) -> Tolerance | None:
    """The tolerance for `pick(reference)`."""
    return _with_each(lambda part: part.of_elements(pick) if isinstance(part, PerElement) else part, tolerance)


def _with_each(change: Callable[[Tolerance], Tolerance], tolerance: Tolerance | None) -> Tolerance | None:
    return _changed(change, tolerance) if tolerance else None


def _changed(change: Callable[[Tolerance], Tolerance], tolerance: Tolerance) -> Tolerance:
    if isinstance(tolerance, _Either):
        first, second = _changed(change, tolerance.first), _changed(change, tolerance.second)
        return tolerance if first is tolerance.first and second is tolerance.second else first | second
    return change(tolerance)


def _checked_bounds(value: Any) -> Floats:
    bounds = to_numpy(value)
    if not (is_float(bounds.dtype) or is_integer(bounds.dtype)):
        raise UsageError(f"AbsoluteTolerance takes real numbers; got an array of {bounds.dtype}.")
    bounds = bounds.astype(np.float64)
    if (is_bad := ~(np.isfinite(bounds) & (bounds >= 0))).any():
        raise UsageError(f"AbsoluteTolerance takes finite numbers, 0 or more; its array holds {bounds[is_bad][0]}.")
    return bounds
