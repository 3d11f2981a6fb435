"""Add a report's failures to a baseline, so that the same results would pass."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..enums import Outcome
from ..excuses import can_be_excused, kinds_of, objection_to
from ..files import explained
from ..records import Result
from .baseline import Baseline, text_of, undo_baseline
from .baseline_entries import KIND_FOR, Entry, EntryKind
from .origins import spelt_in

_UNWRITABLE = re.compile(r"[\[\]=]|,(?=\S)")  # in [device=]
_VERSION = re.compile(r"\s\d+\.\d+\b")  # an entry should outlast a new driver
_INTRODUCTION = f"# Known failures. A line is a kind ({', '.join(EntryKind)}), then a name. * stands for any text.\n"


def extend_baseline(path: Path, results: Iterable[Result]) -> int:
    """Add an entry for each failure that the file does not cover yet, and count them."""
    text = text_of(path) if path.exists() else ""
    known = Baseline(path) if text else None
    lines, devices = [], {name for result in results for name in result.devices.values()}
    for _, of_one_case in itertools.groupby(results, lambda result: result.name):
        lines += [entry.line for entry in _entries_for(list(of_one_case), known, devices)]
    with explained(f"Cannot write {path}"), path.open("a", encoding="utf-8") as file:
        if not text:
            file.write(_INTRODUCTION)
        elif not text.endswith("\n"):
            file.write("\n")
        file.writelines(lines)
    return len(lines)


def _entries_for(results: Sequence[Result], known: Baseline | None, all_devices: Collection[str]) -> Iterator[Entry]:
    """One for each device on which the case fails, since nothing is known of any other."""
    by_device: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        undo_baseline(result)
        by_device[_device_text(result, known, all_devices)].append(result)
    for device, on_device in by_device.items():
        if entry := _entry_for(on_device, known):
            yield replace(entry, device=device)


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
    entry = baseline.entry_for(result.name, result.ran_on(result.devices))
    kinds = KIND_FOR[result.status], EntryKind.FLAKY, EntryKind.SKIP
    if entry is None or entry.kind not in kinds or not entry.covers(result):
        return False
    return bool(entry.causes) or entry.kind is EntryKind.SKIP or not objection_to(entry.place, result)


def _device_text(result: Result, known: Baseline | None, all_devices: Collection[str]) -> str:
    """What an entry names the case's device by. Empty if it has used none."""
    used = result.ran_on(result.devices)
    if known and (own := known.entry_for(result.name, used)) and own.device:
        return own.device  # the new entry has to replace that one
    if not (name := next((name for name in used.values() if name != "none"), "")):
        return ""
    assert result.header
    longest = max(_UNWRITABLE.split(name), key=len).strip()
    texts = [*(spelt_in(longest, text) for text in result.header.asked_devices), _VERSION.split(longest)[0]]
    return next((text for text in texts if [each for each in all_devices if spelt_in(each, text)] == [name]), longest)
