"""Excuses for mutants that cannot change a result: in a file beside the suite, or marked in the kernel."""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..files import explained
from ..mutation import KINDS, UsedText
from ..places import located, shortened
from .directives import outline_of
from .mutants import Mutant

FILE_NAME = "equivalent-mutants.toml"

_MARK = re.compile(r"equivalent mutants?\b\s*(?:\((?P<kinds>[^)]*)\))?\s*(?::(?P<reason>.*))?", re.IGNORECASE)
_KEYS = ("file", "before", "after", "reason")


@dataclass(frozen=True)
class Excuse:
    where: str
    file: Path
    before: str
    after: str
    reason: str
    occurrence: int | None  # among mutants that look alike, from 1


def excuses_in(suites: Iterable[Path]) -> list[Excuse]:
    """Those that lie beside these files."""
    files = sorted({suite.with_name(FILE_NAME) for suite in set(suites)})
    return [excuse for file in files if file.exists() for excuse in _read(file)]


def apply_excuses(excuses: Sequence[Excuse], mutants: Sequence[Mutant], files: Iterable[str]) -> list[str]:
    """Give each its reason. The answer has a line for each that is out of date, if its file is in use or is gone."""
    alike: defaultdict[tuple[Path, str, str], list[Mutant]] = defaultdict(list)
    for mutant in mutants if excuses else ():
        alike[_look(Path(mutant.text.file), mutant.before, mutant.after)].append(mutant)
    in_use, complaints = set(map(Path, files)), []
    for excuse in excuses:
        found = alike[_look(excuse.file, excuse.before, excuse.after)]
        if excuse.occurrence:
            found = found[excuse.occurrence - 1 : excuse.occurrence]
        if len(found) == 1:
            found[0].reason = excuse.reason
        elif found:
            complaints.append(f"{excuse.where} matches {len(found)} mutants. Say which, with occurrence = 1 or more.")
        elif excuse.file in in_use or not os.path.exists(excuse.file):  # noqa: PTH110 - this one never raises
            complaints.append(f"{excuse.where} no longer matches a mutant of {shortened(excuse.file)}: {excuse.after}")
    return complaints


def apply_marks(mutants: Sequence[Mutant]) -> None:
    like_c = {mutant.text.key: mutant.text for mutant in mutants if not mutant.text.function}
    reasons = {key: dict(_marks(text)) for key, text in like_c.items()}
    for mutant in mutants:
        if marked := reasons.get(mutant.text.key):
            mutant.reason = marked.get((mutant.line, mutant.fault.kind), "")


def _read(file: Path) -> Iterator[Excuse]:
    with explained(f"Cannot read {shortened(file)}"):
        content = file.read_bytes()
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{shortened(file)} is not TOML in UTF-8: {error}.") from None
    entries = tables.pop("mutant", [])
    if tables or not isinstance(entries, list):
        raise UsageError(f"{shortened(file)} holds only entries that start with [[mutant]].")
    for number, entry in enumerate(entries, start=1):
        where = f"{shortened(file)}: entry {number}"
        occurrence = entry.pop("occurrence", None) if isinstance(entry, dict) else None
        is_whole = (
            isinstance(entry, dict) and entry.keys() == set(_KEYS) and all(type(entry[key]) is str for key in _KEYS)
        )
        if not (
            is_whole
            and entry["reason"].strip()
            and "\0" not in entry["file"]
            and (occurrence is None or (type(occurrence) is int and occurrence > 0))
        ):
            raise UsageError(f"{where} needs the texts {', '.join(_KEYS)}, and may have an occurrence from 1 on.")
        kernel = (file.parent / entry["file"]).resolve()
        yield Excuse(where, kernel, entry["before"], entry["after"], entry["reason"], occurrence)


def _look(file: Path, before: str, after: str) -> tuple[Path, str, str]:
    """Blanks and comments may change."""
    ignored = r"\s+|#.*" if file.suffix == ".py" else r"\s+|//.*|/\*.*?(\*/|$)"
    return file, re.sub(ignored, "", before), re.sub(ignored, "", after)


def _marks(used: UsedText) -> Iterator[tuple[tuple[int, str], str]]:
    """A mark after code is for that line. One on a line of its own is for the next line of code."""
    text, outline = used.text, outline_of(used.text)
    for start, comment in outline.comments:
        if not (mark := _MARK.match(comment[2:].removesuffix("*/").strip())):
            continue
        kinds = [kind.strip().lower() for kind in mark["kinds"].split(",")] if mark["kinds"] else KINDS
        if not (mark["reason"] or "").strip() or not set(kinds) <= set(KINDS):
            place = located(used.file, used.line + text.count("\n", 0, start))
            raise UsageError(
                f"{place}: write `// equivalent mutant: REASON` or `// equivalent mutant (KIND): REASON`. "
                f"The kinds are {', '.join(KINDS)}."
            )
        stands_alone = not text[text.rfind("\n", 0, start) + 1 : start].strip()
        code = re.compile(r"^(?![ \t]*#(?![ \t]*define))[ \t]*\S", re.MULTILINE).search(outline.bare, start + 1)
        marked = code.end() if stands_alone and code else start
        for kind in kinds:
            yield (used.line + text.count("\n", 0, marked), kind), mark["reason"].strip()
