"""Read results files. Only an index is kept in memory, so a million records take little."""

import itertools
import json
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..declare.ranges import parse_shard
from ..enums import FAILING, NOT_RUN
from ..errors import UsageError
from ..files import explained
from ..provenance import CHANGED, Ledger
from ..records import FORMAT_VERSION, Header, Result
from .baseline import Baseline
from .idle_options import IdleOptions
from .migration import WITHOUT_CONDITIONS, migrated
from .shapes import check_for

_SHOWN_SHARDS = 10
_SELECTION: dict[str, Any] = {
    "paths": list[str],
    "mode": str,
    "cases": list[str],
    "shard": str | None,
    "count": int,
    "suites": str,
}
_SETTINGS: dict[str, Any] = {
    "iterations": int,
    "threads": int,
    "sanitize": bool,
    "instruments": str,
    "configure_only": bool,
    "stress": bool,
    "under": list[str],
}


class NoHeader(UsageError):
    """The file is empty, or its run was killed within the first line."""


class Results:
    """The records of one or more runs, in the order of their ids. A case that stands twice counts at its worst."""

    def __init__(self, paths: Sequence[Path], baseline: Baseline | None = None, *, all_shards: bool = False) -> None:
        self.headers: list[Header] = []
        self._baseline = baseline
        self._files: list[IO[bytes]] = []  # one for each header
        self._suites_of_test: dict[str, str] = {}
        self._damaged = 0
        self._idle_options = IdleOptions()
        self.sources = Ledger()
        self._index = array("q")  # for each record: its header, id, offset and weight
        with ExitStack() as stack:
            for path in paths:
                with explained(f"Cannot read {path}"):
                    if path.exists() and not path.is_file():
                        raise UsageError(f"{path} is not a regular file. Name a file that `kerncheck run` wrote.")
                    self._scan(path, stack.enter_context(path.open("rb")))
            self._open_files = stack.pop_all()
        self.header = self.headers[0]
        self._runs, self.ids, self._offsets, weights = np.frombuffer(self._index, np.int64).reshape(-1, 4).T
        self._order = self._sort(weights)
        self.gaps = list(self._find_gaps(all_shards))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._open_files.close()

    def __iter__(self) -> Iterator[Result]:
        return itertools.starmap(self._parsed, self.lines())

    def __getitem__(self, position: int) -> Result:
        return self._parsed(*next(self.lines(slice(position, position + 1))))

    def _parsed(self, header: Header, line: bytes) -> Result:
        result = migrated(Result.from_line(line), header.format_version)
        result.header = header
        if result.weak:
            result.weak = self._idle_options.standing(result)
        return self._baseline.apply(result) if self._baseline else result

    def lines(self, positions: slice = slice(None)) -> Iterator[tuple[Header, bytes]]:
        for start in range(0, len(self._order[positions]), 4096):
            chosen = self._order[positions][start : start + 4096]
            for run, offset in zip(self._runs[chosen].tolist(), self._offsets[chosen].tolist(), strict=True):
                self._files[run].seek(offset)
                yield self.headers[run], self._files[run].readline()

    def remarks(self) -> list[str]:
        remarks = self._baseline.remarks() if self._baseline and not self.header.selection["cases"] else []
        remarks += dict.fromkeys(notice for header in self.headers for notice in header.notices)
        changed = [path for path, digest in self.sources.digests.items() if digest == CHANGED]
        remarks += [f"{path} was not the same for all cases." for path in changed[:_SHOWN_SHARDS]]
        if self._damaged:
            remarks.append(f"{self._damaged} torn or damaged line(s) were passed over.")
        if repeats := len(self.ids) - len(self._order):
            remarks.append(f"{repeats} record(s) repeat a case. Where they disagree, the failure counts.")
        return remarks

    def _scan(self, path: Path, file: IO[bytes]) -> None:
        offset, earlier_runs = 0, len(self.headers)
        for line in file:
            try:
                record = json.loads(line.decode("utf-8-sig" if offset == 0 else "utf-8"))
                if "format_version" in record:
                    self.headers.append(_header(path, record))
                    self._files.append(file)
                    self.sources.add(self.headers[-1].sources)
                elif offset and not check_for(Result)(record):
                    self._damaged += 1
                elif offset:
                    self._add(migrated(Result.from_record(record), self.headers[-1].format_version), offset)
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
                self._damaged += bool(line.strip())
            if len(self.headers) == earlier_runs:
                is_torn = b'{"format_version"'.startswith(line[:17]) and not line.endswith(b"\n")
                raise (NoHeader if is_torn else UsageError)(
                    f"{path} is not a results file: it has no header that is whole. Name the file that --results wrote."
                )
            offset += len(line)
        if not offset:
            raise NoHeader(f"{path} is empty: its run ended before the first case.")

    def _add(self, result: Result, offset: int) -> None:
        suites = self.headers[-1].selection["suites"]
        if self._suites_of_test.setdefault(result.test, suites) != suites:
            raise UsageError(f"The files hold {result.test} from different suite files. Report on them one at a time.")
        if result.sources:
            self.sources.add(result.sources)
        self._idle_options.note(result, self.headers[-1].settings["sanitize"])
        if self._baseline:  # first, or a known failure could stand in for news about the same case
            self._baseline.apply(result)
        weight = 2 if result.status in FAILING else 0 if result.status in NOT_RUN else 1
        self._index += array("q", (len(self.headers) - 1, result.id, offset, weight))

    def _sort(self, weights: NDArray[np.int64]) -> NDArray[np.intp]:
        suites = np.unique([header.selection["suites"] for header in self.headers], return_inverse=True)[1][self._runs]
        order = np.lexsort((-weights, self.ids, suites))
        is_new = (np.diff(self.ids[order], prepend=-1) != 0) | (np.diff(suites[order], prepend=-1) != 0)
        return np.compress(is_new, order)

    def _find_gaps(self, all_shards: bool) -> Iterator[str]:
        runs_of: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
        for run, header in enumerate(self.headers):
            whole = {key: value for key, value in header.identity.items() if key not in ("shard", "count")}
            runs_of[json.dumps(whole), parse_shard(header.selection["shard"])[1]].append(run)
        for (_, shards), runs in runs_of.items():
            selections = [self.headers[run].selection for run in runs]
            counts = {parse_shard(selection["shard"])[0]: selection["count"] for selection in selections}
            if missing := sum(counts.values()) - len(np.unique(self.ids[np.isin(self._runs, runs)])):
                yield f"Incomplete: {missing} selected case(s) have no result."
            if all_shards and (
                absent := [f"{index}/{shards}" for index in range(1, shards + 1) if index not in counts]
            ):
                more = ", ..." if len(absent) > _SHOWN_SHARDS else ""
                yield f"Incomplete: the results of shard {', '.join(absent[:_SHOWN_SHARDS])}{more} are missing."


def seed_in(path: Path) -> int | None:
    """From the first line alone. Whoever reads the whole file says what is wrong with it."""
    with suppress(OSError, ValueError, TypeError, KeyError), path.open("rb") as file:
        return _header(path, json.loads(file.readline().decode("utf-8-sig"))).seed
    return None


def _header(path: Path, record: dict[str, Any]) -> Header:
    if (version := record["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise UsageError(f"{path} has format {version}, and this kerncheck reads up to {FORMAT_VERSION}. Upgrade.")
    record["settings"] = WITHOUT_CONDITIONS | record["settings"]
    is_whole = check_for(Header)(record) and all(
        check_for(kind)(record[part][key])
        for part, kinds in [("selection", _SELECTION), ("settings", _SETTINGS)]
        for key, kind in kinds.items()
    )
    if not is_whole:
        raise ValueError("a damaged header")
    return Header(**record)
