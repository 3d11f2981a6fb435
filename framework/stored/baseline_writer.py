"""Add a report's failures to a baseline, so that the same results would pass."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..enums import Outcome
from ..excuses import can_be_excused, kinds_of
from ..files import explained
from ..records import Result
from .baseline import Baseline, text_of, undo_baseline
from .baseline_entries import KIND_FOR, Entry, EntryKind

_INTRODUCTION = f"# Known failures. A line is a kind ({', '.join(EntryKind)}), then a name. * stands for any text.\n"


def extend_baseline(path: Path, results: Iterable[Result]) -> int:
    """Add an entry for each failure that the file does not cover yet, and count them."""
    text = text_of(path) if path.exists() else ""
    known = Baseline(path) if text else None
    lines = []
    for _, of_one_case in itertools.groupby(results, lambda result: result.name):
        lines += [entry.line for entry in _entries_for(list(of_one_case), known)]
    with explained(f"Cannot write {path}"), path.open("a", encoding="utf-8") as file:
        if not text:
            file.write(_INTRODUCTION)
        elif not text.endswith("\n"):
            file.write("\n")
        file.writelines(lines)
    return len(lines)


def _entries_for(results: Sequence[Result], known: Baseline | None) -> Iterator[Entry]:
    """One for all devices, if the case fails alike on all."""
    by_device: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        undo_baseline(result)
        by_device[result.origin.device].append(result)
    entries = {device: _entry_for(each, known) for device, each in by_device.items()}
    has_own_entry = known and any((own := known.entry_for(r.name, r.devices)) and own.device for r in results)
    if len(set(entries.values())) == 1 and not has_own_entry:
        yield from filter(None, set(entries.values()))
        return
    for device, entry in entries.items():
        if entry:
            yield replace(entry, device=_part_of(device, by_device[device][0], known))


def _entry_for(results: Sequence[Result], known: Baseline | None) -> Entry | None:
    """For the results of one case on one device. None if they need no new entry."""
    failures = [result for result in results if result.status in KIND_FOR and can_be_excused(result)]
    if all(known and _is_listed(known, result) for result in failures):
        return None
    kinds = {KIND_FOR[result.status] for result in failures}
    conditions = [result.failing_conditions for result in failures]
    entry = Entry(
        kind=kinds.pop() if len(kinds) == 1 else EntryKind.FLAKY,
        name=results[0].name,
        causes=frozenset().union(*map(kinds_of, failures)),
        conditions=frozenset(itertools.chain(*conditions) if all(conditions) else ()),
    )
    if any(_refutes(result, entry) for result in results):
        return replace(entry, kind=EntryKind.FLAKY, comment=f"in {len(failures)} of {len(results)} runs")
    return entry


def _refutes(result: Result, entry: Entry) -> bool:
    is_sanitizing = bool(result.header and result.header.settings["sanitize"])
    return result.has_verdict and entry.status_for(result, is_sanitizing) is Outcome.UNEXPECTED_PASS


def _is_listed(baseline: Baseline, result: Result) -> bool:
    entry = baseline.entry_for(result.name, result.devices)
    kinds = KIND_FOR[result.status], EntryKind.FLAKY, EntryKind.SKIP
    return entry is not None and entry.kind in kinds and entry.covers(result)


def _part_of(title: str, result: Result, known: Baseline | None) -> str:
    """What an entry can name a device by. It has to replace any entry that the case has for that device."""
    if known and (own := known.entry_for(result.name, result.devices)) and own.device:
        return own.device
    parts = [part.strip() for part in re.split(r"[\[\]]| and ", title)]
    return max(parts, key=len)
