"""An excuse covers what it names. `expected_failure`, a baseline's entries and retries all go by these rules."""

from .enums import FailureKind, Weakness
from .records import Remark, Result

_NEVER_EXCUSED = {FailureKind.CHECKED_NOTHING, FailureKind.MACHINE}
_ASIDES = {FailureKind.MORE, FailureKind.DUMP}
# Whoever expects a wrong answer has hardly meant these too.
TO_BE_NAMED = {
    FailureKind.OUT_OF_BOUNDS: "a stray write",
    FailureKind.STRAY_ACCESS: "a stray read",
    FailureKind.INPUT_CHANGED: "a changed input",
    FailureKind.SANITIZER: "a fault that the sanitizer found",
    FailureKind.BUILD: "a kernel that does not build",
    FailureKind.USAGE: "a wrong call",
}
NAMEABLE_KINDS = [kind for kind in FailureKind if kind not in _NEVER_EXCUSED | _ASIDES]


def kinds_of(result: Result) -> set[str]:
    return {failure.kind for failure in result.failures} - _ASIDES


def can_be_excused(result: Result) -> bool:
    return not kinds_of(result) & _NEVER_EXCUSED


def remark_if_broad(result: Result, excuse: str) -> list[Remark]:
    """For an excuse that names no kind of failure."""
    kinds = kinds_of(result)
    if not (hidden := [words for kind, words in TO_BE_NAMED.items() if kind in kinds]):
        return []
    text = (
        f"{excuse} also hides {' and '.join(hidden)}. "
        f"If that is known, name it in a baseline, with :{','.join(sorted(kinds))} after the entry's first word."
    )
    return [Remark(Weakness.BROAD_EXCUSE, text)]
