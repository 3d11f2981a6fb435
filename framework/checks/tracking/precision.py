"""The type that a kernel computes in, and how it rounds there."""

import functools
import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from ...model.arithmetic import Arithmetic
from ...model.errors import UsageError
from ..elements import Floats, element_type, is_float, limits_of
from ..judge import Storage

NEAREST = 0.5  # the error of a correctly rounded result, in ulps
LARGEST_WHOLE = 2.0**53  # up to here, float64 holds every integer
HALF, SINGLE, DOUBLE = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

_TYPES = ("float64", "float32", "float16", "bfloat16")
_FAST = Arithmetic.RELAXED | Arithmetic.FINITE_ONLY | Arithmetic.ROUGH_FUNCTIONS | Arithmetic.ROUGH_DIVISION
_PLAIN_ULPS = 16
_OWN_ERROR = 2 * 2.0**-52  # the reference and its bound are rounded too, which shows beside a float64 kernel


class Products(IntEnum):
    """What makes the sums of products. The later, the coarser."""

    USUAL = 0
    FP8_TENSOR_CORE = 1  # it cuts each product and its accumulator to 13 bits
    TF32 = 2  # it cuts each factor to 10 bits


_TENSOR_CORES = {"tf32": Products.TF32, "fp8_tensor_core": Products.FP8_TENSOR_CORE}


@dataclass(frozen=True)
class Precision:
    """That of one step. A formula is recorded with strict `arithmetic`, and gets the launch's when it is evaluated."""

    dtype: np.dtype[Any]
    ulp: float  # at its largest, as a share of the value. Twice that if it may truncate
    smallest_normal: float
    largest: float
    largest_whole: float  # up to here, every whole number is exact
    products: Products = Products.USUAL
    arithmetic: Arithmetic = Arithmetic.STRICT
    is_declared: bool = False
    only_integers: bool = False  # no float has come into the formula, so a kernel that stores integers is exact

    def __hash__(self) -> int:
        return hash(self.ulp)  # quick, since each step of each evaluation looks one up

    def __str__(self) -> str:
        return self._words

    @functools.cached_property
    def _words(self) -> str:
        name = self.products.name.lower() if self.products else self.dtype.name
        return f"{name} with fast maths" if self.arithmetic & _FAST else name

    @property
    def noise_ulp(self) -> float:
        """Noise runs are in float64, which would lose finer noise than this."""
        return max(self.ulp, 2.0**-47)

    @property
    def plain_share(self) -> float:
        """An error of this share of a value is plainly right: a few roundings of float32."""
        return _PLAIN_ULPS * min(self.noise_ulp, precision_of(SINGLE).ulp)

    @property
    def function_ulp(self) -> float:
        """The unit of built-in functions' errors, which include their rounding."""
        return self.ulp / 2 if self.truncates else self.ulp

    def growth(self, additions: int | Floats) -> Any:
        """The error of a sum, in any order, as a share of the sum of its terms' magnitudes."""
        return np.expm1(additions * math.log1p(NEAREST * self.ulp))

    @functools.cached_property
    def with_floats(self) -> "Precision":
        return replace(self, only_integers=False)

    @functools.cached_property
    def truncates(self) -> bool:
        of_halves = self.dtype == HALF and Arithmetic.TRUNCATES_HALF_STEPS in self.arithmetic
        return of_halves or Arithmetic.TRUNCATES in self.arithmetic

    def narrowed_to(self, dtype: np.dtype[Any]) -> "Precision":
        """That of a conversion or an accumulator, in the same launch."""
        arithmetic = self.arithmetic & ~Arithmetic.MEDIUMP
        if Arithmetic.TRUNCATES_HALVES in arithmetic:
            arithmetic |= Arithmetic.TRUNCATES_HALF_STEPS
        return in_arithmetic(precision_of(dtype), arithmetic)


@functools.cache
def precision_of(dtype: np.dtype[Any]) -> Precision:
    limits = limits_of(dtype)
    ulp = float(limits.eps)
    return Precision(dtype, ulp + _OWN_ERROR, float(limits.smallest_normal), float(limits.max), 2 / ulp)


@functools.cache
def storage_of(dtype: np.dtype[Any], truncates: bool = False) -> Storage:
    if dtype.kind == "b":
        return Storage(0, 1, 0, 1)
    limits = limits_of(dtype)
    if not is_float(dtype):
        return Storage(0, 1, float(limits.min), float(limits.max))
    flushed_below = float(limits.smallest_normal) if dtype.itemsize > 1 else 0
    ends = float(limits.min), float(limits.max)
    return Storage(float(limits.eps), float(limits.smallest_subnormal), *ends, flushed_below, truncates)


@functools.cache
def default_precision(is_wide: bool) -> Precision:
    return replace(precision_of(DOUBLE if is_wide else SINGLE), only_integers=True)


def precision_named(name: Any) -> Precision:
    """What `precision=` stands for. Raises UsageError."""
    if isinstance(name, str) and name in _TENSOR_CORES:
        return replace(precision_of(SINGLE), products=_TENSOR_CORES[name], is_declared=True)
    try:
        dtype = element_type(name)
    except TypeError:
        dtype = None
    if dtype is None or dtype.name not in _TYPES:
        choices = ", ".join([*_TYPES, *_TENSOR_CORES])
        raise UsageError(f"precision is the type that the kernel computes in: {choices}. Got {name!r}.")
    return replace(precision_of(dtype), is_declared=True)


def coarsest(*precisions: Precision) -> Precision:
    if precisions[0] is precisions[-1] and len(precisions) <= 2:  # as in most steps
        return precisions[0]
    return max(precisions, key=lambda each: (each.ulp, each.products, each.is_declared, not each.only_integers))


@functools.cache
def in_arithmetic(recorded: Precision, arithmetic: Arithmetic) -> Precision:
    is_mediump = Arithmetic.MEDIUMP in arithmetic and not recorded.is_declared
    precision = replace(precision_of(HALF) if is_mediump else recorded, arithmetic=arithmetic)
    return replace(precision, ulp=2 * precision.ulp) if precision.truncates else precision
