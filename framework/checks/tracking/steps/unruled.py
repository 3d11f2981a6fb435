"""Any other function."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...elements import Array, Floats, finite_magnitudes, widened
from ..intervals.enclosures import (
    Ball,
    Enclosure,
    Span,
    anything,
    are_exact,
)
from ..noise import Run, Sample
from ..precision import Precision
from .step import Step, or_unknown

_OF_VECTORS = np.linalg.vector_norm, np.linalg.vecdot, np.linalg.cross

ErrorScale = Callable[[Floats], Floats]  # from the sizes of the results, what the own error of each is a share of


def error_scale_of(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> ErrorScale:
    """For a call whose results may have cancelled."""
    packages = str(getattr(function, "__module__", "")).split(".")
    if "linalg" in packages and function not in _OF_VECTORS:
        matrices = max(getattr(each, "ndim", 0) for each in (*arguments, *keywords.values()))
        return lambda sizes: _shared_along(range(max(matrices - 2, 0), sizes.ndim), sizes)
    if "fft" in packages:
        call = inspect.signature(function).bind(*arguments, **keywords)
        call.apply_defaults()
        axes, lengths = call.arguments.get("axis", call.arguments.get("axes")), call.arguments.get("s")
        if axes is None and lengths is not None:
            axes = range(-np.size(lengths), 0)
        return functools.partial(_shared_along, axes)
    return _as_small_results


def _shared_along(axes: int | Sequence[int] | None, sizes: Floats) -> Floats:
    """Any element of a matrix or a spectrum may get the error of the largest, but not that of another in the batch."""
    along = None if axes is None else tuple({axis % sizes.ndim for axis in np.ravel(axes) if sizes.ndim})
    return np.asarray(np.maximum(sizes, sizes.mean(along, keepdims=True))) if sizes.size else sizes


def _as_small_results(sizes: Floats) -> Floats:
    """Large ones may belong to other rows."""
    return np.asarray(np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.1))) if sizes.any() else sizes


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
        if np.isfinite(value).all():
            is_exact = not self.terms and are_exact(*operands) and value.dtype.kind != "c"
            return Ball(value, is_whole=self.jumps) if is_exact else anything(value)
        doubts = [_may_change_kind(operand.span()) for operand in operands]
        is_open = functools.reduce(np.logical_or, doubts if self.is_elementwise else map(np.any, doubts))
        return anything(value, np.isfinite(value) | is_open)

    def sample(self, run: Run, precision: Precision, *operands: Sample) -> Sample:
        operands = tuple(operand.about_exact() for operand in operands)  # other values might raise an error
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
        size = run.keep(self, lambda: self.scale(finite_magnitudes(value)))
        own = run.dither(value, ulp) * (2 * math.sqrt(self.terms) * size) + run.drift(value, self.terms * ulp / 32)
        return Sample(value, run.in_range(value, error, own, precision))


def _may_change_kind(x: Span) -> Array:
    """Where a kernel may have a number in place of an infinity or a NaN, or an infinity in place of a number."""
    return np.asarray((x.low < x.high) & (~np.isfinite(x.value) | (x.may_be_infinite & ~x.may_be_nan)))
