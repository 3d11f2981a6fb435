"""For the summary: how many cases ran under each condition, and where one could not apply."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from ..conditions import Condition
from ..records import Result

_SHOWN_OBSTACLES = 12

# What a case has to do, for a condition to change anything. The rest are on data.
_NEEDS = {
    Condition.UNALIGNED: "calls a C kernel or a PyTorch Function",
    Condition.FENCED: "gives a kernel a buffer",
    Condition.DIRTY: "gives a kernel floats or local memory",
    Condition.STRIDED: "calls a PyTorch Function",
    Condition.IN_PLACE: "gives a kernel an output and an input of one shape and type",
    Condition.AGAIN: "launches a Kernel or a Function",
}
_NEED_OF_DATA = "draws suitable data from uniform"


class ConditionCounts:
    def __init__(self, asked_for: Iterable[str]) -> None:
        self._cases = Counter(dict.fromkeys(asked_for, 0))
        self._obstacles: Counter[tuple[str, str]] = Counter()

    def add(self, result: Result) -> None:
        self._cases.update(result.conditions)
        self._obstacles.update(result.obstacles.items())

    def lines(self) -> list[str]:
        counts = [f"{condition} {self._cases[condition]:,}" for condition in Condition if self._cases[condition]]
        lines = [f"Cases under each condition: {', '.join(counts)}."] if counts else []
        unused = self._why_unused()
        names_by_reason: defaultdict[str, list[str]] = defaultdict(list)
        for name, reason in unused.items():
            names_by_reason[reason].append(f"`{name}`")
        if parts := [f"{', '.join(names)} ({reason})" for reason, names in names_by_reason.items()]:
            lines.append(f"No case ran under {'; '.join(parts)}.")
        alike: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for (name, reason), count in self._obstacles.most_common():
            if name not in unused:
                alike[count, reason].append(f"`{name}`")
        for (count, reason), names in itertools.islice(alike.items(), _SHOWN_OBSTACLES):
            lines.append(f"{', '.join(names)} could not apply to {count:,} case(s): {reason.rstrip('.')}.")
        if (more := len(alike) - _SHOWN_OBSTACLES) > 0:
            lines.append(f"... and {more:,} more such reasons, in the results file.")
        return lines

    def _why_unused(self) -> dict[str, str]:
        """Those that were asked for in vain. One that has met several obstacles gets a line for each instead."""
        unused: dict[str, str] = {}
        for condition in Condition:
            if condition in self._cases and not self._cases[condition]:
                reasons = [reason.rstrip(".") for name, reason in self._obstacles if name == condition]
                if not reasons:
                    unused[condition] = f"it needs a passing case that {_NEEDS.get(condition, _NEED_OF_DATA)}"
                elif len(reasons) == 1:
                    unused[condition] = reasons[0]
        return unused
