"""Find the smallest case that fails as a given one does."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from ..declare.catalog import Case, Catalog
from ..declare.overrides import integers_in, overridden
from ..enums import BROKEN, NOT_RUN, Outcome
from ..records import Result
from ..run.ordering import InOrder
from ..run.pool import Pool
from ..settings import Settings

_MOST_ROWS = 50_000  # of one table are weighed
_TRIED_ONE_BY_ONE = 64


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
        best = failure
        if not settings.overrides:
            sample = {*table[: _MOST_ROWS // 2], *table[:: 2 * len(table) // _MOST_ROWS + 1], failure.id}
            order = self._by_size(sorted(sample))
            best = self._first(order[: order.index(failure.id)], settings, is_alike) or failure
        case, overrides = self._catalog.case(best.id), settings.overrides
        while True:
            for candidate in self._smaller(case, overrides, best.id - table.start):
                if result := self._first([case.id], replace(settings, overrides=candidate), is_alike):
                    best, overrides = result, candidate
                    break
            else:
                return Shrunk(best, replace(self._settings, overrides=overrides), not self.is_out_of_time)

    def _smaller(self, case: Case, overrides: tuple[str, ...], row: int) -> Iterator[tuple[str, ...]]:
        """Overrides that lower one number, as far as the table's filters admit. The largest number goes first."""
        dataset = case.test.dataset
        if any(column.lower().startswith("expected") for column in dataset.columns):
            return  # the answer in the row would no longer be the right one
        numbers = dict(zip(dataset.columns, map(integers_in, overridden(case, overrides).values), strict=True))
        places = [(column, axis) for column, extents in numbers.items() for axis in range(len(extents))]
        for column, axis in sorted(places, key=lambda place: -abs(numbers[place[0]][place[1]])):
            extents, others = list(numbers[column]), [text for text in overrides if not text.startswith(f"{column}=")]
            for number in _below(numbers[column][axis]):
                extents[axis] = number
                if self.is_out_of_time:
                    return
                candidate = (*others, f"{column}={','.join(map(str, extents))}")
                if dataset._admits(row, overridden(case, candidate).values):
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


def _below(number: int) -> list[int]:
    """Small values one by one, since a failure need not be monotonic, and then a bisection."""
    size = abs(number)
    sizes = {*range(1, min(size, _TRIED_ONE_BY_ONE + 2)), *(size - (size >> k) for k in range(1, size.bit_length()))}
    return [smaller if number > 0 else -smaller for smaller in sorted(sizes)]


def _way_of(result: Result) -> tuple[object, ...]:
    if not result.failures:
        return (result.status,)
    first = result.failures[0]
    cause = first.text.partition("\n")[0] if first.kind in ("exception", "death", "sanitizer") else ""
    return result.status, first.kind, first.where, cause
