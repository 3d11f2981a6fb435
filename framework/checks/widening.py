"""A tolerance that was written by hand was chosen for plain data, so conditions that change the magnitudes widen it."""

import numpy as np

from ..conditions import RESCALING, Condition
from .elements import Array, is_float, is_number, limits_of, widened
from .tolerance import AbsoluteTolerance, RelativeTolerance, Tolerance
from .tracking import is_derived

_SHARE = 0.01


def widened_under(
    condition: Condition | None, tolerance: Tolerance | None, reference: Array, mask: Array | None
) -> tuple[Tolerance | None, Array | None]:
    """The tolerance and the mask to compare with."""
    if condition not in (*RESCALING, Condition.SPECIAL) or not tolerance or not is_number(reference.dtype):
        return tolerance, mask
    if is_derived(tolerance):
        return tolerance, mask
    if condition is Condition.SPECIAL:  # only the results of its extremes are large
        return tolerance | RelativeTolerance(_SHARE), mask
    magnitudes = np.abs(widened(reference))
    compared = np.asarray(np.isfinite(magnitudes) & (True if mask is None else mask))
    # Subnormals have few digits, so there a share of the largest could be less than one step.
    floor = float(limits_of(reference.dtype).smallest_normal) if is_float(reference.dtype) else 0.0
    allowed = _SHARE * float(magnitudes.max(initial=floor, where=compared))
    return tolerance | AbsoluteTolerance(float(f"{allowed:.4g}")), compared  # rounded, since messages show it
