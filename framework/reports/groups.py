"""Group each test's failures by what separates them from its passes."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..enums import FAILING, Outcome
from ..records import Result
from .column_conditions import Flags, conditions
from .separation import Separator

_PASSED = -1


@dataclass(frozen=True)
class Group:
    test: str
    summary: str
    positions: list[int]  # of its failures, in the results that were grouped
    terms: tuple[str, ...] = ()


def group_failures(results: Iterable[Result], failing_tests: Collection[str]) -> Iterator[Group]:
    if not failing_tests:
        return
    for test, numbered in itertools.groupby(enumerate(results), lambda pair: pair[1].test):
        if test in failing_tests:
            yield from _Table(numbered).groups(test)


class _Table:
    """The rows of one test that passed or failed. Any other outcome shows nothing about the cause."""

    def __init__(self, numbered: Iterable[tuple[int, Result]]) -> None:
        self._labels: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._codes: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        self._conditions: dict[str, int] = {}  # those that a case fails under, in words, or "" if it fails plainly
        causes, positions = array("h"), array("q")
        for position, result in numbered:
            if (is_failure := result.status in FAILING) or result.status is Outcome.SUCCESS:
                if is_failure:
                    condition = " and ".join(f"`{name}`" for name in result.failing_conditions)
                    causes.append(self._conditions.setdefault(condition, len(self._conditions)))
                else:
                    causes.append(_PASSED)
                positions.append(position)
                for column, label in result.row.items():
                    labels = self._labels[column]
                    self._codes[column].append(labels.setdefault(label, len(labels)))
        self._causes, self._positions = np.array(causes), np.array(positions)

    def groups(self, test: str) -> Iterator[Group]:
        """The failures under each condition are set against the passes by themselves."""
        for condition, cause in sorted(self._conditions.items()):
            rows = np.isin(self._causes, (cause, _PASSED))
            for group in self._groups_among(test, rows):
                yield replace(group, summary=f"under {condition}, {group.summary}") if condition else group

    def _groups_among(self, test: str, rows: Flags) -> Iterator[Group]:
        failed = self._causes[rows] != _PASSED
        total, positions = len(failed), self._positions[rows][failed]
        if failed.all():
            yield Group(test, f"all {total:,} failed" if total > 1 else "1 of 1 failed", positions.tolist())
            return
        separator = Separator(self._statements(rows, failed), failed)
        left = np.ones(len(positions), bool)
        for rule in separator.rules():
            members = positions[rule.covered & left].tolist()
            count = f"{len(members):,}{'' if left.all() else ' more'} of {total:,} failed"
            yield Group(test, f"{count}: all with {' and '.join(rule.terms)}", members, rule.terms)
            left &= ~rule.covered
        if left.any():
            summary = f"{left.sum():,}{'' if left.all() else ' more'} of {total:,} failed"
            if left.sum() > 1:
                summary += ": nothing simple in the columns separates them from the passes"
            if shared := separator.shared(left):
                summary += f". All have {shared[0]}, but so have {shared[1]:,} passes"
            yield Group(test, summary, positions[left].tolist())

    def _statements(self, rows: Flags, failed: Flags) -> Iterator[tuple[int, str, Flags]]:
        for column, labels in self._labels.items():
            used, codes = np.unique(np.array(self._codes[column])[rows], return_inverse=True)
            names = list(labels)
            yield from conditions(column, [names[code] for code in used], codes.astype(np.intc), failed)
