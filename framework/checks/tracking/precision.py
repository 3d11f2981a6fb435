"""The arithmetic that a kernel is taken to use."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..elements import Floats, limits_of

NAMES = ("float64", "float32", "float16", "bfloat16")
NEAREST = 0.5  # the error of a correctly rounded result, in ulps

_OWN_ERROR = 2 * 2.0**-52  # the reference and its bound are rounded too, which shows beside a float64 kernel


@dataclass(frozen=True)
class Precision:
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
