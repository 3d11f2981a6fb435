"""An excuse covers what it names. `expected_failure`, a baseline's entries and retries all go by these rules."""

from .enums import EMPTY_CHECKS, FailureKind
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
