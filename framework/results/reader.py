"""Read results files, as one list of records in the order of their cases.

A million records have to fit, so none is kept. One pass checks every line, and notes four numbers for each record: its
run, its id, its offset in the file and its severity. That index is sorted, and a record is read from its file again
each time that a report asks for it. A baseline is applied then, so stored results can be judged by another one.
"""

import functools
import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..case.provenance import Ledger
from ..host.files import explained
from ..model.decoding import DAMAGE
from ..model.enums import FAILING, NOT_RUN, Outcome, Weakness
from ..model.errors import UsageError
from ..model.records import Header, Result
from .baseline import Baseline
from .formats import migrated
from .lines import NoHeader, entries_in, opened, result_from
from .rounds import gaps_in, name_origins

_SHOWN_FILES = 10


class Results:
    """The records of one or more runs, by their ids, and those of one case by their runs.

    A case that stands twice with the same devices, seed and settings counts at its worst. `only` picks among the runs.
    `for_resume` leaves out what has to run again: skips and faults of the machine, whose causes may be gone, and
    what is no longer excused.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        baseline: Baseline | None = None,
        *,
        all_shards: bool = False,
        only: Callable[[Header], bool] = lambda header: True,
        for_resume: bool = False,
    ) -> None:
        self.headers: list[Header] = []
        self._baseline, self._only, self._for_resume = baseline, only, for_resume
        self._files: list[IO[bytes]] = []  # one for each header
        self._suites_of_test: dict[str, str] = {}
        self.damaged_lines = 0
        self._sanitized_tests: set[str] = set()
        self.sources = Ledger()
        self._sources_of_suites: defaultdict[str, Ledger] = defaultdict(Ledger)  # paths start at the suites' folder
        self._index = array("q")  # for each record: its header, id, offset and severity
        with ExitStack() as stack:
            empty = {}
            for path in paths:
                try:
                    with explained(f"Cannot read {path}"):
                        self._scan(path, stack.enter_context(opened(path)))
                except NoHeader as error:
                    empty[path] = error
            if not self.headers:
                raise empty[paths[0]]
            self._open_files = stack.pop_all()
        self.header = self.headers[0]
        name_origins(self.headers)
        self._runs, self._ids, self._offsets, severities = np.frombuffer(self._index, np.int64).reshape(-1, 4).T
        self._order = self._worst_of_each_case(severities)
        self.gaps = gaps_in(self.headers, lambda runs: len(self.ids_in(runs)), all_shards)
        self.gaps += [f"Incomplete: {path} is empty." for path in empty]
        self.gaps += [
            f"Incomplete: {path} was not the same for all cases. Run them again, on one version of it."
            for ledger in self._sources_of_suites.values()
            for path in ledger.changed_sources()[:_SHOWN_FILES]
        ]
        if self.damaged_lines:  # one may have been a failure, or the header of a whole run
            self.gaps.append(f"Incomplete: {self.damaged_lines} torn or damaged line(s) were passed over.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open_files.close()

    def __iter__(self) -> Iterator[Result]:
        return itertools.starmap(self._parsed, self._lines(self._order))

    def __getitem__(self, position: int) -> Result:
        return self._parsed(*next(self._lines(self._order[position : position + 1])))

    def ids_in(self, runs: Sequence[int]) -> NDArray[np.int64]:
        """Of the cases that these runs, by the positions of their headers, have a record for."""
        return np.unique(np.concatenate([self._ids[self._records_by_run[run]] for run in runs]))

    def cases_by_run(self) -> list[tuple[Header, list[str]]]:
        """Those that have a verdict."""
        names: dict[int, list[str]] = {id(header): [] for header in self.headers}
        for result in self:
            if result.has_verdict:
                names[id(result.header)].append(result.name)
        return [(header, names[id(header)]) for header in self.headers]

    def still_failing(self) -> list[tuple[Header, list[str]]]:
        """A failure stands until its case has run again. A stop, a filter or a skip does not settle it."""
        failing = {id(header): dict.fromkeys(header.unsettled) for header in self.headers}
        for result in self:
            assert result.header
            if result.status in FAILING or (result.weak and result.header.strict):
                failing[id(result.header)][result.name] = None
            elif result.has_verdict:
                failing[id(result.header)].pop(result.name, None)
        return [(header, list(names)) for header in self.headers if (names := failing[id(header)])]

    def lines_of(self, run: int) -> Iterator[bytes]:
        """As they are stored, and each case once."""
        records = self._records_by_run[run]
        firsts = np.unique(self._ids[records], return_index=True)[1]
        return (line for _, line in self._lines(records[firsts]))

    @functools.cached_property
    def _records_by_run(self) -> list[NDArray[np.intp]]:
        order = np.argsort(self._runs, kind="stable")
        return np.split(order, np.searchsorted(self._runs[order], range(1, len(self.headers))))

    def _parsed(self, header: Header, line: bytes) -> Result:
        result = migrated(Result.from_line(line), header.format_version)
        result.header = header
        if result.weak and result.test in self._sanitized_tests:  # it is weak only if no case of its test was
            result.weak = [remark for remark in result.weak if remark.kind != Weakness.NOT_SANITIZED]
        return self._baseline.apply(result, header.devices, header.settings.sanitize) if self._baseline else result

    def _lines(self, records: NDArray[np.intp]) -> Iterator[tuple[Header, bytes]]:
        for start in range(0, len(records), 4096):
            chosen = records[start : start + 4096]
            for run, offset in zip(self._runs[chosen].tolist(), self._offsets[chosen].tolist(), strict=True):
                self._files[run].seek(offset)
                yield self.headers[run], self._files[run].readline()

    def remarks(self) -> list[str]:
        remarks = self._baseline.remarks() if self._baseline and not self.header.selection.cases else []
        remarks += dict.fromkeys(notice for header in self.headers for notice in header.notices)
        if len(labels := list(dict.fromkeys(header.label or "none" for header in self.headers))) > 1:
            remarks.append(f"The runs have different labels: {', '.join(labels)}.")
        environments = [set(header.environment.items()) for header in self.headers]
        if differing := sorted({name for name, _ in set.union(*environments) - set.intersection(*environments)}):
            remarks.append(f"The runs differ in a variable that changes builds: {', '.join(differing)}.")
        if repeats := len(self._ids) - len(self._order):
            remarks.append(f"{repeats} record(s) repeat a case. Where they disagree, the failure counts.")
        return remarks

    def _scan(self, path: Path, file: IO[bytes]) -> None:
        runs: dict[bytes, int] = {}  # a file of several runs lists their headers first, and each again at its records
        run: int | None = None  # of the records that follow, unless they are to be passed over
        for offset, entry in entries_in(path, file):
            if isinstance(entry, Header) and not self._only(entry):
                run = None
            elif isinstance(entry, Header):
                without_sources = replace(entry, sources={}).to_line()  # which only one of its copies has
                if without_sources not in runs:
                    runs[without_sources] = len(self.headers)
                    self._add_header(entry, file)
                run = runs[without_sources]
            elif run is not None:
                try:
                    self._add(entry, run, offset)
                except DAMAGE:
                    self.damaged_lines += 1

    def _add_header(self, header: Header, file: IO[bytes]) -> None:
        if self._baseline:  # a rerun has to be judged by the same
            header.baseline = str(self._baseline.path)
        self.headers.append(header)
        self._files.append(file)
        self._add_sources(header, header.sources)

    def _add_sources(self, header: Header, sources: dict[str, str]) -> None:
        self.sources.add(sources)
        self._sources_of_suites[header.selection.suites].add(sources)

    def _add(self, record: Any, run: int, offset: int) -> None:
        header = self.headers[run]
        result, suites = migrated(result_from(record), header.format_version), header.selection.suites
        if self._suites_of_test.setdefault(result.test, suites) != suites:
            raise UsageError(
                f"The files hold {result.test} from different suite files. "
                "Report on them one at a time, or as nights, with --history."
            )
        if result.sources:
            self._add_sources(header, result.sources)
        stored, was_excused = result.status, bool(result.before_baseline)
        if header.settings.sanitize and _was_sanitized(result):
            self._sanitized_tests.add(result.test)
        if self._baseline:  # first, or a known failure could stand in for news about the same case
            self._baseline.apply(result, header.devices, header.settings.sanitize)
        is_outdated = was_excused and not (self._baseline and result.status is stored)
        if self._for_resume and (stored is Outcome.SKIPPED or is_outdated or result.is_machine_fault):
            return
        self._index += array("q", (run, result.id, offset, _severity(result.status)))

    def _worst_of_each_case(self, severities: NDArray[np.int64]) -> NDArray[np.intp]:
        """The positions in the index of the records that count, by their suites, then their ids, then their rounds."""
        # Ids start anew in each set of suites, and runs with the same devices, settings and seed are one round.
        fingerprints = [header.selection.suites for header in self.headers]
        rounds = [(header.setup, header.seed) for header in self.headers]
        suites_of_record = _ranks(fingerprints, sorted(fingerprints))[self._runs]
        round_of_record = _ranks(rounds, rounds)[self._runs]

        # Records of one case in one round become neighbours, with the worst first. lexsort's last key is its first.
        order = np.lexsort((-severities, round_of_record, self._ids, suites_of_record))
        repeats_the_last = np.ones(len(order), bool)
        repeats_the_last[:1] = False
        for key in suites_of_record, self._ids, round_of_record:
            in_order = key[order]
            repeats_the_last[1:] &= in_order[1:] == in_order[:-1]
        return order[~repeats_the_last]


def _ranks(values: Sequence[Hashable], order: Sequence[Hashable]) -> NDArray[np.int64]:
    """A number for each value, which grows with its first place in `order`."""
    rank_of = {value: rank for rank, value in enumerate(dict.fromkeys(order))}
    return np.array([rank_of[value] for value in values], np.int64)


def _severity(status: Outcome) -> int:
    """Of two records for one case, a failure counts before a pass, and a pass before a case that did not run."""
    if status in FAILING:
        return 2
    return 0 if status in NOT_RUN else 1


def _was_sanitized(result: Result) -> bool:
    has_ended = result.status not in NOT_RUN and result.status not in (Outcome.CRASHED, Outcome.TIMEOUT)
    return has_ended and all(remark.kind != Weakness.NOT_SANITIZED for remark in result.weak)
