"""`--sanitize` or `--stress` may do nothing for a case. That is weak only if it does nothing for its whole test."""

from ..enums import NOT_RUN, Outcome, Weakness
from ..records import Remark, Result


class IdleOptions:
    def __init__(self) -> None:
        self._refuted: set[tuple[str, str]] = set()  # a test, and a kind of remark

    def note(self, result: Result, is_sanitizing: bool) -> None:
        if result.conditions:
            self._refuted.add((result.test, Weakness.NOT_STRESSED))
        if is_sanitizing and _was_sanitized(result):
            self._refuted.add((result.test, Weakness.NOT_SANITIZED))

    def standing(self, result: Result) -> list[Remark]:
        """Its remarks, once all results are noted."""
        return [remark for remark in result.weak if (result.test, remark.kind) not in self._refuted]


def _was_sanitized(result: Result) -> bool:
    has_ended = result.status not in NOT_RUN and result.status not in (Outcome.CRASHED, Outcome.TIMEOUT)
    return has_ended and all(remark.kind != Weakness.NOT_SANITIZED for remark in result.weak)
