"""What a check accepts under a condition on data, when it was written for plain data.

A tracked reference follows its data, and needs none of this. But a written tolerance, or an assert of the case's own,
fails a correct kernel on values near 1000. So a miss has to show that it is more than rounding.

`validate` first allows a share of the largest reference. If finite values still miss, the formula may be
ill-conditioned there, as a softmax of products is. So the case runs again on data that are *nudged* by a few units in
the last place, only for its references. How far these *nearby* references lie apart is how far rounding can take a
correct kernel, and a last run allows that too.

No tolerance of a foreign assert can be widened. Its failure stands only where an output has stopped being finite.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import FrameType
from typing import Any

import numpy as np

from ..case.attempt import Attempt
from ..case.launch_context import LaunchContext, Trail
from ..host.places import is_ours
from ..model.conditions import RESCALING, Condition, InTrial, Stress
from .elements import Array, is_finite, is_float, is_number, limits_of, widened
from .operands import is_array, to_numpy
from .tolerance import AbsoluteTolerance, RelativeTolerance, Tolerance
from .tracking import is_derived

_SHARE = 0.01  # of the largest reference
_SAFETY = 2  # times as far as nudges have moved a reference
_CHAOTIC = 0.02  # if nudges move a typical element by more than this share of itself, no finite value is evidence
_FEW_ULPS = 64
_ILL_CONDITIONED = "on such data the formula is ill-conditioned, so only NaN and infinity were looked for"


def widened_for(
    stress: Stress, tolerance: Tolerance | None, reference: Array, mask: Array | None
) -> tuple[Tolerance | None, Array | None]:
    """The tolerance and the mask for one comparison. In a nudged run that compares nothing."""
    if not isinstance(stress, InTrial) or is_derived(tolerance) or not is_number(reference.dtype):
        return tolerance, mask
    if stress.condition is Condition.SPECIAL:  # only the results of its extremes are large
        return tolerance and tolerance | RelativeTolerance(_SHARE), mask
    if not can_be_nudged(stress, tolerance):
        return tolerance, mask
    number = len(stress.references)
    stress.references.append(np.array(reference) if stress.nudge else None)
    if stress.nudge:
        return tolerance, np.zeros(reference.shape, bool)

    magnitudes = np.abs(widened(reference))
    compared = np.asarray(np.isfinite(magnitudes) & (True if mask is None else mask))
    # Subnormals have few digits, so there a share of the largest could be less than one step.
    floor = float(limits_of(reference.dtype).smallest_normal) if is_float(reference.dtype) else 0.0
    largest, allowed = float(magnitudes.max(initial=floor, where=compared)), 0.0
    if tolerance and stress.condition in RESCALING:
        allowed, mask = _SHARE * largest, compared
    nearby = [run[number] for run in stress.nearby if number < len(run) and run[number].shape == reference.shape]
    if nearby and compared.any():
        movements = np.max([np.abs(widened(other) - widened(reference)) for other in nearby], axis=0)[compared]
        allowed = max(allowed, _allowed_by(movements, magnitudes[compared], reference.dtype, stress))
    if not allowed:
        return tolerance, mask
    extra = AbsoluteTolerance(float(f"{min(allowed, 1e308):.4g}"))  # rounded, since messages show it
    return tolerance | extra if tolerance else extra, mask


def can_be_nudged(stress: Stress, tolerance: Tolerance | None) -> bool:
    """Under `ties` an exact comparison stays exact, for its whole point is the edge between two answers."""
    return stress.condition in RESCALING or (stress.condition is Condition.TIES and tolerance is not None)


def note_miss(stress: Stress, tolerance: Tolerance | None, wrong_targets: Array, wrong_references: Array) -> None:
    """For a comparison that has failed."""
    if isinstance(stress, InTrial) and can_be_nudged(stress, tolerance) and not is_derived(tolerance):
        stress.has_finite_miss |= (
            is_number(wrong_targets.dtype) and is_finite(wrong_targets) and is_finite(wrong_references)
        )


def _allowed_by(movements: Array, magnitudes: Array, dtype: np.dtype[Any], stress: InTrial) -> float:
    """For the elements of a reference, given how far nudges have moved each."""
    if stress.condition is Condition.TIES:
        # A nudge also breaks ties. Such a jump is no rounding, and is what this condition is there to check.
        jump = float(limits_of(dtype).eps) ** 0.5 * magnitudes.max() if is_float(dtype) else 0
        return _SAFETY * float(movements.max(initial=0, where=movements <= jump))
    movements = np.where(np.isfinite(movements), movements, 0)
    shares = movements[magnitudes > 0] / magnitudes[magnitudes > 0]
    has_fine_steps = is_float(dtype) and dtype.itemsize > 2  # one step of 16 bits moves any formula that much
    if has_fine_steps and shares.size and np.median(shares) > _CHAOTIC:
        stress.obstacle = _ILL_CONDITIONED
        return np.inf
    return _SAFETY * float(movements.max())


# Checks that kerncheck cannot see into.


def count_non_finite(outputs: Iterable[Array], context: LaunchContext) -> None:
    """After a launch. The plain run counts too, since some outputs are infinite by right."""
    stress, trail = context.stress, context.trail
    if not (stress.draws and (stress.condition in RESCALING or not stress.trial)):
        return
    for values in outputs:
        if is_float(values.dtype) and not is_finite(values):
            trail.ceiling = min(trail.ceiling, float(limits_of(values.dtype).max))
            trail.nans += int(np.count_nonzero(np.isnan(values)))
            if values.itemsize > 2:  # on these data, 16 bits overflow by right
                trail.infinities += int(np.count_nonzero(np.isinf(values)))


def note_variables(frames: Iterable[tuple[FrameType, int]], state: Attempt) -> None:
    """Where an assert or an `expect` has failed. A reference of more bits may show that an output had to overflow."""
    if state.stress.condition in RESCALING and state.trail.ceiling < np.inf:
        own = (frame for frame, _ in frames if not is_ours(frame.f_code.co_filename))
        arrays = (to_numpy(value) for frame in own for value in list(frame.f_locals.values()) if is_array(value))
        magnitudes = (np.abs(widened(array)) for array in arrays if is_float(array.dtype))
        with suppress(TypeError, RuntimeError):  # not every tensor has values
            state.has_overflowed |= any(((each > state.trail.ceiling) & (each < np.inf)).any() for each in magnitudes)


def is_assert_convincing(state: Attempt, plain: Trail) -> bool:
    """Whether an assert or an `expect` that has failed in this run speaks of the kernel, and not of its tolerance."""
    condition = state.stress.condition
    if state.foreign_operands and (condition in RESCALING or condition is Condition.TIES):
        return _is_convincing(state.foreign_operands, condition, state.trail.ceiling)
    if condition not in RESCALING:
        return True
    # The reciprocal of a subnormal is infinite by right, and so is whatever overflows in NumPy too.
    has_new_infinity = state.trail.infinities > plain.infinities and condition is Condition.OFFSET
    return (state.trail.nans > plain.nans or has_new_infinity) and not state.has_overflowed


def _is_convincing(operands: Sequence[Array], condition: Condition | None, ceiling: float) -> bool:
    """For the two arrays of NumPy's or PyTorch's assert. The kernel's is first, and may have been widened."""
    target, reference = operands
    if not is_float(target.dtype) or not is_number(reference.dtype) or reference.dtype.kind == "c":
        return condition is Condition.TIES
    with np.errstate(all="ignore"):
        is_in_range = np.isfinite(reference.astype(target.dtype)) & (np.abs(widened(reference)) < ceiling)
        if (is_in_range & ~np.isfinite(target)).any():
            return True
        if condition is not Condition.TIES:
            return False
        # Ties cancel exactly, and a relative tolerance then allows no rounding at all.
        largest = np.abs(widened(reference)).max(initial=0, where=is_in_range)
        rounding = min(_FEW_ULPS * float(limits_of(target.dtype).eps), _SHARE) * largest
        return not (np.abs(widened(target) - widened(reference)) <= rounding).all(where=is_in_range)
