"""`validate`: compare what an operator computed with its reference."""

import numbers
import sys
from typing import Any, NamedTuple

import numpy as np

from kerncheck.core import PaddingSize, ValidRegion

from ..case import attempt
from ..host.process import standard_floating_point
from ..model.enums import FailureKind
from ..model.errors import UsageError
from ..model.records import Failure, ToleranceUse
from .call_site import CallSite, callers_place, shown
from .comparison import Comparison, at_flat_indices, compare
from .elements import Array, is_float, is_number
from .emptiness import (
    check_freshness,
    check_nans,
    fail_boundless,
    fail_reference_from_target,
    fail_self_comparison,
    is_empty_output,
    is_same_memory,
)
from .explanation import explained_mismatch
from .harsh_data import note_miss, widened_for
from .inputs import Inputs, inputs_among_variables
from .mismatch import Mismatch
from .operands import as_array, as_arrays, fingerprint_of, poison_under, to_numpy
from .outputs import history_of, note_seen, note_suspects, with_doubts_settled
from .tolerance import Tolerance, alternatives, fitted, of_elements
from .tracking import Derivation, Tracked, is_derived, lessons_of
from .tracking.bound import GLANCE, DerivedBound


class _Rules(NamedTuple):
    """What `validate` was told besides its two operands."""

    tolerance: Tolerance | None
    fraction: float
    region: ValidRegion | None
    mask: Any


def validate(
    target: Any,
    reference: Any,
    tolerance: Tolerance | None = None,
    *,
    tolerance_number: float = 0,
    valid_region: ValidRegion | None = None,
    mask: Any = None,
) -> bool:
    """Fail softly unless `target` matches `reference`; with no tolerance, exactly.

    A `tracked` reference brings its own bound, and an element passes if it meets that or `tolerance`. With a
    `tolerance`, a plain reference may be of a wider float type, and is then rounded to the target's.
    `tolerance_number` is the fraction of the elements that may mismatch. Only the elements inside `valid_region`,
    and where `mask` is true, are compared. Both follow the reference's order.
    """
    if not isinstance(tolerance, Tolerance | None):
        raise UsageError(f"Say which kind of tolerance, as in AbsoluteTolerance(1e-5); got {tolerance!r}.")
    if not (isinstance(tolerance_number, numbers.Real) and 0 <= tolerance_number < 1):
        raise UsageError(f"tolerance_number is a fraction in [0, 1), such as 0.01 for 1%; got {tolerance_number!r}.")
    if not isinstance(valid_region, ValidRegion | None):
        raise UsageError(f"valid_region should be a ValidRegion; got {valid_region!r}.")
    return _recorded("", target, reference, _Rules(tolerance, tolerance_number, valid_region, mask))


def validate_named(name: str, target: Any, reference: Any, tolerance: Tolerance | None) -> bool:
    """`validate`, for one of several results. A failure starts with its name, if it has one."""
    return _recorded(f"{name}: " if name else "", target, reference, _Rules(tolerance, 0, None, None))


def fail_with(kind: FailureKind, text: str) -> None:
    """For a caller with a rule of its own, such as one on the target's type."""
    attempt.record(Failure(kind, text, callers_place()))


def _recorded(heading: str, target: Any, reference: Any, rules: _Rules) -> bool:
    with standard_floating_point():  # or a processor that flushes subnormals would find 1e-40 equal to 0
        failures = _judge(target, reference, rules)
    for failure in failures:
        failure.text, failure.where = heading + failure.text, callers_place()
        attempt.record(failure)
    return not failures


def _judge(target: Any, reference: Any, rules: _Rules) -> list[Failure]:
    if isinstance(target, PaddingSize | ValidRegion) and type(target) is type(reference):
        attempt.count_check()
        text = f"The {type(target).__name__} differs: target {target}, reference {reference}."
        return [] if target == reference else [Failure(FailureKind.MISMATCH, text)]
    if not (isinstance(target, list | tuple) and isinstance(reference, list | tuple)):
        failure = _judge_tensor(target, reference, rules)
        return [failure] if failure else []
    if len(target) != len(reference):
        return [
            Failure(FailureKind.SHAPE, f"The target has {len(target)} items, and the reference has {len(reference)}.")
        ]
    failures = []
    for position, (one_target, one_reference) in enumerate(zip(target, reference, strict=True)):
        for failure in _judge(one_target, one_reference, rules):
            failure.text = f"Item {position}: {failure.text}"
            failures.append(failure)
    return failures


