"""How far an element may be from its reference."""

import math
import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ..errors import UsageError
from .elements import Array, Floats, distance, steps_between, widened


class Tolerance(ABC):
    """`a | b` accepts an element that meets either."""

    @abstractmethod
    def usage(self, target: Array, reference: Array) -> Floats:
        """For finite elements that differ: the error as a share of what is allowed. Up to 1 is a match."""

    @abstractmethod
    def error_at(self, usage: float) -> str:
        """The error that uses this share, in words."""

    def __or__(self, other: "Tolerance") -> "Tolerance":
        return _Either(self, other) if isinstance(other, Tolerance) else NotImplemented


@dataclass(frozen=True, repr=False)
class _Bound(Tolerance):
    value: float

    def __post_init__(self) -> None:
        if not (isinstance(self.value, numbers.Real) and 0 <= self.value < math.inf):
            raise UsageError(f"{type(self).__name__} takes a finite number, 0 or more; got {self.value!r}.")

    def error_at(self, usage: float) -> str:
        return f"{usage * self.value:.3g} {type(self).__name__.removesuffix('Tolerance').lower()}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value})"


class AbsoluteTolerance(_Bound):
    """|target - reference| <= value."""

    def usage(self, target: Array, reference: Array) -> Floats:
        return distance(target, reference) / float(self.value)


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
class _Either(Tolerance):
    first: Tolerance
    second: Tolerance

    def usage(self, target: Array, reference: Array) -> Floats:
        return np.fmin(self.first.usage(target, reference), self.second.usage(target, reference))

    def error_at(self, usage: float) -> str:
        return f"{self.first.error_at(usage)} or {self.second.error_at(usage)}"

    def __repr__(self) -> str:
        return f"{self.first} | {self.second}"
