"""Known failures, in a text file that people edit. docs/nightly.md describes it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..enums import FailureKind, Outcome
from ..errors import UsageError
from ..excuses import try_broad_excuse
from ..files import explained
from ..records import Result
from ..settings import Bars
from .baseline_entries import Entry, EntryKind, parse_entry
from .wildcards import Wildcards

_SHOWN_ENTRIES = 10


Devices = Mapping[str, str]  # their names, by backend


class Baseline:
    def __init__(self, path: Path) -> None:
        self.path = path
        entries = list(_entries_in(path))
        latest = {(entry.name, entry.device): entry for entry in entries if not entry.is_pattern}  # the last one wins
        self._by_name: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in sorted(latest.values(), key=lambda entry: not entry.device):
            self._by_name[entry.name].append(entry)
        self._patterns = [entry for entry in entries if entry.is_pattern]
        self._wildcards = Wildcards([entry.name for entry in self._patterns])
        self._in_force = [entry for entry in entries if entry.is_pattern or latest[entry.name, entry.device] is entry]
        self._matched: set[Entry] = set()
        self.has_skips = any(entry.kind is EntryKind.SKIP for entry in self._in_force)

    def entry_for(self, name: str, devices: Devices) -> Entry | None:
        """The case's own entry, else its test's, else the last pattern that matches. One for its device comes first."""
        entries = [entry for key in (name, name.partition("@")[0]) for entry in self._by_name.get(key, ())]
        entries += [self._patterns[index] for index in reversed(self._wildcards.matching(name))]
        self._matched.update(entries)
        return next((entry for entry in entries if entry.is_for(devices)), None)

    def reason_to_skip(self, name: str, devices: Devices) -> str | None:
        """If the case is to be skipped whichever of these devices it would use."""
        is_barred_everywhere = len(self.barred_backends(name, devices)) == len(devices)
        return self._skip_on(name, {}) if is_barred_everywhere else None

    def barred_backends(self, name: str, devices: Devices) -> Bars:
        """Those on whose device the case is not to run, each with the reason. Only running it tells which it uses."""
        reasons = {backend: self._skip_on(name, {backend: device}) for backend, device in devices.items()}
        return tuple((backend, reason) for backend, reason in reasons.items() if reason)

    def _skip_on(self, name: str, devices: Devices) -> str | None:
        entry = self.entry_for(name, devices)
        return entry.reason if entry and entry.kind is EntryKind.SKIP else None

    def apply(self, result: Result, devices: Devices, is_sanitizing: bool) -> Result:
        """In place of any baseline that was applied before."""
        undo_baseline(result)
        entry = self.entry_for(result.name, result.ran_on(devices))
        if not (entry and result.has_verdict and (status := entry.status_for(result, is_sanitizing))):
            return result
        is_broad = not entry.causes and status is not Outcome.SKIPPED
        if not is_broad or try_broad_excuse(f"The entry at {entry.place}", result):
            result.before_baseline = result.status
            result.status, result.reason = status, entry.reason
        return result

    def remarks(self) -> list[str]:
        """On the entries that no case so far has matched."""
        unmatched = [entry for entry in self._in_force if entry not in self._matched]
        lines = [f"{entry.place} matches no case of this run: {entry.name}" for entry in unmatched[:_SHOWN_ENTRIES]]
        if len(unmatched) > _SHOWN_ENTRIES:
            lines.append(f"... and {len(unmatched) - _SHOWN_ENTRIES} more such entries.")
        return lines


def undo_baseline(result: Result) -> None:
    if result.before_baseline:
        result.status, result.reason = result.before_baseline, ""
        result.before_baseline = None
        result.weak = [remark for remark in result.weak if remark.kind != FailureKind.BROAD_EXCUSE]  # from format 2


def _entries_in(path: Path) -> Iterator[Entry]:
    for number, line in enumerate(map(str.strip, text_of(path).split("\n")), start=1):
        if line and not line.startswith("#"):
            yield parse_entry(line, f"{path}:{number}")


def text_of(path: Path) -> str:
    try:
        with explained(f"Cannot read the baseline {path}"):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"The baseline {path} is not UTF-8 text. Save it as UTF-8.") from None