def _judge_tensor(given: Any, expected: Any, rules: _Rules) -> Failure | None:
    if isinstance(given, Tracked):
        raise UsageError("The target is tracked. Write validate(what the kernel computed, the tracked reference).")
    derivation = None
    if isinstance(expected, Tracked):
        if (dtype := as_array(given, "target").dtype).kind == "c":
            return _judge_complex(given, expected, rules)
        derivation = Derivation.of(expected, dtype, history_of(given), attempt.active().trail)
    target, reference = as_arrays(given, derivation.reference if derivation else expected)
    are_floats = is_float(target.dtype) and is_float(reference.dtype)
    if rules.tolerance and are_floats and reference.itemsize > target.itemsize:
        with np.errstate(all="ignore"):
            reference = reference.astype(target.dtype)
    note_seen(given)
    if failure := _judge_arrays(given, expected, target, reference, rules, derivation):
        _keep_for_dump(target, reference, given, expected)
    return failure


def _judge_complex(given: Any, expected: Any, rules: _Rules) -> Failure | None:
    """Part by part."""
    target = as_array(given, "target")
    for name, found, wanted in ("real", target.real, expected.real), ("imaginary", target.imag, expected.imag):
        if failure := _judge_tensor(found, wanted, rules):
            failure.text = f"The {name} part: {failure.text}"
            return failure
    return None


def _keep_for_dump(target: Array, reference: Array, *originals: object) -> None:
    """The first pair that differs. The caller's other arrays are its inputs, whatever code it has tested."""
    state = attempt.active()
    if state.settings.dump_dir and "target" not in state.trail.arrays:
        for name, value in CallSite.of_caller().variables().items():
            if not any(value is original for original in originals):
                state.trail.arrays.setdefault(f"input_{name}", value)
        state.trail.arrays |= {"target": np.array(target), "reference": np.array(reference)}


def _judge_arrays(
    given: Any, expected: Any, target: Array, reference: Array, rules: _Rules, derivation: Derivation | None
) -> Failure | None:
    if target.shape != reference.shape:
        return Failure(FailureKind.SHAPE, f"The shapes differ: target {target.shape}, reference {reference.shape}.")
    if target.dtype != reference.dtype:
        advice = _advice_on_types(target.dtype, reference.dtype)
        return Failure(
            FailureKind.TYPE, f"The types differ: target {target.dtype}, reference {reference.dtype}. {advice}"
        )
    shape, spans = reference.shape, _spans(rules.region, reference.shape)
    inside: Any = (*spans, ...)  # the ellipsis keeps a scalar an array
    mask = None if rules.mask is None else _checked_mask(rules.mask, shape)[inside]
    targets, references = with_doubts_settled(target[inside]), reference[inside]
    tolerance = fitted(rules.tolerance, reference)
    if derivation:
        tolerance = _derived_tolerance(derivation, target, reference, _selection(shape, inside, mask), tolerance, rules)
    if rules.region:
        tolerance = of_elements(tolerance, lambda array: array[inside])
    stress, written = attempt.active().stress, tolerance
    tolerance, mask = widened_for(stress, written, references, mask)
    history = history_of(given)
    if not target.size and is_empty_output(given):
        attempt.count_check()
    comparison = compare(targets, references, tolerance, mask)
    if comparison.compared:
        if derivation and derivation.is_made_from(given, target):
            fail_reference_from_target()
        elif is_same_memory(given, expected, target, reference):
            fail_self_comparison(given, expected, target)
        else:
            attempt.count_check()
        zeros_pass = _would_zeros_pass(comparison.compared, references, tolerance, rules.fraction, mask)
        if zeros_pass and derivation and not rules.tolerance:
            zeros_pass = derivation.would_zeros_pass()
            is_passing = comparison.wrong is None and not derivation.flaw
            if zeros_pass and is_passing and not rules.fraction and not derivation.is_about_zero():
                fail_boundless(derivation.precision)
        record_usage(comparison, targets, references, tolerance, rules.fraction, zeros_pass)
        check_freshness(given)
    if comparison.nans:
        check_nans(comparison.nans, comparison.compared, given, expected)
    if comparison.wrong is None:
        return _failure_on_average(derivation, target, tolerance) if derivation and not rules.fraction else None

    poison = poison_under(given, target)
    mismatch = Mismatch(
        targets,
        references,
        tolerance,
        mask,
        comparison.wrong,
        comparison.worst,
        origin=tuple(span.start for span in spans),
        poison=None if poison is None else poison[inside],
    )
    if mismatch.count / comparison.compared <= rules.fraction and not mismatch.never_written:
        return None
    if mismatch.never_written:
        note_suspects(targets, references)
    elif stress.trial:
        note_miss(stress, written, targets[comparison.wrong], references[comparison.wrong])
    lessons = _lessons(derivation) if derivation and not mismatch.never_written else []
    inputs = _inputs(derivation, given)
    return explained_mismatch(mismatch, comparison.compared, shape, rules.fraction, history, lessons, inputs)


