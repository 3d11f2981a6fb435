"""One line of a baseline: how it is read and written, and what it makes of a result."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from ..conditions import Condition, conditions_named
from ..enums import FAILING, FailureKind, Outcome
from ..errors import UsageError
from ..excuses import NAMEABLE_KINDS, can_be_excused, kinds_of
from ..records import Result

_LINE = re.compile(
    r"""
    (?P<kind> \w+ ) (?: : (?P<causes> [\w,]* ) )? \s+
    (?P<limits> (?: \[ \s* \w+ \s* = [^\]]* \] \s* )* )
    (?:
        (?P<quoted> "(?: \\. | [^"\\] )*" ) \s*
      | (?P<plain> [^\s#] .*? )
    )
    (?: \s\# (?P<comment> .* ) )?
    """,
    re.VERBOSE,
)
_LIMIT = re.compile(r"\[\s*(\w+)\s*=([^\]]*)\]")
_NEEDS_QUOTES = re.compile(r'\*|\s#|\s\s|^["#\s\[]|\s$')  # or it would read as a pattern, a comment or another name


class EntryKind(StrEnum):
    FAIL = auto()
    CRASH = auto()
    TIMEOUT = auto()
    FLAKY = auto()
    SKIP = auto()


KIND_FOR = {
    Outcome.FAILED: EntryKind.FAIL,
    Outcome.CRASHED: EntryKind.CRASH,
    Outcome.TIMEOUT: EntryKind.TIMEOUT,
    Outcome.FLAKY: EntryKind.FLAKY,
}


@dataclass(frozen=True)
class Entry:
    kind: EntryKind
    name: str
    causes: frozenset[str]  # the kinds of failure that it names; none means any
    conditions: frozenset[str]  # if any, it speaks only of failures under these
    device: str = ""  # if it speaks only of cases that run on a device with this in its name
    is_pattern: bool = False
    comment: str = ""
    place: str = ""

    @property
    def _words_before_name(self) -> str:
        words = [f"{self.kind}:{','.join(sorted(self.causes))}" if self.causes else self.kind]
        if self.device:
            words.append(f"[device={self.device}]")
        if self.conditions:
            words.append(f"[under={','.join(name for name in Condition if name in self.conditions)}]")
        return " ".join(words)

    @property
    def line(self) -> str:
        words = [self._words_before_name, json.dumps(self.name) if _NEEDS_QUOTES.search(self.name) else self.name]
        if self.comment:
            words.append(f" # {self.comment}")
        return f"{' '.join(words)}\n"

    def is_for(self, devices: Mapping[str, str]) -> bool:
        return not self.device or any(self.device.casefold() in name.casefold() for name in devices.values())

    @property
    def reason(self) -> str:
        explanation = self.comment or f"{self._words_before_name} {self.name}"
        return f"{self.place}: {explanation}"

    def covers(self, result: Result) -> bool:
        """Whether it names all kinds of failure that the result has, and all conditions that it fails under."""
        if self.conditions and not self._covers_conditions(result):
            return False
        return can_be_excused(result) and (not self.causes or kinds_of(result) <= self.causes)

    def _covers_conditions(self, result: Result) -> bool:
        """A pass is news only if the conditions were tried."""
        if not result.failures:
            return self.conditions <= set(result.conditions)
        return bool(result.failing_conditions) and self.conditions >= set(result.failing_conditions)

    def status_for(self, result: Result, is_sanitizing: bool) -> Outcome | None:
        """None leaves the result as it is."""
        if self.kind is EntryKind.SKIP:
            return Outcome.SKIPPED
        if not self.covers(result):
            return None
        if self.kind is EntryKind.FLAKY:
            return Outcome.FLAKY if result.status in FAILING else None
        if result.status is Outcome.SUCCESS:
            could_have_failed = is_sanitizing or FailureKind.SANITIZER not in self.causes
            return Outcome.UNEXPECTED_PASS if could_have_failed else None
        return Outcome.EXPECTED_FAILURE if KIND_FOR.get(result.status) is self.kind else None


def parse_entry(line: str, place: str) -> Entry:
    found = _LINE.fullmatch(line)
    if not found or found["kind"].lower() not in list(EntryKind):
        raise UsageError(
            f"{place}: cannot read {line[:200]!r}. Write one of {', '.join(EntryKind)}, then a name or a pattern, "
            "as in `fail CL/Scale/*NHWC*  # why`."
        )
    name = _unquoted(found["quoted"], place) if found["quoted"] else found["plain"].rstrip()
    kind = EntryKind(found["kind"].lower())
    limits = _limits(found["limits"], place)
    named = [word.strip() for word in limits["under"].lower().split(",")] if "under" in limits else []
    if named and kind is EntryKind.SKIP:
        raise UsageError(f"{place}: a skip takes no condition. Give the test not_under= instead.")
    return Entry(
        kind=kind,
        conditions=conditions_named(named, place),
        device=limits.get("device", ""),
        name=name,
        is_pattern=not found["quoted"] and "*" in name,
        causes=_causes(found["causes"] or "", place),
        comment=(found["comment"] or "").strip(),
        place=place,
    )


def _limits(text: str, place: str) -> dict[str, str]:
    found = [(key.lower(), value.strip()) for key, value in _LIMIT.findall(text)]
    limits = dict(found)
    is_sound = all(value and "=" not in value for value in limits.values())
    if not (is_sound and len(limits) == len(found) and limits.keys() <= {"device", "under"}):
        raise UsageError(
            f"{place}: cannot read {text.strip()}. Write [device=TEXT], [under=CONDITION], or one of each."
        )
    if re.fullmatch(r"[a-z_]+:\d+", limits.get("device", "")):
        raise UsageError(f"{place}: an id means other devices on other machines. Write part of the device's name.")
    if re.search(r",\S", limits.get("device", "")):
        raise UsageError(f"{place}: [device=] takes one device. Write an entry for each.")
    return limits


def _unquoted(text: str, place: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        raise UsageError(f"{place}: a quoted name is a JSON string, so write a backslash as \\\\.") from None


def _causes(text: str, place: str) -> frozenset[str]:
    causes = frozenset(cause for cause in text.lower().split(",") if cause)
    if unknown := sorted(causes - set(NAMEABLE_KINDS)):
        raise UsageError(f"{place}: {unknown[0]!r} is no kind of failure. Choose from {', '.join(NAMEABLE_KINDS)}.")
    return causes
