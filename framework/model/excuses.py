"""An excuse covers what it names. `expected_failure`, a baseline's entries and retries all go by these rules."""

from collections.abc import Mapping

from .conditions import Condition, conditions_named
from .enums import ALLOWABLE, EMPTY_CHECKS, FailureKind
from .errors import UsageError
from .records import Failure, Result

_NEVER_EXCUSED = {FailureKind.CHECKED_NOTHING, FailureKind.MACHINE}
_ASIDES = {FailureKind.BROAD_EXCUSE, FailureKind.MORE, FailureKind.DUMP}
# Whoever expects a wrong answer has hardly meant these too.
_TO_BE_NAMED = {
    FailureKind.OUT_OF_BOUNDS: "a stray write",
    FailureKind.STRAY_ACCESS: "a stray read",
    FailureKind.INPUT_CHANGED: "a changed input",
    FailureKind.SANITIZER: "a fault that the sanitizer found",
    FailureKind.BUILD: "a kernel that does not build",
    FailureKind.USAGE: "a wrong call",
    **dict.fromkeys(EMPTY_CHECKS, "a check that compares nothing"),
}
NAMEABLE_KINDS = [kind for kind in FailureKind if kind not in _NEVER_EXCUSED | _ASIDES]


def kinds_of(result: Result) -> set[str]:
    return {failure.kind for failure in result.failures} - _ASIDES


def can_be_excused(result: Result) -> bool:
    return not kinds_of(result) & _NEVER_EXCUSED


def objection_to(excuse: str, result: Result) -> Failure | None:
    """Why an excuse that names no kind of failure does not cover this result. None if it does."""
    kinds = kinds_of(result)
    hidden = dict.fromkeys(words for kind, words in _TO_BE_NAMED.items() if kind in kinds)
    if not hidden or FailureKind.BROAD_EXCUSE in result.allowed:
        return None
    text = (
        f"{excuse} is for wrong values, and does not cover {' or '.join(hidden)}. If that is known, name it in a "
        f"baseline, with :{','.join(sorted(kinds))} after the entry's first word, or give the test "
        'allow={"broad_excuse": "the reason"}.'
    )
    return Failure(FailureKind.BROAD_EXCUSE, text)


def try_broad_excuse(excuse: str, result: Result) -> bool:
    """Whether it covers the result, which otherwise gets the reason among its failures."""
    if not can_be_excused(result):
        return False
    if objection := objection_to(excuse, result):
        result.failures = [*(each for each in result.failures if each.kind != objection.kind), objection]
    return objection is None


# What a test says that it means. Each of these raises UsageError.


def checked_exemptions(not_under: object) -> dict[Condition, str]:
    reasons = _checked_reasons("not_under", "condition", '{"fenced": "it reads whole vectors"}', not_under)
    conditions_named(reasons, "not_under")
    return {Condition(name): reason for name, reason in reasons.items()}


def checked_allowances(allow: object) -> dict[str, str]:
    reasons = _checked_reasons("allow", "kind", '{"nan_reference": "the root of -1 is NaN"}', allow)
    for name in reasons:
        if name not in ALLOWABLE:
            raise UsageError(f"allow: {name!r} cannot be allowed. Choose from {', '.join(ALLOWABLE)}.")
    return reasons


def _checked_reasons(option: str, noun: str, example: str, reasons: object) -> dict[str, str]:
    if not (isinstance(reasons, Mapping) and all(isinstance(why, str) and why.strip() for why in reasons.values())):
        raise UsageError(f"{option} takes a reason for each {noun}, as in {option}={example}; got {reasons!r}.")
    return dict(reasons)
