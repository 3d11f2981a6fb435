"""How large the error of a sum is likely to be, in whatever order a kernel adds.

Most of it is *scatter*, which grows with the root of the number of terms. But terms that are alike round alike, and
then their errors add up to a *drift*, which grows with that number itself. Allowing every sum the drift of constant
data would blind it, so the drift is measured or guessed from the data.

The arrays are NumPy's or PyTorch's.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..elements import Array, Floats, finite_magnitudes, library_of
from .precision import NEAREST, Precision, Products

LONG_SUM = 256  # terms. Below that, measuring a drift gains little

_PERIODS = 12  # a multiple of the short ones
_TINY = float(np.finfo(np.float64).tiny)  # keeps a divisor from 0


class SumNoise(NamedTuple):
    """The standard deviations of a sum's error."""

    scatter: Floats  # which differs from one result to the next
    drift: Floats  # which may have one direction for all


def sum_noise(precision: Precision, count: Any, mass: Floats, value: Floats, drift: Floats | None = None) -> SumNoise:
    """For `count` terms in any order, whose magnitudes add up to `mass`.

    Each addition rounds a partial sum. Those are near `value`, or near the mass if the terms come sorted by sign.
    """
    unit, size = NEAREST * precision.noise_ulp, abs(value)
    scatter = unit * (0.4 * mass + count**0.5 * (0.1 * mass + 0.25 * size))
    safe_mass = mass.clip(min=_TINY)
    drift = guessed_drift(precision, count, mass, value, []) if drift is None else drift
    all_flushed = count * precision.smallest_normal
    flushed = mass.clip(max=all_flushed * (all_flushed / safe_mass)) / 4
    return SumNoise(scatter + flushed + precision.smallest_normal * (mass > 0), drift + flushed)


def guessed_drift(precision: Precision, count: Any, mass: Floats, value: Floats, factors: Sequence[Array]) -> Floats:
    """For terms that are not at hand. They may be alike as far as they have one sign, or their `factors` repeat."""
    unit = NEAREST * precision.noise_ulp
    one_sidedness = abs(value) / mass.clip(min=_TINY)
    longest = float(np.max(count, initial=0) if library_of(count) is np else count.max())
    repeats = math.prod(_repeats(each, longest * unit) for each in factors) if factors else 0
    drift: Floats = unit * count * mass * (one_sidedness**2 / 16 + repeats / 8)
    return drift


def _repeats(values: Array, closeness: float) -> float:
    """The share of elements that come again a little further on, along the axis where that is largest."""
    xp, magnitudes, shares = library_of(values), abs(values), [0.0]
    for axis in (axis for axis, extent in enumerate(values.shape) if extent > _PERIODS):
        along = xp.moveaxis(magnitudes, axis, 0)
        here, there = along[:-_PERIODS], along[_PERIODS:]
        repeated = int(xp.count_nonzero(abs(here - there) < closeness * here))
        shares.append(repeated / max(int(xp.count_nonzero(here)), 1))
    return max(shares)


def measured_drift(precision: Precision, terms: Floats, mass: Floats, total: Callable[[Floats], Floats]) -> Floats:
    """The drift of a long sum, from how much its terms bunch on the grid of floats near its mass.

    Terms that spread over many steps of that grid round both ways. A kernel may have scaled them, so it does not
    count where they bunch, and several grids are tried. `mass` has to broadcast to `terms`.
    """
    xp = library_of(terms)
    drift, magnitudes = xp.zeros_like(mass), finite_magnitudes(terms)
    for share in 0.53, 0.71, 0.97:
        grid = (share * precision.noise_ulp * mass).clip(min=_TINY)
        steps = magnitudes / grid
        angles = xp.asarray(2 * math.pi * (steps - xp.floor(steps)), dtype=xp.float32)
        weights = steps.clip(max=NEAREST)  # a term loses no more than itself
        bunching = xp.hypot(total(weights * xp.cos(angles)), total(weights * xp.sin(angles)))
        drift = xp.maximum(drift, bunching * grid / 6)
    return xp.maximum(drift, _drift_of_a_pattern(precision, magnitudes, mass, total))  # type: ignore[no-any-return]


def _drift_of_a_pattern(
    precision: Precision, magnitudes: Floats, mass: Floats, total: Callable[[Floats], Floats]
) -> Floats:
    """For terms such as 0, 1, 2 and so on, which are in step with the grid, or often lie halfway between its points."""
    xp = library_of(mass)
    grid = xp.exp2(xp.floor(xp.log2(mass)) + math.floor(math.log2(precision.noise_ulp))).clip(min=_TINY)
    bias = xp.maximum(*(abs(total(xp.round(magnitudes / each) * each - magnitudes)) for each in (grid, grid / 2)))
    fractions, exponents = xp.frexp(magnitudes)
    digits = xp.asarray(fractions * 2.0**53, dtype=xp.int64)
    last_bits = (digits & -digits) * xp.exp2(xp.asarray(exponents - 53, dtype=xp.float64))
    drift: Floats = bias / 4 + total(last_bits * (last_bits < 0.99 * grid)) / 8
    return drift


def product_noise(precision: Precision, count: Any, mass: Floats, value: Floats, factors: Sequence[Array]) -> SumNoise:
    """For a sum of products."""
    noise = sum_noise(precision, count, mass, value, guessed_drift(precision, count, mass, value, factors))
    if precision.products is not Products.FP8_TENSOR_CORE:
        return noise
    # cuBLAS was off by up to 2^-11.2 of the mass on an H200. Its accumulator is cut once for every 32 terms.
    size = abs(value)
    drift = 2.0**-14 * count / 16 * size * (0.25 + size / mass.clip(min=_TINY))
    return SumNoise(noise.scatter + 2.0**-13.5 * mass, noise.drift + drift)
