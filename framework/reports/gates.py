"""Weak checks and skips fail no case. `--strict` and `--max-skipped` let them fail the run."""

from collections import Counter
from collections.abc import Iterable

from ..records import Remark

_SHOWN_WEAKNESSES = 30


class WeakChecks:
    def __init__(self) -> None:
        self.cases = 0
        self._counts: Counter[tuple[str, str]] = Counter()  # by test and kind
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, name: str, remarks: Iterable[Remark]) -> None:
        self.cases += 1
        test, _, row = name.partition("@")
        for remark in remarks:
            self._counts[test, remark.kind] += 1
            self._examples.setdefault((test, remark.kind), f", such as {row}: {remark}" if row else f": {remark}")

    def lines(self) -> list[str]:
        lines = [f"WEAK {key[0]}: {count:,} case(s){self._examples[key]}" for key, count in self._counts.items()]
        if (more := len(lines) - _SHOWN_WEAKNESSES) > 0:
            lines[_SHOWN_WEAKNESSES:] = [f"... and {more:,} more weak checks, in the results file."]
        return lines


def unmet_gates(weak: WeakChecks, strict: bool, skipped: int, max_skipped: int | None) -> list[str]:
    unmet = []
    if strict and weak.cases:
        unmet.append(f"--strict: {weak.cases:,} case(s) have a weak check.")
    if max_skipped is not None and skipped > max_skipped:
        unmet.append(f"--max-skipped: {skipped:,} case(s) were skipped, and {max_skipped:,} may be.")
    return unmet
