"""From compute-sanitizer's log to failures."""

import re

from kerncheck.framework.enums import FailureKind
from kerncheck.framework.errors import MachineError
from kerncheck.framework.places import located, source_line
from kerncheck.framework.records import Failure

_PREFIX = re.compile(r"^=========(?: |$)", re.MULTILINE)
_PLACE = re.compile(r" in (\S.*?):(\d+)(?: \[\d+ hazards\])?$", re.MULTILINE)
_ACCESS = re.compile(r"Invalid (?:__\w+__ )?(read|write|atomic)")
_DETAIL = re.compile(r"^\s*((?:by thread|and is \d).*)", re.MULTILINE)
_REFUSAL = re.compile(r"^=+ (?:Error: |Internal Sanitizer Error: )(?!Race)(.*)", re.MULTILINE)
_SHOWN_FAULTS = 5


def check_consent(log: str) -> None:
    """Raises MachineError if the tool says that it cannot do its work."""
    if found := _REFUSAL.search(log):
        raise MachineError(f"compute-sanitizer cannot check this GPU, so --sanitize cannot. It says: {found[1]}")


def failures_in(log: str, marker: str) -> list[Failure]:
    """One for each kind and place, since each thread has its own report. The kernel `marker` is left out."""
    faults: dict[object, Failure] = {}
    for entry in re.split(r"\n(?=\S)", _PREFIX.sub("", log)):
        if marker not in entry and " at " in entry and not entry.startswith(" "):
            key = entry.partition(" at ")[0], frozenset(_PLACE.findall(entry))
            if key not in faults and len(faults) < _SHOWN_FAULTS:
                faults[key] = _failure(entry)
    return list(faults.values())


def _failure(entry: str) -> Failure:
    places = list(dict.fromkeys((file, int(line)) for file, line in _PLACE.findall(entry)))
    headline = re.sub(r"\+0x\w+", "", _PLACE.sub("", entry.partition("\n")[0]))
    details = [re.sub(r" at 0x\w+", "", detail) for detail in _DETAIL.findall(entry)]
    lines = [f"The sanitizer found {_kind_of(entry)}.", " ".join([headline, *details])]
    lines += [f"{located(file, line)}: {source_line(file, line)}" for file, line in places]
    return Failure(FailureKind.SANITIZER, "\n".join(lines), located(*places[0]) if places else "")


def _kind_of(entry: str) -> str:
    if "Race reported" in entry:
        return "a data race (is a barrier missing?)"
    if not (access := _ACCESS.match(entry)):
        return "a fault"
    return f"a misaligned {access[1]}" if "is misaligned" in entry else f"an out-of-bounds {access[1]}"
