"""Note how much of its tolerance each comparison has used, for `kerncheck report --tolerances`."""

import sys

import numpy as np

from .. import attempt
from ..records import ToleranceUse
from .call_site import callers_place
from .comparison import Comparison, at_flat_indices, compare
from .elements import Array, is_number
from .tolerance import Tolerance, alternatives
from .tracking import is_derived

_GLANCE = 16


def record_usage(
    comparison: Comparison,
    target: Array,
    reference: Array,
    tolerance: Tolerance | None,
    fraction: float,
    mask: Array | None,
) -> None:
    """A case keeps one record for each `validate` in its source, with the worst that this has met."""
    uses, where = attempt.active().tolerances, callers_place()
    usage, earlier = min(comparison.usage, sys.float_info.max), uses.get(where)
    zeros_pass = (earlier and earlier.zeros_pass) or _would_zeros_pass(
        comparison.compared, reference, tolerance, fraction, mask
    )
    if not earlier or usage > earlier.usage:
        name = f"{tolerance or 'exact'}" + (f" but for {100 * fraction:g}%" if fraction else "")
        error = _worst_error(comparison, target, reference, tolerance)
        uses[where] = ToleranceUse(
            name, usage, error, exact=tolerance is None, derived=is_derived(tolerance), where=where
        )
    uses[where].zeros_pass = zeros_pass


def _worst_error(comparison: Comparison, target: Array, reference: Array, tolerance: Tolerance | None) -> str:
    """In the unit of each tolerance that `|` has joined."""
    if not comparison.usage:
        return "0"
    if not tolerance:
        return f"{comparison.usage:.3g} absolute"
    if len(alternatives(tolerance)) == 1 or comparison.usage == np.inf or not is_number(reference.dtype):
        return tolerance.error_at(comparison.usage)
    worst = slice(comparison.worst, comparison.worst + 1)
    pair = target.flat[worst], reference.flat[worst]
    parts = alternatives(at_flat_indices(tolerance, worst))
    with np.errstate(all="ignore"):
        return ", ".join(part.error_at(float(part.usage(*pair)[0])) for part in parts)


def _would_zeros_pass(
    compared: int, reference: Array, tolerance: Tolerance | None, fraction: float, mask: Array | None
) -> bool:
    if mask is None and not fraction and is_number(reference.dtype):
        # One wrong element decides it, and that is nearly always among the first.
        first, glanced = reference.flat[:_GLANCE], at_flat_indices(tolerance, slice(_GLANCE))
        with np.errstate(all="ignore"):
            if np.count_nonzero(glanced.usage(np.zeros_like(first), first) > 1 if glanced else first):
                return False
    zeros = np.broadcast_to(np.zeros((), reference.dtype), reference.shape)
    wrong = compare(zeros, reference, tolerance, mask).wrong
    return wrong is None or bool(np.count_nonzero(wrong) <= fraction * compared)
