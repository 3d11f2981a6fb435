"""Read results files. Only an index is kept in memory, so a million records take little."""

import functools
import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..case.provenance import Ledger
from ..host.files import explained
from ..model.enums import FAILING, NOT_RUN, Outcome, Weakness
from ..model.errors import UsageError
from ..model.records import Header, Remark, Result
from .baseline import Baseline
from .lines import DAMAGE, NoHeader, entries_in, migrated, opened, result_from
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
        self._idle_options = IdleOptions()
        self.sources = Ledger()
        self._sources_of_suites: defaultdict[str, Ledger] = defaultdict(Ledger)  # paths start at the suites' folder
        self._index = array("q")  # for each record: its header, id, offset and weight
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
        self._runs, self._ids, self._offsets, weights = np.frombuffer(self._index, np.int64).reshape(-1, 4).T
        self._order = self._sort(weights)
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
        if result.weak:
            result.weak = self._idle_options.standing(result)
        return self._baseline.apply(result, header.devices, header.settings["sanitize"]) if self._baseline else result

    def _lines(self, records: NDArray[np.intp]) -> Iterator[tuple[Header, bytes]]:
        for start in range(0, len(records), 4096):
            chosen = records[start : start + 4096]
            for run, offset in zip(self._runs[chosen].tolist(), self._offsets[chosen].tolist(), strict=True):
                self._files[run].seek(offset)
                yield self.headers[run], self._files[run].readline()

    def remarks(self) -> list[str]:
        remarks = self._baseline.remarks() if self._baseline and not self.header.selection["cases"] else []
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
        run: int | None = None
        for offset, entry in entries_in(path, file):
            if isinstance(entry, Header):
                run = (
                    runs.setdefault(replace(entry, sources={}).to_line(), len(self.headers))
                    if self._only(entry)
                    else None
                )
                if run == len(self.headers):
                    self._add_header(entry, file)
            elif run is not None:
                try:
                    self._add(entry, run, offset)
                except DAMAGE:
                    self.damaged_lines += 1

    def _add_header(self, header: Header, file: IO[bytes]) -> None:
        if self._baseline:  # a rerun has to be judged by the same
            header.rerun = [argument for argument in header.rerun if not argument.startswith("--baseline=")]
            header.rerun.append(f"--baseline={self._baseline.path}")
        self.headers.append(header)
        self._files.append(file)
        self._add_sources(header, header.sources)

    def _add_sources(self, header: Header, sources: dict[str, str]) -> None:
        self.sources.add(sources)
        self._sources_of_suites[header.selection["suites"]].add(sources)

    def _add(self, record: Any, run: int, offset: int) -> None:
        header = self.headers[run]
        result, suites = migrated(result_from(record), header.format_version), header.selection["suites"]
        if self._suites_of_test.setdefault(result.test, suites) != suites:
            raise UsageError(
                f"The files hold {result.test} from different suite files. "
                "Report on them one at a time, or as nights, with --history."
            )
        if result.sources:
            self._add_sources(header, result.sources)
        stored, was_excused = result.status, bool(result.before_baseline)
        self._idle_options.note(result, header.settings["sanitize"])
        if self._baseline:  # first, or a known failure could stand in for news about the same case
            self._baseline.apply(result, header.devices, header.settings["sanitize"])
        is_outdated = was_excused and not (self._baseline and result.status is stored)
        if self._for_resume and (stored is Outcome.SKIPPED or is_outdated or result.is_machine_fault):
            return
        weight = 2 if result.status in FAILING else 0 if result.status in NOT_RUN else 1
        self._index += array("q", (run, result.id, offset, weight))

    def _sort(self, weights: NDArray[np.int64]) -> NDArray[np.intp]:
        suites = np.unique([header.selection["suites"] for header in self.headers], return_inverse=True)[1][self._runs]
        firsts: dict[object, int] = {}
        alike = [firsts.setdefault((header.setup, header.seed), len(firsts)) for header in self.headers]
        identity = np.array(alike)[self._runs], self._ids, suites
        order = np.lexsort((-weights, *identity))
        return np.compress(np.any([np.diff(part[order], prepend=-1) != 0 for part in identity], axis=0), order)


# `--sanitize` or `--stress` may do nothing for a case. That is weak only if it does nothing for its whole test.


class IdleOptions:
    def __init__(self) -> None:
        self._refuted: set[tuple[str, str]] = set()  # a test, and a kind of remark

    def note(self, result: Result, is_sanitizing: bool) -> None:
        if result.conditions:
            self._refuted.add((result.test, Weakness.NOT_STRESSED))
        if is_sanitizing and _was_sanitized(result):
            self._refuted.add((result.test, Weakness.NOT_SANITIZED))

    def standing(self, result: Result) -> list[Remark]:
        """Its remarks, once all results are noted."""
        return [remark for remark in result.weak if (result.test, remark.kind) not in self._refuted]


def _was_sanitized(result: Result) -> bool:
    has_ended = result.status not in NOT_RUN and result.status not in (Outcome.CRASHED, Outcome.TIMEOUT)
    return has_ended and all(remark.kind != Weakness.NOT_SANITIZED for remark in result.weak)