def _inputs(derivation: Derivation | None, target: object) -> Inputs:
    """The arrays that the formula starts from. Its indices are not among its inputs, nor has a plain reference any."""
    if not attempt.active().is_next_failure_shown:
        return Inputs({})
    launched = attempt.active().trail.inputs
    if not derivation:
        return Inputs(inputs_among_variables(launched, target))
    starts = derivation.inputs()
    found = inputs_among_variables({*starts, *launched}, target).items()
    used = {name: array for name, array in found if not is_float(array.dtype) or fingerprint_of(array) in starts}
    return Inputs(used, derivation.has_products)


def _selection(shape: tuple[int, ...], inside: Any, mask: Array | None) -> Array:
    """Where elements are compared, in the whole reference."""
    selection = np.zeros(shape, bool)
    selection[inside] = True if mask is None else mask
    return selection


def _derived_tolerance(
    derivation: Derivation, target: Array, reference: Array, compared: Array, written: Tolerance | None, rules: _Rules
) -> Tolerance:
    """An element that meets the `written` tolerance counts as right, in the averages too."""
    if written:
        wrong = compare(target, reference, written).wrong
        target = reference if wrong is None else np.where(wrong, target, reference)
    may_be_boundless = FailureKind.BOUNDLESS in attempt.active().allowed  # as in a contract
    derivation.hold(target, compared)
    derivation.weigh(has_outliers=bool(rules.fraction), needs_bound=not may_be_boundless)
    return derivation.bound | written if written else derivation.bound


def _failure_on_average(derivation: Derivation, target: Array, tolerance: Tolerance | None) -> Failure | None:
    """For a target whose elements are all within their bounds."""
    if not derivation.flaw:
        return None
    heading = f"No element of {target.dtype}{list(target.shape)} is far out, but together they are wrong."
    text = "\n".join([heading, *_lessons(derivation), f"Tolerance: {tolerance}"])
    return Failure(FailureKind.MISMATCH, text, error=derivation.largest_error())


def _lessons(derivation: Derivation) -> list[str]:
    return lessons_of(derivation, with_advice=attempt.active().is_next_failure_shown)


def _advice_on_types(target: np.dtype[Any], reference: np.dtype[Any]) -> str:
    rounding = f"round the reference with .astype({target.name!r})."
    if is_float(target) and is_float(reference) and reference.itemsize > target.itemsize:
        return f"Compute the reference from tracked(...) inputs, which allows for the kernel's rounding, or {rounding}"
    return f"If that is meant, {rounding}"


def _spans(region: ValidRegion | None, shape: tuple[int, ...]) -> tuple[slice, ...]:
    if region is None:
        return tuple(slice(0, extent) for extent in shape)
    spans = region.to_array_slices(len(shape))
    extra_axes = len(spans) - len(shape)
    if any(span.stop > extent for span, extent in zip(spans, (1,) * extra_axes + shape, strict=True)):
        raise UsageError(
            f"valid_region {region} reaches outside the reference, of shape {shape}. "
            "A region lists the innermost dimension first, as a TensorShape does."
        )
    return spans[extra_axes:]


def _checked_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    array = mask.values if isinstance(mask, Tracked) else to_numpy(mask)
    if array.shape != shape:
        raise UsageError(f"The mask should have the reference's shape, {shape}; it has {array.shape}.")
    if array.dtype != bool and not (len(chosen := np.unique(array[array != 0])) <= 1 and np.isfinite(chosen).all()):
        raise UsageError(
            f"A mask is true where elements are compared, and false elsewhere; this one holds {shown(chosen)}. "
            "Pass a condition, such as mask=values > 0."
        )
    return array.astype(bool, copy=False)


# Note how much of its tolerance each comparison has used, for `kerncheck report --tolerances`.


def record_usage(
    comparison: Comparison,
    target: Array,
    reference: Array,
    tolerance: Tolerance | None,
    fraction: float,
    zeros_pass: bool,
) -> None:
    """A case keeps one record for each `validate` in its source, with the worst that this has met."""
    uses, where = attempt.active().tolerances, callers_place()
    usage, earlier = min(comparison.usage, sys.float_info.max), uses.get(where)
    zeros_pass |= bool(earlier and earlier.zeros_pass)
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
        if isinstance(tolerance, DerivedBound) and tolerance.plainly_refuses_zeros(reference.dtype):
            return False
        first, glanced = reference.flat[:GLANCE], at_flat_indices(tolerance, slice(GLANCE))
        with np.errstate(all="ignore"):
            if np.count_nonzero(glanced.usage(np.zeros_like(first), first) > 1 if glanced else first):
                return False
    zeros = np.broadcast_to(np.zeros((), reference.dtype), reference.shape)
    wrong = compare(zeros, reference, tolerance, mask).wrong
    return wrong is None or bool(np.count_nonzero(wrong) <= fraction * compared)
