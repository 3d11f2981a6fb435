"""A mutant is one fault in one kernel source, with what became of it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from ..mutation import Fault, Trace, UsedText
from ..places import shortened
from ..preprocessing import Expander
from .directives import outline_of
from .faults import faults_in
from .reach import names_of, reach_of
from .syntax import Kind, Piece, pieces_of


class Fate(StrEnum):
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
    """In all texts of these builds, also where no kernel gets."""
    like_c = {build: trace for build, trace in traces.items() if not any(text.function for text in trace.texts)}
    others = {build: trace for build, trace in traces.items() if build not in like_c}
    return sorted([*_parsed(like_c), *_given(others)], key=lambda mutant: (mutant.text[:2], mutant.fault.start))


def _given(traces: Mapping[str, Trace]) -> Iterable[Mutant]:
    mutants: dict[tuple[str, Fault], Mutant] = {}
    for build, trace in traces.items():
        for text in trace.texts:
            for fault in text.faults:
                mutants.setdefault((text.key, fault), Mutant(text, fault, text.function)).builds.add(build)
    return mutants.values()


def _parsed(traces: Mapping[str, Trace]) -> Iterable[Mutant]:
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
    outline = outline_of(text.text)
    for piece in pieces_of(text.text, frozenset(region for _, region in outline.regions)):
        name = _name_of(piece)
        is_reached = any(piece.start <= offset < piece.end for offset in reached)
        for fault in faults_in(piece, text.text):
            is_built = outline.region_at(fault.start) in built
            if not is_built and (is_reached or name in mentioned):
                yield Mutant(text, fault, name, fate=Fate.NEVER_BUILT)
            elif not is_reached:
                yield Mutant(text, fault, name, fate=Fate.NOT_REACHED)


def _name_of(piece: Piece) -> str:
    names = names_of(piece, Expander([])) if piece.kind is Kind.FUNCTION else [piece.name]
    return next(filter(None, names), "operator")
