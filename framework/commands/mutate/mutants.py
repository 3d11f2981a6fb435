"""A mutant is one fault in one kernel source, with what became of it.

Mutants come from the traces of the unchanged suite's builds. Many builds may share a text, so a mutant is made once,
and lists the builds whose kernel reaches it. One that none reaches has its fate from the start: NEVER_BUILT if an `#if`
has always left it out of code that is in use, and otherwise NOT_REACHED.
"""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from ...host.files import explained
from ...host.places import located, shortened
from ...host.preprocessing import Expander, text_map_of
from ...model.errors import UsageError
from ...model.mutation import KINDS, Fault, Trace, UsedText
from .faults import faults_in
from .syntax import CodePiece, Kind, names_of, pieces_of, reach_of

EXCUSES_FILE = "equivalent-mutants.toml"
_PLACE = re.compile(r"(?P<file>.+?)(?::(?P<lines>\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*))?", re.DOTALL)
_MARK = re.compile(r"equivalent mutants?\b\s*(?:\((?P<kinds>[^)]*)\))?\s*(?::(?P<reason>.*))?", re.IGNORECASE)
_EXCUSE_KEYS = ("file", "before", "after", "reason")


class Fate(StrEnum):
    """What has become of a mutant."""

    CAUGHT = "caught"
    CRASHED = "crashed"
    HUNG = "hung"
    SURVIVED = "survived"
    EQUIVALENT = "equivalent"
    INVALID = "invalid"
    NEVER_BUILT = "never_built"
    NOT_REACHED = "not_reached"


@dataclass
class Mutant:
    """One fault in one text."""

    text: UsedText
    fault: Fault
    within: str  # the name of its function, variable or macro
    builds: set[str] = field(default_factory=set)  # those whose kernel reaches it
    fate: Fate = Fate.NEVER_BUILT
    reason: str = ""  # why its author calls it equivalent
    caught_by: str = ""

    @property
    def file(self) -> str:
        return shortened(self.text.file)

    @property
    def line(self) -> int:
        return self.text.line + self.text.text.count("\n", 0, self.fault.start)

    @property
    def before(self) -> str:
        return self._line_in(self.text.text)

    @property
    def after(self) -> str:
        return re.sub(r"([-+])  ", r"\1 ", self._line_in(self.fault.planted_in(self.text.text)))

    def _line_in(self, text: str) -> str:
        return text[text.rfind("\n", 0, self.fault.start) + 1 :].partition("\n")[0].strip()


def mutants_of(traces: Mapping[str, Trace]) -> list[Mutant]:
    """The mutants in all texts of these builds, also where no kernel gets."""
    like_c = {build: trace for build, trace in traces.items() if not any(text.function for text in trace.texts)}
    others = {build: trace for build, trace in traces.items() if build not in like_c}
    mutants = [*_parsed(like_c), *_given(others)]
    return sorted(mutants, key=lambda mutant: (mutant.text.file, mutant.text.line, mutant.fault.start))


def _given(traces: Mapping[str, Trace]) -> Iterable[Mutant]:
    """The mutants of texts whose backend has found the faults."""
    mutants: dict[tuple[str, Fault], Mutant] = {}
    for build, trace in traces.items():
        for text in trace.texts:
            for fault in text.faults:
                mutants.setdefault((text.key, fault), Mutant(text, fault, text.function)).builds.add(build)
    return mutants.values()


def _parsed(traces: Mapping[str, Trace]) -> Iterable[Mutant]:
    """The mutants of C-like texts."""
    mutants: dict[tuple[str, Fault], Mutant] = {}
    built: defaultdict[str, set[int]] = defaultdict(set)  # the regions of each text
    mentioned: set[str] = set()
    for build, trace in traces.items():
        pieces = {piece: text for text in trace.texts for piece in pieces_of(text.text, frozenset(text.regions))}
        reach = reach_of(trace.kernel, trace.defines, list(pieces))
        mentioned |= reach.names
        for piece, text in pieces.items():
            if piece in reach.pieces:
                name = _name_of(piece)
                for fault in faults_in(piece, text.text):
                    mutants.setdefault((text.key, fault), Mutant(text, fault, name)).builds.add(build)
        for text in trace.texts:
            built[text.key].update(text.regions)
    for text in {text.key: text for trace in traces.values() for text in trace.texts}.values():
        reached = [mutant.fault.start for mutant in mutants.values() if mutant.text.key == text.key]
        for mutant in _left_over(text, built[text.key], reached, mentioned):
            mutants.setdefault((text.key, mutant.fault), mutant)
    return mutants.values()


