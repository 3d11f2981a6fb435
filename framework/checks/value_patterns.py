"""How a tensor's values are wrong. Each statement holds for every wrong element."""

import math
import operator
from collections.abc import Callable

import numpy as np

from .comparison import chunks
from .elements import Array, is_float, is_integer, steps_between, widened
from .mismatch import Mismatch

_FEWEST_FOR_A_LAW = 4  # fewer wrong values fit a factor or a shift by chance


def value_patterns(mismatch: Mismatch) -> list[str]:
    """The first that holds, if any does."""
    if not (is_integer(mismatch.target.dtype) or is_float(mismatch.target.dtype)):
        return []
    with np.errstate(all="ignore"):
        for pattern in (
            _added_to_poison,
            _transposed,
            _channels_last,
            _shifted,
            _not_finite,
            _one_step_off,
            _zero,
            _linear,
        ):
            if text := pattern(mismatch):
                return [text]
    return []


def lost_finiteness(mismatch: Mismatch) -> str | None:
    """What some wrong elements have in place of a finite number, if that is NaN or infinity."""
    if is_float(mismatch.target.dtype) and not mismatch.never_written:
        for name, is_special in ("NaN", np.isnan), ("Infinity", np.isinf):
            pieces = chunks(mismatch.wrong, mismatch.target, mismatch.reference)
            if any((wrong & is_special(found) & np.isfinite(wanted)).any() for _, (wrong, found, wanted) in pieces):
                return name
    return None


def _added_to_poison(mismatch: Mismatch) -> str | None:
    """Integers start as noise. A float's NaN hides what was added to it."""
    if mismatch.poison is None or not is_integer(mismatch.target.dtype):
        return None
    if mismatch.count * mismatch.target.itemsize < _FEWEST_FOR_A_LAW:
        return None
    pieces = chunks(mismatch.wrong, mismatch.target, mismatch.reference, mismatch.poison)
    if all((target - poison == reference)[wrong].all() for _, (wrong, target, reference, poison) in pieces):
        return "every wrong element was computed from its unset output: it is the reference plus the output's poison"
    return None


def _transposed(mismatch: Mismatch) -> str | None:
    target, reference = mismatch.target, mismatch.reference
    if target.ndim < 2 or mismatch.count < 2:
        return None
    swapped_shape = reference.swapaxes(-1, -2).shape
    is_written_swapped = mismatch.would_match(target.reshape(swapped_shape), lambda array: array.swapaxes(-1, -2))
    if is_written_swapped or mismatch.would_match(target.swapaxes(-1, -2), lambda array: array.reshape(swapped_shape)):
        return "the target is the reference transposed"
    return None


def _channels_last(mismatch: Mismatch) -> str | None:
    if mismatch.target.ndim < 3 or mismatch.count < _FEWEST_FOR_A_LAW:
        return None
    shape = np.moveaxis(mismatch.reference, -3, -1).shape
    if mismatch.would_match(mismatch.target.reshape(shape), lambda array: np.moveaxis(array, -3, -1)):
        return "the target is the reference transposed to channels last"
    return None


def _shifted(mismatch: Mismatch) -> str | None:
    for axis in range(mismatch.target.ndim):
        outer_axes = (slice(None),) * axis
        but_last, but_first = (*outer_axes, slice(-1)), (*outer_axes, slice(1, None))
        for here, there, neighbour in (but_last, but_first, "next"), (but_first, but_last, "previous"):
            is_telling = np.count_nonzero(mismatch.wrong[here]) >= _FEWEST_FOR_A_LAW
            if is_telling and mismatch.would_match(mismatch.target[here], operator.itemgetter(there)):
                return f"the target is shifted by one along axis {axis}: each element has the {neighbour} one's value"
    return None


def _not_finite(mismatch: Mismatch) -> str | None:
    if _always(mismatch, lambda target, _: np.isnan(widened(target))):
        return "every wrong element is NaN"
    if _always(mismatch, lambda target, _: np.isinf(widened(target))):
        return "every wrong element is infinite"
    return None


def _one_step_off(mismatch: Mismatch) -> str | None:
    if mismatch.target.itemsize > 8:  # extended precision, whose steps cannot be counted
        return None
    if not _always(mismatch, lambda target, reference: steps_between(target, reference) == 1):
        return None
    text = "every wrong element is off by one step"
    if _always(mismatch, np.less):
        return f"{text}, always too low"
    if _always(mismatch, np.greater):
        return f"{text}, always too high"
    return text


def _zero(mismatch: Mismatch) -> str | None:
    if mismatch.count >= _FEWEST_FOR_A_LAW and _always(mismatch, lambda target, _: target == 0):
        return "every wrong element is 0"
    return None


def _linear(mismatch: Mismatch) -> str | None:
    """The worst element gives a factor and an offset, which are then tried on all the others."""
    if mismatch.count < _FEWEST_FOR_A_LAW:
        return None
    worst_target = float(mismatch.target.flat[mismatch.worst])
    worst_reference = float(mismatch.reference.flat[mismatch.worst])
    if _always(mismatch, lambda _, reference: widened(reference) == worst_reference):
        return None  # one pair of values fits any law
    factor = worst_target / worst_reference if worst_reference else math.nan
    offset = worst_target - worst_reference
    slack = _slack(mismatch.target)

    def is_scaled(target: Array, reference: Array) -> Array:
        return np.isclose(widened(target), factor * widened(reference), rtol=slack, atol=0)

    def is_moved(target: Array, reference: Array) -> Array:
        return np.isclose(widened(target) - widened(reference), offset, rtol=8 * slack, atol=0)

    if abs(factor - 1) > 8 * slack and _always(mismatch, is_scaled):
        return f"every wrong element is the reference times a constant factor, {factor:.4g}"
    if _always(mismatch, is_moved):
        return f"every wrong element is the reference plus a constant, {offset:.4g}"
    return None


def _always(mismatch: Mismatch, holds: Callable[[Array, Array], Array]) -> bool:
    """Whether `holds(target, reference)` is true of every wrong element."""
    pieces = chunks(mismatch.wrong, mismatch.target, mismatch.reference)
    return all(holds(target[wrong], reference[wrong]).all() for _, (wrong, target, reference) in pieces)


def _slack(values: Array) -> float:
    """The relative error that rounding may have added to a law."""
    if not is_float(values.dtype):
        return 1e-9
    return {"float16": 0.004, "bfloat16": 0.02}.get(values.dtype.name, 1e-4)
