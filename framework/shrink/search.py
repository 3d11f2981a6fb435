"""Find the smallest case that fails as a given one does."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from ..declare.catalog import Case, Catalog
from ..declare.overrides import integers_in, overridden
from ..enums import BROKEN, NOT_RUN, FailureKind, Outcome
from ..records import Result
from ..run.ordering import InOrder
from ..run.pool import Pool
from ..settings import Settings
from .lowering import Lowering, numbers_of

_MOST_ROWS = 50_000  # of one table are weighed
_TOLD_APART_BY_TEXT = (FailureKind.EXCEPTION, FailureKind.DEATH, FailureKind.SANITIZER)


@dataclass(frozen=True)
class Shrunk:
    result: Result
    settings: Settings  # with the overrides that give it
    is_complete: bool


class Shrinker:
    def __init__(self, pool: Pool, catalog: Catalog, settings: Settings, seconds: float) -> None:
        self._pool, self._catalog, self._settings = pool, catalog, settings
        self.has_run_a_case = False
        self._deadline = time.monotonic() + seconds

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def shrink_each_test(self, ids: Sequence[int]) -> Iterator[Shrunk]:
        tables = {test.name: table for test, table in self._catalog.tests()}
        for test, chosen in itertools.groupby(ids, lambda case_id: self._catalog.test_of(case_id).name):
            if self.is_out_of_time:
                return
            selected = list(chosen)
            order = self._by_size(selected) if len(selected) <= _MOST_ROWS else selected
            if failure := self._first(order, self._settings, self._is_failure):
                yield self._shrink(failure, tables[test])

    def _is_failure(self, result: Result) -> bool:
        self.has_run_a_case |= result.status not in NOT_RUN
        return result.status in BROKEN

    def _shrink(self, failure: Result, table: range) -> Shrunk:
        def is_alike(result: Result) -> bool:
            return _way_of(result) == _way_of(failure)

        # A smaller case that hangs where this one did not is of no use, so it need not be waited for.
        patience = math.inf if failure.status is Outcome.TIMEOUT else 10 + 10 * failure.seconds
        settings = replace(self._settings, timeout_cap=patience)
        if conditions := failure.failing_conditions:  # one at a time, and the others need not be waited for
            settings = replace(settings, stress=False, under=(conditions[0],))
        best = failure
        sample = sorted({*table[: _MOST_ROWS // 2], *table[:: 2 * len(table) // _MOST_ROWS + 1], failure.id})
        lowering = Lowering([numbers_of(self._catalog.case(case_id)) for case_id in sample])
        if not settings.overrides:
            order = self._by_size(sample)
            best = self._first(order[: order.index(failure.id)], settings, is_alike) or failure
        case, overrides = self._catalog.case(best.id), settings.overrides
        while True:
            for candidate in self._smaller(case, overrides, best.id - table.start, lowering):
                if result := self._first([case.id], replace(settings, overrides=candidate), is_alike):
                    best, overrides = result, candidate
                    break
            else:
                return Shrunk(best, replace(self._settings, overrides=overrides), not self.is_out_of_time)

    def _smaller(
        self, case: Case, overrides: tuple[str, ...], row: int, lowering: Lowering
    ) -> Iterator[tuple[str, ...]]:
        """Overrides that lower a number, as far as the table's filters admit."""
        dataset = case.test.dataset
        if any(column.lower().startswith("expected") for column in dataset.columns):
            return  # the answer in the row would no longer be the right one
        declared = numbers_of(case)
        for numbers in lowering.below(numbers_of(overridden(case, overrides))):
            if self.is_out_of_time:
                return
            changed = dict.fromkeys(
                column for (column, axis), number in numbers.items() if declared.get((column, axis)) != number
            )
            candidate = tuple(
                f"{column}={','.join(str(number) for (own, _), number in numbers.items() if own == column)}"
                for column in changed
            )
            if dataset.admits(row, overridden(case, candidate).values):
                yield candidate

    def _by_size(self, ids: Sequence[int]) -> list[int]:
        def size(case_id: int) -> int:
            values = self._catalog.case(case_id).values
            return math.prod(abs(number) or 1 for value in values for number in integers_in(value))

        return sorted(ids, key=size)

    def _first(self, ids: Sequence[int], settings: Settings, is_wanted: Callable[[Result], bool]) -> Result | None:
        in_order = InOrder(ids)
        with closing(self._pool.run(ids, settings, self._deadline)) as results:
            ordered = itertools.chain.from_iterable(map(in_order.admit, results))
            return next(filter(is_wanted, ordered), None) or next(filter(is_wanted, in_order.held_back()), None)


def _way_of(result: Result) -> tuple[object, ...]:
    if not result.failures:
        return (result.status,)
    first = result.failures[0]
    cause = first.text.partition("\n")[0] if first.kind in _TOLD_APART_BY_TEXT else ""
    return result.status, first.kind, first.where, first.condition, cause
