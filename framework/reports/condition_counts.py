"""For the summary: how many cases ran under each condition, and where one could not apply."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from ..conditions import Condition
from ..records import Result

_SHOWN_OBSTACLES = 12


class ConditionCounts:
    def __init__(self, asked_for: Iterable[str]) -> None:
        self._cases = Counter(dict.fromkeys(asked_for, 0))
        self._obstacles: Counter[tuple[str, str]] = Counter()

    def add(self, result: Result) -> None:
        self._cases.update(result.conditions)
        self._obstacles.update(result.obstacles.items())

    def lines(self) -> list[str]:
        counts = [f"{condition} {self._cases[condition]:,}" for condition in Condition if condition in self._cases]
        lines = [f"Cases under each condition: {', '.join(counts)}."] if counts else []
        alike: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for (name, reason), count in self._obstacles.most_common():
            alike[count, reason].append(f"`{name}`")
        for (count, reason), names in itertools.islice(alike.items(), _SHOWN_OBSTACLES):
            lines.append(f"{', '.join(names)} could not apply to {count:,} case(s): {reason.rstrip('.')}.")
        if (more := len(alike) - _SHOWN_OBSTACLES) > 0:
            lines.append(f"... and {more:,} more such reasons, in the results file.")
        return lines
