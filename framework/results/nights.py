"""Read the results of many nights, keeping only a name for each case and a byte for each record.

No file says which night it belongs to. Runs are taken in the order of their starts, and each joins the night before it
unless it is too late, has another label, or repeats a job that this night has already had.
"""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import IntFlag, auto
from pathlib import Path

from ..case.provenance import is_surrounding
from ..host.files import explained
from ..model.decoding import DAMAGE
from ..model.enums import BROKEN, Outcome
from ..model.errors import UsageError
from ..model.records import Header
from .baseline import Baseline
from .lines import NoHeader, entries_in, opened
from .reader import Results
from .rounds import absences

_LONGEST_NIGHT = timedelta(hours=12)  # from its first start to its last


class Seen(IntFlag):
    """What a case has done. A night with several seeds may have several."""

    PASS = auto()
    FAILURE = auto()
    PASS_ON_RETRY = auto()


# Whatever a baseline has made of it. A test that is declared to fail tells nothing.
_SEEN = {
    **dict.fromkeys(BROKEN, Seen.FAILURE),
    Outcome.SUCCESS: Seen.PASS,
    Outcome.UNEXPECTED_PASS: Seen.PASS,
    Outcome.FLAKY: Seen.FAILURE | Seen.PASS_ON_RETRY,
}


@dataclass
class StoredRun:
    path: Path
    header: Header
    started: datetime
    cases: "array[int]" = field(default_factory=lambda: array("i"))  # by their places among all names
    seen: bytearray = field(default_factory=bytearray)

    @property
    def slot(self) -> object:
        """A night has one command for each."""
        return _slot_of(self.header)

    @property
    def command(self) -> object:
        return self.started, self.header.command_line


def _slot_of(header: Header) -> object:
    return header.setup, header.selection.whole, header.selection.shard


@dataclass
class Night:
    runs: list[StoredRun] = field(default_factory=list)
    commands: dict[object, object] = field(default_factory=dict)  # by slot
    upgraded_slots: set[object] = field(default_factory=set)  # those that an older release's commands would fill today

    def takes(self, run: StoredRun) -> bool:
        is_repeat = self.commands.get(run.slot, run.command) != run.command
        follows_upgrade = run.slot in self.upgraded_slots and run.header.version != self.runs[0].header.version
        return self._is_near(run) and not (is_repeat or follows_upgrade)

    def is_retried_by(self, later: "Night") -> bool:
        """Some of its jobs, but not all, have run again on the same code."""
        return bool(self.label) and self._is_near(later.runs[0]) and later.commands.keys() < self.commands.keys()

    def _is_near(self, run: StoredRun) -> bool:
        return run.header.label == self.label and run.started - self.runs[0].started < _LONGEST_NIGHT

    def add(self, run: StoredRun) -> None:
        self.runs.append(run)
        self.commands[run.slot] = run.command
        if run.header.plain_by_default:
            self.upgraded_slots.add(_slot_of(run.header.repeated_today()))

    @property
    def label(self) -> str:
        return self.runs[0].header.label

    @property
    def title(self) -> str:
        time = f"{self.runs[0].started:%Y-%m-%d %H:%M}"
        return f"{time} ({self.label})" if self.label else time

    @property
    def code(self) -> object:
        """Equal for two nights if, as far as their results tell, nothing was edited between them."""
        sources = {pair for run in self.runs for pair in run.header.sources.items() if not is_surrounding(pair[0])}
        return self.label, sources, {run.header.selection.suites for run in self.runs}


@dataclass
class Nights:
    names: list[str]
    nights: list[Night]  # the oldest first
    empty_files: list[Path]

    def last(self, baseline: Baseline | None) -> Results:
        """A file that is empty, and no older than that night, may be one of its runs."""
        runs = self.nights[-1].runs
        paths, headers = list(dict.fromkeys(run.path for run in runs)), [run.header for run in runs]
        results = Results(paths, baseline, all_shards=True, only=headers.__contains__)
        for path in self.empty_files:
            if path.stat().st_mtime >= runs[0].started.timestamp():
                results.gaps.append(f"Incomplete: {path} is empty.")
        for before in self.nights[-2:-1]:
            new, old = ([(run.header, run.cases) for run in each] for each in (runs, before.runs))
            results.gaps += [
                f"Incomplete: the night of {before.title} ran {what}, and the last night did not. Add that job's "
                "results. If it is meant to be gone, report without --history: the next night will not miss it."
                for what in absences(new, old)
            ]
        return results


def read_nights(paths: Sequence[Path]) -> Nights:
    names: dict[str, int] = {}
    runs, empty_files = [], []
    for path in dict.fromkeys(paths):
        try:
            with explained(f"Cannot read {path}"), opened(path) as file:
                runs += _runs_in(path, (entry for _, entry in entries_in(path, file)), names)
        except NoHeader:
            empty_files.append(path)
    if not runs:
        raise UsageError("--history: all these files are empty. Name the files that --results wrote.")
    return Nights(list(names), _by_night(runs), empty_files)


def _by_night(runs: Sequence[StoredRun]) -> list[Night]:
    rounds: list[Night] = []
    for run in sorted(runs, key=lambda run: run.started):
        if not (rounds and rounds[-1].takes(run)):
            rounds.append(Night())
        rounds[-1].add(run)
    nights = rounds[:1]
    for later in rounds[1:]:
        if nights[-1].is_retried_by(later):
            nights[-1].runs += later.runs
        else:
            nights.append(later)
    return nights


def _runs_in(path: Path, entries: Iterable[object], names: dict[str, int]) -> list[StoredRun]:
    runs: list[StoredRun] = []
    for entry in entries:
        if isinstance(entry, Header):
            runs.append(StoredRun(path, entry, _start_of(entry, path)))
        elif isinstance(entry, dict) and not entry.get("only_configured"):
            try:
                if (seen := _SEEN.get(entry.get("before_baseline") or entry["status"])) and type(entry["name"]) is str:
                    runs[-1].cases.append(names.setdefault(entry["name"], len(names)))
                    runs[-1].seen.append(seen)
            except DAMAGE:
                continue
    return runs


def _start_of(header: Header, path: Path) -> datetime:
    try:
        return datetime.fromisoformat(header.started).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(
            f"--history: {path} has started at {header.started!r}, which is no time in ISO 8601."
        ) from None
