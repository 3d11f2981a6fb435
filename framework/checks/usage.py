"""Note how much of its tolerance each comparison has used, for `kerncheck report --tolerances`."""

import sys

import numpy as np

from .. import attempt
from ..records import ToleranceUse
from .comparison import Comparison, compare
from .elements import Array, is_number
from .tolerance import Tolerance

_GLANCE = 16


def record_usage(
    comparison: Comparison, reference: Array, tolerance: Tolerance | None, fraction: float, mask: Array | None
) -> None:
    """A case keeps one record for each tolerance, however often it compares."""
    name = f"{tolerance or 'exact'}" + (f" but for {100 * fraction:g}%" if fraction else "")
    use = attempt.active().tolerances.setdefault(name, ToleranceUse(name, exact=tolerance is None))
    if (usage := min(comparison.usage, sys.float_info.max)) > use.usage:
        use.usage = usage
        use.error = tolerance.error_at(comparison.usage) if tolerance else f"{comparison.usage:.3g} absolute"
    use.zeros_pass = use.zeros_pass or _would_zeros_pass(comparison.compared, reference, tolerance, fraction, mask)


def _would_zeros_pass(
    compared: int, reference: Array, tolerance: Tolerance | None, fraction: float, mask: Array | None
) -> bool:
    if mask is None and not fraction and is_number(reference.dtype):
        # One wrong element decides it, and that is nearly always among the first.
        first = reference.flat[:_GLANCE]
        with np.errstate(all="ignore"):
            if np.count_nonzero(tolerance.usage(np.zeros_like(first), first) > 1 if tolerance else first):
                return False
    zeros = np.broadcast_to(np.zeros((), reference.dtype), reference.shape)
    wrong = compare(zeros, reference, tolerance, mask).wrong
    return wrong is None or bool(np.count_nonzero(wrong) <= fraction * compared)
