"""Known failures, in a text file that people edit. docs/nightly.md describes it."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..enums import FAILING, Outcome, Weakness
from ..errors import UsageError
from ..excuses import NAMEABLE_KINDS, TO_BE_NAMED, can_be_excused, kinds_of, remark_if_broad
from ..files import explained
from ..records import Result
from .wildcards import Wildcards

_EXPECTED = {"fail": Outcome.FAILED, "crash": Outcome.CRASHED, "timeout": Outcome.TIMEOUT}
_KINDS = [*_EXPECTED, "flaky", "skip"]
_LINE = re.compile(
    r"(?P<kind>\w+)(?::(?P<causes>[\w,]*))?\s+"
    r'(?:(?P<quoted>"(?:\\.|[^"\\])*")\s*|(?P<plain>[^\s#].*?))(?:\s#(?P<comment>.*))?'
)
_INTRODUCTION = f"# Known failures. A line is a kind ({', '.join(_KINDS)}), then a name. * stands for any text.\n"
_SHOWN_ENTRIES = 10


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    place: str
    comment: str
    causes: frozenset[str] = frozenset()  # the kinds of failure that it names

    def covers(self, result: Result) -> bool:
        return can_be_excused(result) and (not self.causes or kinds_of(result) <= self.causes)

    @property
    def reason(self) -> str:
        return f"{self.place}: {self.comment or f'{self.kind} {self.name}'}"


class Baseline:
    def __init__(self, path: Path) -> None:
        self._by_name: dict[str, Entry] = {}
        self._patterns: list[Entry] = []
        self._unmatched: dict[Entry, None] = {}  # as an ordered set
        for number, line in enumerate(_read(path).split("\n"), start=1):
            if line.strip() and not line.lstrip().startswith("#"):
                self._add(line.strip(), f"{path}:{number}")
        self._wildcards = Wildcards([entry.name for entry in self._patterns])
        self.has_skips = any(entry.kind == "skip" for entry in self._unmatched)

    def entry_for(self, name: str) -> Entry | None:
        """The case's own entry, else its test's, else the last pattern that matches."""
        test = name.partition("@")[0]
        named = [self._by_name[key] for key in (name, test) if key in self._by_name]
        entries = named + [self._patterns[index] for index in reversed(self._wildcards.matching(name))]
        for entry in entries:
            self._unmatched.pop(entry, None)
        return entries[0] if entries else None

    def reason_to_skip(self, name: str) -> str | None:
        entry = self.entry_for(name)
        return entry.reason if entry and entry.kind == "skip" else None

    def apply(self, result: Result) -> Result:
        """In place of any baseline that was applied before."""
        if result.before_baseline:
            result.status, result.reason, result.before_baseline = result.before_baseline, "", None
            result.weak = [remark for remark in result.weak if remark.kind != Weakness.BROAD_EXCUSE]
        entry = self.entry_for(result.name)
        if entry and result.has_verdict and (status := _judged(entry, result)):
            result.before_baseline, result.status, result.reason = result.status, status, entry.reason
            if not entry.causes:
                result.weak += remark_if_broad(result, f"The entry at {entry.place}")
        return result

    def remarks(self) -> list[str]:
        lines = [f"{entry.place} matches no case of this run: {entry.name}" for entry in self._unmatched]
        more = [f"... and {len(lines) - _SHOWN_ENTRIES} more such entries."] * (len(lines) > _SHOWN_ENTRIES)
        return lines[:_SHOWN_ENTRIES] + more

    def _add(self, line: str, place: str) -> None:
        found = _LINE.fullmatch(line)
        if not found or found["kind"].lower() not in _KINDS:
            raise UsageError(
                f"{place}: cannot read {line[:200]!r}. Write one of {', '.join(_KINDS)}, then a name or a pattern, "
                "as in `fail CL/Scale/*NHWC*  # why`."
            )
        try:
            name = json.loads(found["quoted"]) if found["quoted"] else found["plain"].rstrip()
        except ValueError:
            raise UsageError(f"{place}: a quoted name is a JSON string, so write a backslash as \\\\.") from None
        causes = frozenset(filter(None, (found["causes"] or "").lower().split(",")))
        if unknown := sorted(causes - set(NAMEABLE_KINDS)):
            raise UsageError(f"{place}: {unknown[0]!r} is no kind of failure. Choose from {', '.join(NAMEABLE_KINDS)}.")
        entry = Entry(found["kind"].lower(), name, place, (found["comment"] or "").strip(), causes)
        self._unmatched[entry] = None
        if found["quoted"] or "*" not in name:
            if name in self._by_name:
                del self._unmatched[self._by_name[name]]
            self._by_name[name] = entry
        else:
            self._patterns.append(entry)


def extend_baseline(path: Path, results: Iterable[Result]) -> int:
    """Add an entry for each failure that the file does not cover yet, and count them."""
    text = _read(path) if path.exists() else ""
    known = Baseline(path) if text else None
    kinds = {status: kind for kind, status in _EXPECTED.items()} | {Outcome.FLAKY: "flaky"}
    lines = []
    for result in results:
        status, entry = result.before_baseline or result.status, known and known.entry_for(result.name)
        if status not in kinds or not can_be_excused(result):
            continue
        if entry and entry.kind in (kinds[status], "flaky", "skip") and entry.covers(result):
            continue
        causes = f":{','.join(sorted(kinds_of(result)))}" if kinds_of(result) & TO_BE_NAMED.keys() else ""
        needs_quotes = re.search(r'\*|\s#|\s\s|^["#\s]|\s$', result.name)
        lines.append(f"{kinds[status]}{causes} {json.dumps(result.name) if needs_quotes else result.name}\n")
    with explained(f"Cannot write {path}"), path.open("a", encoding="utf-8") as file:
        file.writelines([_INTRODUCTION if not text else "" if text.endswith("\n") else "\n", *lines])
    return len(lines)


def _judged(entry: Entry, result: Result) -> Outcome | None:
    if entry.kind == "skip":
        return Outcome.SKIPPED
    if not entry.covers(result):
        return None
    if entry.kind == "flaky":
        return Outcome.FLAKY if result.status in FAILING else None
    if result.status is Outcome.SUCCESS:
        return Outcome.UNEXPECTED_PASS
    return Outcome.EXPECTED_FAILURE if result.status is _EXPECTED[entry.kind] else None


def _read(path: Path) -> str:
    try:
        with explained(f"Cannot read the baseline {path}"):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"The baseline {path} is not UTF-8 text. Save it as UTF-8.") from None
