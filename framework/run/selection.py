"""Which cases a command takes."""

import difflib
import itertools
import re
import sys
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from ..declare.catalog import Catalog
from ..declare.pairwise import MAX_ROWS, pairwise_among, pairwise_rows
from ..declare.suite import Test
from ..enums import DatasetMode
from ..errors import UsageError

MAX_CASES = 10_000_000

T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    mode: str = "precommit"
    filter: str | None = None
    filter_id: str | None = None
    exclude: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    pairwise: bool = False
    shard: str | None = None
    last_failed: bool = False  # `cases` are then an earlier run's, and some may be gone

    def __post_init__(self) -> None:
        # Found now, so that a slip in a flag does not wait for the suites to load.
        _compiled("--filter", self.filter or "")
        for pattern in self.exclude:
            _compiled("--exclude", pattern)
        parse_ids(self.filter_id)
        parse_shard(self.shard)

    def recorded(self) -> dict[str, Any]:
        """Those options that decide which cases are taken."""
        return {key: value for key, value in asdict(self).items() if key != "last_failed"}

    def ids(self, catalog: Catalog) -> Sequence[int]:
        """The selected ids of all shards, ascending."""
        candidates = self._candidates(catalog)
        if (count := sum(map(len, candidates))) > MAX_CASES:
            raise UsageError(
                f"A run looks at no more than {MAX_CASES:,} cases, and this one has {count:,}. "
                "Narrow it with a path, --mode, --filter-id or --case."
            )
        return array("q", self._matching(catalog, candidates))

    def stream(self, catalog: Catalog) -> Iterator[int]:
        """This shard's ids one at a time, with no limit."""
        index, count = parse_shard(self.shard)
        return itertools.islice(self._matching(catalog, self._candidates(catalog)), index - 1, None, count)

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This shard's. They are dealt out in turn, since neighbours take about equally long."""
        index, count = parse_shard(self.shard)
        return items[index - 1 :: count]

    def _candidates(self, catalog: Catalog) -> list[Sequence[int]]:
        """All that can be decided without naming a case."""
        wanted = parse_ids(self.filter_id)
        if self.cases:
            names = [name for name in self.cases if not self.last_failed or catalog.find(name) is not None]
            named = sorted({_id_of(name, catalog) for name in names})
            return [[case_id for case_id in named if any(case_id in span for span in wanted)]]
        mode = DatasetMode[self.mode.upper()]
        candidates: list[Sequence[int]] = []
        for test, ids in catalog.tests():
            if mode.selects(test.mode):
                candidates += _within(self._pairwise_ids(catalog, test, ids) if self.pairwise else ids, wanted)
        return candidates

    def _pairwise_ids(self, catalog: Catalog, test: Test, ids: range) -> Sequence[int]:
        """They hold every pair that the rows left by the filters hold."""
        if len(rows := pairwise_rows(test.dataset)) == len(ids):
            return ids
        wanted, of_whole_table = parse_ids(self.filter_id), [ids[row] for row in rows]
        left = list(self._matching(catalog, _within(of_whole_table, wanted)))
        if len(left) == len(of_whole_table):
            return left
        candidates = _within(ids, wanted)
        if (count := sum(map(len, candidates))) > MAX_ROWS:
            if not left:
                return []  # the filters are about other tests
            raise UsageError(
                f"--pairwise with a filter reads at most {MAX_ROWS:,} rows of a table, and {test.name} has {count:,}. "
                "Narrow the table in the suite instead."
            )
        selected = [case_id - ids.start for case_id in self._matching(catalog, candidates)]
        return [ids[row] for row in pairwise_among(test.dataset, selected)]

    def _matching(self, catalog: Catalog, candidates: list[Sequence[int]]) -> Iterator[int]:
        include, exclude = re.compile(self.filter or ""), [re.compile(pattern) for pattern in self.exclude]
        for ids in candidates:
            if not (self.filter or exclude):
                yield from ids
                continue
            for case_id in ids:
                name = catalog.case(case_id).name
                if include.search(name) and not any(pattern.search(name) for pattern in exclude):
                    yield case_id


def _within(ids: Sequence[int], spans: Sequence[range]) -> list[Sequence[int]]:
    return [ids[bisect_left(ids, span.start) : bisect_left(ids, span.stop)] for span in spans]


def parse_ids(text: str | None) -> list[range]:
    """`3,7`, `3-7`, `3,...,7`, `...,7` or `3,...`, as ascending ranges that do not overlap."""
    if text is None:
        return [range(sys.maxsize)]
    spans: list[range] = []
    for token in re.sub(r"(^|,)\s*\.\.\.\s*(,|$)", "…", text).split(","):
        numbers = re.fullmatch(r"\s*(?:(\d{1,19})(?:\s*-\s*(\d{1,19}))?|(\d{0,19})(?:\s*…\s*(\d{0,19}))+)\s*", token)
        if not numbers:
            raise UsageError(f"--filter-id: cannot read {text!r}. Write ids and ranges, as in 3,7 or 3-7 or 3,...,7.")
        first = int(numbers[1] or numbers[3] or 0)
        last = int(numbers[2] or numbers[1] or numbers[4] or sys.maxsize)
        if last < first:
            raise UsageError(f"--filter-id: the range from {first} to {last} is empty. Put the smaller id first.")
        spans.append(range(first, last + 1))
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged


def parse_shard(text: str | None) -> tuple[int, int]:
    numbers = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", "1/1" if text is None else text)
    if not (numbers and 1 <= int(numbers[1]) <= int(numbers[2])):
        raise UsageError(f"--shard: cannot use {text!r}. Write I/N with I from 1 to N, as in 2/4.")
    return int(numbers[1]), int(numbers[2])


def _compiled(option: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UsageError(
            f"{option}: {pattern!r} is not a regular expression: {error}. "
            "Escape special characters with a backslash, or give an exact name to --case."
        ) from None


def _id_of(name: str, catalog: Catalog) -> int:
    if (case_id := catalog.find(name)) is not None:
        return case_id
    first_cases = {test.name: ids[0] for test, ids in catalog.tests()}
    similar = difflib.get_close_matches(name.partition("@")[0], first_cases, n=1)
    example = f" A similar one is {catalog.case(first_cases[similar[0]]).name!r}." if similar else ""
    raise UsageError(f"--case: no case is named {name!r}.{example} `kerncheck list --mode=all` prints the names.")
