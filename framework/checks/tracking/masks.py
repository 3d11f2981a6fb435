"""Noise behind a mask whose condition rounding may tip, as in `np.where(x >= threshold, x, -np.inf)`.

No error can stand for a jump from -inf or -1e9 to a score: the sum of the two is NaN, or has lost the score. So a run
takes the other branch in its *values*, and the exact ones go along beside them. Once a step such as `exp` has brought
the two close, their difference is an error like any other.

A step that goes by rank, or has no rule, takes the jumps as errors at once. Runs would miss most of the orders that
several masks can give.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..elements import Array
from .noise import Sample, difference

_DWARFS = 100  # times


def are_far_apart(a: Array, b: Array) -> Array:
    """Where one is to the other as a mask is to a score."""
    smaller, larger = np.minimum(np.abs(a), np.abs(b)), np.maximum(np.abs(a), np.abs(b))
    return np.asarray(larger > _DWARFS * (1 + smaller))


def untipped_result(function: Callable[..., Array], operands: Sequence[Sample]) -> Array | None:
    """None unless an operand has followed a mask."""
    if all(operand.untipped is None for operand in operands):
        return None
    # An assignment changes its operand.
    return np.asarray(function(*(np.array(x.value) if x.untipped is None else x.untipped for x in operands)))


def rejoined(tipped: Sample, exact: Array) -> Sample:
    """With the exact values again, wherever an error can tell the difference."""
    is_apart = are_far_apart(tipped.value, exact) & (not tipped.is_discrete)
    error = np.asarray(tipped.errors() + np.where(is_apart, 0, difference(tipped.value, exact)))
    value = np.where(is_apart, tipped.value, exact)
    return tipped._replace(value=value, error=error, untipped=exact if is_apart.any() else None)
