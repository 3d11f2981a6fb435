"""Group each test's failures by what separates them from its passes."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..enums import FAILING, Outcome
from ..records import Result
from .column_conditions import conditions
from .separation import Separator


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
        failed, positions = bytearray(), array("q")
        for position, result in numbered:
            if (is_failure := result.status in FAILING) or result.status is Outcome.SUCCESS:
                failed.append(is_failure)
                if is_failure:
                    positions.append(position)
                for column, label in result.row.items():
                    labels = self._labels[column]
                    self._codes[column].append(labels.setdefault(label, len(labels)))
        self._failed, self._positions = np.frombuffer(failed, bool), np.array(positions)

    def groups(self, test: str) -> Iterator[Group]:
        total = len(self._failed)
        if self._failed.all():
            yield Group(test, f"all {total:,} failed" if total > 1 else "1 of 1 failed", self._positions.tolist())
            return
        separator = Separator(
            (
                condition
                for column, labels in self._labels.items()
                for condition in conditions(column, list(labels), np.array(self._codes[column], np.intc), self._failed)
            ),
            self._failed,
        )
        left = np.ones(len(self._positions), bool)
        for rule in separator.rules():
            members = self._positions[rule.covered & left].tolist()
            count = f"{len(members):,}{'' if left.all() else ' more'} of {total:,} failed"
            yield Group(test, f"{count}: all with {' and '.join(rule.terms)}", members, rule.terms)
            left &= ~rule.covered
        if left.any():
            summary = f"{left.sum():,}{'' if left.all() else ' more'} of {total:,} failed"
            if left.sum() > 1:
                summary += ": nothing simple in the columns separates them from the passes"
            if shared := separator.shared(left):
                summary += f". All have {shared[0]}, but so have {shared[1]:,} passes"
            yield Group(test, summary, self._positions[left].tolist())