def _left_over(text: UsedText, built: set[int], reached: list[int], mentioned: set[str]) -> Iterator[Mutant]:
    """The mutants of a text that no build reaches. `reached` has the offsets of the others."""
    text_map = text_map_of(text.text)
    for piece in pieces_of(text.text, frozenset(region for _, region in text_map.regions)):
        name = _name_of(piece)
        is_reached = any(piece.start <= offset < piece.end for offset in reached)
        for fault in faults_in(piece, text.text):
            is_built = text_map.region_at(fault.start) in built
            if not is_built and (is_reached or name in mentioned):
                yield Mutant(text, fault, name, fate=Fate.NEVER_BUILT)
            elif not is_reached:
                yield Mutant(text, fault, name, fate=Fate.NOT_REACHED)


def _name_of(piece: CodePiece) -> str:
    names = names_of(piece, Expander([])) if piece.kind is Kind.FUNCTION else [piece.name]
    return next(filter(None, names), "operator")


def narrowed(mutants: Sequence[Mutant], places: Sequence[str], kinds: Sequence[str]) -> list[Mutant]:
    """The mutants that `--only` and `--kind` leave. Raises UsageError for a place at which no kernel reaches one."""
    chosen: set[int] = set()
    for place in places:
        found = _at(place, mutants)
        if not any(mutant.builds for mutant in found):
            files = ", ".join(sorted({mutant.file for mutant in mutants if mutant.builds}))
            raise UsageError(f"--only: no kernel reaches a mutant at {place!r}. Write FILE or FILE:3-9,12, of {files}.")
        chosen.update(map(id, found))
    return [each for each in mutants if (not places or id(each) in chosen) and (not kinds or each.fault.kind in kinds)]


def _at(place: str, mutants: Sequence[Mutant]) -> list[Mutant]:
    """The mutants at `FILE[:LINES]`. The file may be given by the end of its path."""
    if not (parts := _PLACE.fullmatch(place)):
        return []
    file, spans = Path(parts["file"]), [span.split("-") for span in (parts["lines"] or "0-999999999").split(",")]
    paths = {mutant.text.file for mutant in mutants}
    matching = {path for path in paths if Path(path) == file.resolve() or path.endswith(f"/{file}")}
    in_file = (mutant for mutant in mutants if mutant.text.file in matching)
    return [mutant for mutant in in_file if any(int(span[0]) <= mutant.line <= int(span[-1]) for span in spans)]


# Excuses for mutants that cannot change a result: in a file beside the suite, or marked in the kernel.


@dataclass(frozen=True)
class Excuse:
    """One entry of a file of excuses."""

    where: str
    file: Path
    before: str
    after: str
    reason: str
    occurrence: int | None  # among mutants that look alike, from 1


def excuses_in(suites: Iterable[Path]) -> list[Excuse]:
    """The excuses that lie beside these files."""
    files = sorted({suite.with_name(EXCUSES_FILE) for suite in set(suites)})
    return [excuse for file in files if file.exists() for excuse in _read(file)]


def apply_excuses(excuses: Sequence[Excuse], mutants: Sequence[Mutant], files: Iterable[str]) -> list[str]:
    """Give each excused mutant its reason.

    The answer has a line for each excuse that matches several mutants, or none though its file is in use or is gone.
    """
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
        is_occurrence_valid = occurrence is None or (type(occurrence) is int and occurrence > 0)
        if not (_is_whole(entry) and is_occurrence_valid):
            keys = ", ".join(_EXCUSE_KEYS)
            raise UsageError(f"{where} needs the texts {keys}, and may have an occurrence from 1 on.")
        kernel = (file.parent / entry["file"]).resolve()
        yield Excuse(where, kernel, entry["before"], entry["after"], entry["reason"], occurrence)


def _is_whole(entry: object) -> bool:
    if not (isinstance(entry, dict) and entry.keys() == set(_EXCUSE_KEYS)):
        return False
    are_texts = all(type(value) is str for value in entry.values())
    return are_texts and bool(entry["reason"].strip()) and "\0" not in entry["file"]


def _look(file: Path, before: str, after: str) -> tuple[Path, str, str]:
    """What an excuse knows its mutant by. Blanks and comments may change."""
    ignored = r"\s+|#.*" if file.suffix == ".py" else r"\s+|//.*|/\*.*?(\*/|$)"
    return file, re.sub(ignored, "", before), re.sub(ignored, "", after)


def _marks(used: UsedText) -> Iterator[tuple[tuple[int, str], str]]:
    """The reason for each line and kind that a comment marks as equivalent.

    A mark after code is for that line. One on a line of its own is for the next line of code.
    """
    text, text_map = used.text, text_map_of(used.text)
    for start, comment in text_map.comments:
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
        code = re.compile(r"^(?![ \t]*#(?![ \t]*define))[ \t]*\S", re.MULTILINE).search(text_map.bare, start + 1)
        marked = code.end() if stands_alone and code else start
        for kind in kinds:
            yield (used.line + text.count("\n", 0, marked), kind), mark["reason"].strip()
