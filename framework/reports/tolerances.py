"""The tolerance audit: for each `validate` of each test, the worst error beside what was allowed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..records import Result, ToleranceUse
from .screen import Screen

_TOO_LOOSE, _NEARLY_USED_UP = 1 / 100, 0.9


@dataclass
class _Audit:
    worst: ToleranceUse
    cases: int = 0
    blind_cases: int = 0
    first_blind_id: int = 0
    tolerances: set[str] = field(default_factory=set)

    def flags(self) -> list[str]:
        usage, is_exact, flags = self.worst.usage, self.worst.exact, []
        if usage > (0 if is_exact else 1):
            flags.append("EXCEEDED")
        elif self.worst.derived:
            pass  # a worst-case bound is rarely approached, and nobody chose it
        elif not is_exact and usage < _TOO_LOOSE:
            flags.append(f"LOOSE: {f'{1 / usage:,.0f} times looser than needed' if usage else 'all were exact'}")
        elif usage > _NEARLY_USED_UP:
            flags.append("TIGHT: nearly used up")
        if self.blind_cases:
            flags.append(
                f"BLIND: an all-zero output would pass {self.blind_cases} case(s), first id {self.first_blind_id}"
            )
        return flags


def print_tolerances(screen: Screen, results: Iterable[Result]) -> None:
    audits: dict[tuple[str, str], _Audit] = {}
    for result in results:
        for use in result.tolerances:
            audit = audits.setdefault((result.test, use.where or use.tolerance), _Audit(use))
            audit.cases += 1
            audit.worst = max(audit.worst, use, key=lambda use: (use.usage, not use.exact))
            audit.tolerances.add(use.tolerance)
            if use.zeros_pass:
                audit.first_blind_id = audit.first_blind_id if audit.blind_cases else result.id
                audit.blind_cases += 1
    screen.line("\nTolerances" if audits else "\nNo case compared tensors.", "bold")
    checks_in = Counter(test for test, _ in audits)
    for (test, _), audit in audits.items():
        worst, others = audit.worst, len(audit.tolerances) - 1
        tolerance = f"{worst.tolerance} and {others:,} other(s)" if others else worst.tolerance
        share = "" if worst.exact else f" ({100 * worst.usage:.3g}% of it)"
        place = f", at {worst.where}" if worst.where and checks_in[test] > 1 else ""
        screen.line(f"{test}: {tolerance} in {audit.cases} case(s), worst error {worst.error}{share}{place}")
        for flag in audit.flags():
            screen.line(flag, "yellow", indent=2)
