"""Comparisons that pass, and are probably empty."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .. import attempt
from ..enums import Weakness
from .call_site import CallSite, callers_place
from .comparison import Comparison
from .elements import Array, is_finite
from .history import history_of
from .operands import is_array, to_numpy
from .poison import is_marked
from .tracking import DerivedBound, Tracked


def is_same_memory(given: Any, expected: Any, target: Array, reference: Array) -> bool:
    """Whether each element meets itself. An array against its transpose, or shifted, is a real comparison."""
    if given is expected and (is_array(given) or history_of(given)):
        return True
    if isinstance(expected, Tracked) and expected.copied_from:
        output, launches = expected.copied_from
        return output is given and (history := history_of(given)) is not None and history.launches == launches
    if not (np.may_share_memory(target, reference) and target.ctypes.data == reference.ctypes.data):
        return False
    return target.squeeze().strides == reference.squeeze().strides


def weigh_foreign_comparison(operands: tuple[Any, ...]) -> None:
    """Count an assert of NumPy's or PyTorch's, unless it compares an array with itself."""
    arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
    for array in arrays:
        remark_if_stale(array)
    if len(arrays) == 2 and arrays[0].shape == arrays[1].shape:
        target, reference = arrays
        if is_same_memory(target, reference, target, reference):
            remark_on_self_comparison()
            return
        if not target.size:
            attempt.remark(Weakness.EMPTY_COMPARISON, "This assert compares no elements.", callers_place())
        elif (history_of(target) or history_of(reference)) and (is_marked(target) & is_marked(reference)).any():
            text = "Both arrays hold elements that were never written, and this assert takes those for equal."
            attempt.remark(Weakness.NAN_REFERENCE, f"{text} Use validate.", callers_place())
    attempt.count_check()


def remark_on_self_comparison() -> None:
    text = "The target and the reference are the same memory. Compute the reference from a copy, or use inout()."
    attempt.remark(Weakness.SELF_COMPARISON, text, callers_place())


def remark_on_nans(comparison: Comparison, *operands: object) -> None:
    if comparison.nans == comparison.compared:
        text = "The reference is all NaN, so any kernel that gives NaN passes."
    elif _inputs_are_finite(operands):
        text = "The reference holds NaN although the inputs are finite. Is its formula undefined for them?"
    else:
        return
    attempt.remark(Weakness.NAN_REFERENCE, text, callers_place())


def remark_if_boundless(bound: DerivedBound) -> None:
    if bound.is_boundless():
        text = f"In {bound.precision} this formula could give any number, in every element. Try shorter rows."
        attempt.remark(Weakness.BOUNDLESS, text, callers_place())


def remark_on_lost_data(kinds: Sequence[str]) -> None:
    text = f"where= leaves no row with {', '.join(kinds)} data. If that is meant, give it the parameter `data`."
    attempt.remark(Weakness.LOST_DATA, text, callers_place())


def remark_if_stale(output: object) -> None:
    if not (history := history_of(output)):
        return
    if history.is_stale:
        text = "This output was looked at before, and the last launch changed nothing in it. Give each its own."
        attempt.remark(Weakness.UNCHANGED_OUTPUT, text, callers_place())
    history.was_validated = True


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
