"""Comparisons that would pass, and compare nothing. Each fails its case, unless the test allows its kind."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..case import attempt
from ..model.arithmetic import Arithmetic
from ..model.enums import FailureKind
from .call_site import CallSite, callers_place
from .elements import Array, is_finite, is_float
from .operands import is_array, is_masked, to_numpy
from .outputs import history_of, is_marked, note_suspects, owner_of, with_doubts_settled
from .tracking import Precision

_FEW = 3  # elements


def is_same_memory(given: Any, expected: Any, target: Array, reference: Array) -> bool:
    """Whether each element meets itself. An array against its transpose, or shifted, is a real comparison."""
    if given is expected and (is_array(given) or history_of(given)):
        return True
    if not (np.may_share_memory(target, reference) and target.ctypes.data == reference.ctypes.data):
        return False
    return target.squeeze().strides == reference.squeeze().strides


def weigh_foreign_comparison(operands: Sequence[Any]) -> None:
    """Count an assert of NumPy's or PyTorch's, unless it compares an array with itself."""
    for operand in operands:
        check_freshness(operand)
    if pair := _paired(operands):
        target, reference = pair
        attempt.active().foreign_operands = pair[::-1] if _was_launched(operands[1]) else pair
        if is_same_memory(operands[0], operands[1], target, reference):
            fail_self_comparison(operands[0], operands[1], target)
            return
        if not target.size and not any(map(is_empty_output, operands)):
            _fail(FailureKind.EMPTY_COMPARISON, "This assert compares no elements.")
        elif is_float(target.dtype) and is_float(reference.dtype):
            _check_foreign_nans(operands, target, reference)
    attempt.count_check()


def is_empty_output(value: Any) -> bool:
    """Whether a kernel was given it, and its guards have held. An empty slice of a larger output tells nothing."""
    return _was_launched(value) and not (isinstance(value, np.ndarray) and owner_of(value).size)


def fail_self_comparison(given: Any, expected: Any, target: Array) -> None:
    if target.size == 1 and given is not expected:  # a check of symmetry, at its smallest size. It only does not count
        return
    text = "The target and the reference are the same memory. Compute the reference from a copy, or use inout()."
    _fail(FailureKind.SELF_COMPARISON, text)


def check_nans(nans: int, compared: int, *operands: object) -> None:
    """`nans` of the compared elements of the reference are NaN."""
    # Hard values among the inputs can well take up all of a few elements, and that is the check of how they spread.
    is_explained = compared <= _FEW and attempt.active().trail.inputs_are_finite is False
    if nans == compared and not is_explained:
        _fail(FailureKind.NAN_REFERENCE, "The reference is all NaN, so any kernel that gives NaN passes.")
    elif _inputs_are_finite(operands):
        text = "The reference holds NaN although the inputs are finite. Is its formula undefined for them?"
        _fail(FailureKind.NAN_REFERENCE, text)


def fail_reference_from_target() -> None:
    text = (
        "The reference is computed from the target itself, as the kernel has left it. Compute it from the array that "
        "inout(...) was given, or take tracked(...) before the launch."
    )
    _fail(FailureKind.SELF_COMPARISON, text)


def fail_boundless(precision: Precision) -> None:
    text = f"In {precision} this formula may err so much that zeros would pass. Try shorter rows, or tamer data."
    if Arithmetic.NO_NANS in precision.arithmetic:
        text += " The kernel's arithmetic also allows any result where the formula meets a value that is not finite."
    _fail(FailureKind.BOUNDLESS, text)


def check_freshness(output: object) -> None:
    """For an output that is being compared or copied."""
    if not (history := history_of(output)):
        return
    if history.is_stale:
        text = "This output was looked at before, and the last launch changed nothing in it. Give each its own."
        _fail(FailureKind.UNCHANGED_OUTPUT, text)
    history.was_validated = True


def _fail(kind: FailureKind, text: str) -> None:
    attempt.fail_empty_check(kind, text, callers_place())


def _was_launched(value: object) -> bool:
    history = history_of(value)
    return history is not None and history.was_launched


def _paired(operands: Sequence[Any]) -> Sequence[Array] | None:
    """The elements that a foreign assert sets against each other. None unless it is given an array, and another."""
    if len(operands) != 2 or not any(map(is_array, operands)) or any(map(is_masked, operands)):
        return None
    if not all(is_array(operand) or isinstance(operand, int | float | np.number | list) for operand in operands):
        return None
    with suppress(TypeError, ValueError, RuntimeError):  # a sparse tensor, or shapes that the assert will refuse
        return np.broadcast_arrays(*map(to_numpy, operands))
    return None


def _check_foreign_nans(operands: Sequence[Any], target: Array, reference: Array) -> None:
    """These asserts take any NaN for equal to any other, poison included."""
    if not (are_nan := np.isnan(target) & np.isnan(reference)).any():
        return
    for side, other in (target, reference), (reference, target):
        if (is_marked(with_doubts_settled(side)) & are_nan).any():
            note_suspects(side, other)
            text = "This assert takes elements that were never written for equal to a NaN. Use validate."
            _fail(FailureKind.NAN_REFERENCE, text)
    check_nans(int(np.count_nonzero(are_nan)), target.size, *operands)


def _inputs_are_finite(operands: tuple[object, ...]) -> bool:
    """The inputs of the case's kernels. If it has launched none, the caller's other arrays, or its fixture's."""
    if (known := attempt.active().trail.inputs_are_finite) is not None:
        return known
    variables = CallSite.of_caller().variables()
    values = [*variables.values(), *getattr(variables.get("fixture"), "__dict__", {}).values()]
    others = [value for value in values if not any(value is operand for operand in operands)]
    inputs = [value for value in others if is_array(value) or isinstance(value, float | np.floating)]
    with suppress(TypeError):  # a sparse tensor, say
        return bool(inputs) and all(is_finite(to_numpy(value)) for value in inputs)
    return False
