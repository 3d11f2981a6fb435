"""Known failures, in a text file that people edit. docs/nightly.md describes it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..enums import Weakness
from ..errors import UsageError
from ..excuses import can_be_excused, remark_if_broad
from ..files import explained
from ..records import Result
from .baseline_entries import KIND_FOR, Entry, EntryKind, line_for, parse_entry
from .wildcards import Wildcards

_INTRODUCTION = f"# Known failures. A line is a kind ({', '.join(EntryKind)}), then a name. * stands for any text.\n"
_SHOWN_ENTRIES = 10


class Baseline:
    def __init__(self, path: Path) -> None:
        entries = list(_entries_in(path))
        self._by_name = {entry.name: entry for entry in entries if not entry.is_pattern}  # the last of a name wins
        self._patterns = [entry for entry in entries if entry.is_pattern]
        self._wildcards = Wildcards([entry.name for entry in self._patterns])
        self._in_force = [entry for entry in entries if entry.is_pattern or self._by_name[entry.name] is entry]
        self._matched: set[Entry] = set()
        self.has_skips = any(entry.kind is EntryKind.SKIP for entry in self._in_force)

    def entry_for(self, name: str) -> Entry | None:
        """The case's own entry, else its test's, else the last pattern that matches."""
        test = name.partition("@")[0]
        entries = [self._by_name[key] for key in (name, test) if key in self._by_name]
        entries += [self._patterns[index] for index in reversed(self._wildcards.matching(name))]
        self._matched.update(entries)
        return entries[0] if entries else None

    def reason_to_skip(self, name: str) -> str | None:
        entry = self.entry_for(name)
        return entry.reason if entry and entry.kind is EntryKind.SKIP else None

    def apply(self, result: Result) -> Result:
        """In place of any baseline that was applied before."""
        _undo_baseline(result)
        entry = self.entry_for(result.name)
        if entry and result.has_verdict and (status := entry.status_for(result)):
            result.before_baseline = result.status
            result.status, result.reason = status, entry.reason
            if not entry.causes:
                result.weak += remark_if_broad(result, f"The entry at {entry.place}")
        return result

    def remarks(self) -> list[str]:
        """On the entries that no case so far has matched."""
        unmatched = [entry for entry in self._in_force if entry not in self._matched]
        lines = [f"{entry.place} matches no case of this run: {entry.name}" for entry in unmatched[:_SHOWN_ENTRIES]]
        if len(unmatched) > _SHOWN_ENTRIES:
            lines.append(f"... and {len(unmatched) - _SHOWN_ENTRIES} more such entries.")
        return lines


def extend_baseline(path: Path, results: Iterable[Result]) -> int:
    """Add an entry for each failure that the file does not cover yet, and count them."""
    text = _read(path) if path.exists() else ""
    known = Baseline(path) if text else None
    lines = []
    for result in results:
        kind = KIND_FOR.get(result.before_baseline or result.status)
        if kind and can_be_excused(result) and not (known and _is_listed(known, kind, result)):
            lines.append(line_for(kind, result))
    with explained(f"Cannot write {path}"), path.open("a", encoding="utf-8") as file:
        if not text:
            file.write(_INTRODUCTION)
        elif not text.endswith("\n"):
            file.write("\n")
        file.writelines(lines)
    return len(lines)


def _is_listed(baseline: Baseline, kind: EntryKind, result: Result) -> bool:
    entry = baseline.entry_for(result.name)
    return entry is not None and entry.kind in (kind, EntryKind.FLAKY, EntryKind.SKIP) and entry.covers(result)


def _undo_baseline(result: Result) -> None:
    if result.before_baseline:
        result.status, result.reason = result.before_baseline, ""
        result.before_baseline = None
        result.weak = [remark for remark in result.weak if remark.kind != Weakness.BROAD_EXCUSE]


def _entries_in(path: Path) -> Iterator[Entry]:
    for number, line in enumerate(map(str.strip, _read(path).split("\n")), start=1):
        if line and not line.startswith("#"):
            yield parse_entry(line, f"{path}:{number}")


def _read(path: Path) -> str:
    try:
        with explained(f"Cannot read the baseline {path}"):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"The baseline {path} is not UTF-8 text. Save it as UTF-8.") from None
