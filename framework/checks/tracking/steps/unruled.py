"""Any other function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ...elements import Array, Floats, finite_magnitudes, widened
from ..intervals.enclosures import (
    Ball,
    Enclosure,
    anything,
    are_exact,
)
from ..noise import Run, Sample
from ..precision import Precision
from .step import Step, or_unknown


class ErrorScale(Enum):
    """What a result's own error is a share of."""

    ITSELF = auto()
    SMALL_RESULTS = auto()  # if those are larger, since it may have cancelled. Large ones may belong to other rows
    MATRIX = auto()  # as in linear algebra, where any element may get the error of the largest

    def of(self, sizes: Floats) -> Floats:
        if self is ErrorScale.ITSELF or not sizes.any():
            return sizes
        if self is ErrorScale.MATRIX:
            return np.asarray(np.maximum(sizes, sizes.mean(tuple(range(sizes.ndim))[-2:], keepdims=True)))
        return np.asarray(np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.1)))


@dataclass(eq=False)
class Unruled(Step):
    """A function that has no rule, and so no worst case. Only its noise is known, and that roughly.

    Its inputs get noise as well as its result, which shows how well conditioned it is. Both grow with the number of
    `terms` that it is taken to add up for each result. If it has none, it only selects, and rounds nothing.
    """

    function: Callable[..., Array]
    terms: int
    is_elementwise: bool  # otherwise any operand's element may reach any result
    scale: ErrorScale
    jumps: bool
    only_moves: bool  # so the NaN of an unknown float arrives where that float does, and nowhere else
    rounds = True

    def exact(self, *values: Array) -> Array:
        return widened(np.asarray(self.function(*values)))

    def enclose(self, precision: Precision, *operands: Enclosure) -> Enclosure:
        value = self.value_of(operands)
        if not self.terms and are_exact(*operands) and value.dtype.kind != "c" and np.isfinite(value).all():
            return Ball(value, is_whole=self.jumps)
        return anything(value, np.isfinite(value))

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        value, ulp = self.value_of(operands), precision.noise_ulp

        def attempted(*values: Array) -> Array:
            """Noise may take an operand out of the function's domain, or change the result's shape."""
            try:
                result = self.exact(*values)
            except (ValueError, IndexError):
                return np.full(value.shape, np.nan)
            return result if result.shape == value.shape else np.full(value.shape, np.nan)

        def shaken(x: Sample) -> Sample:
            own = np.where(np.isfinite(x.value), x.value * run.dither(x.value, math.sqrt(self.terms) / 4 * ulp), 0)
            return x if x.is_discrete or not self.terms else Sample(x.value, x.errors() + own)

        error = run.probed(attempted, value, list(map(shaken, operands)), jumps=self.jumps)
        error = or_unknown(error, [x for x in operands if x.is_discrete or not self.only_moves], self.is_elementwise)
        if not self.terms:
            return Sample(value, error)
        size = run.keep(self, lambda: self.scale.of(finite_magnitudes(value)))
        own = run.dither(value, ulp) * (2 * math.sqrt(self.terms) * size) + run.drift(value, self.terms * ulp / 32)
        return Sample(value, run.in_range(value, error, own, precision))
