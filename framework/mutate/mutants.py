"""A mutant is one fault in one kernel source, with what became of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from ..errors import UsageError
from ..mutation import Fault
from ..places import located, shortened
from .faults import KINDS, find_faults
from .lexer import Lexed, lex

_MARK = re.compile(r"equivalent mutants?\b\s*(?:\((?P<kinds>[^)]*)\))?\s*(?::(?P<reason>.*))?", re.IGNORECASE)


class Fate(StrEnum):
    CAUGHT = "caught"
    CRASHED = "crashed"
    HUNG = "hung"
    SURVIVED = "survived"
    EQUIVALENT = "equivalent"
    INVALID = "invalid"
    NEVER_BUILT = "never_built"


@dataclass
class Mutant:
    source: str  # the key of its text
    file: str
    line: int
    region: int
    fault: Fault
    before: str
    after: str
    reason: str  # why its author calls it equivalent
    fate: Fate = Fate.NEVER_BUILT
    caught_by: str = ""


def mutants_of(source: str, file: str, first_line: int, text: str) -> Iterator[Mutant]:
    lexed, lines = lex(text), text.split("\n")
    reasons = _marks(file, first_line, text, lexed)
    for fault in find_faults(text, lexed):
        index = text.count("\n", 0, fault.start)
        after = re.sub(r"([-+])  ", r"\1 ", fault.planted_in(text).split("\n")[index].strip())
        reason = reasons.get((index, fault.kind), "")
        yield Mutant(
            source,
            shortened(file),
            first_line + index,
            lexed.region_at(fault.start),
            fault,
            lines[index].strip(),
            after,
            reason,
        )


def _marks(file: str, first_line: int, text: str, lexed: Lexed) -> dict[tuple[int, str], str]:
    """A mark after code is for that line. One on a line of its own is for the next line of code."""
    reasons: dict[tuple[int, str], str] = {}
    starts = sorted(token.start for tokens in (lexed.code, *lexed.macros) for token in tokens)
    for start, comment in lexed.comments:
        if not (mark := _MARK.match(comment[2:].removesuffix("*/").strip())):
            continue
        kinds = [kind.strip().lower() for kind in mark["kinds"].split(",")] if mark["kinds"] else KINDS
        if not (mark["reason"] or "").strip() or not set(kinds) <= set(KINDS):
            place = located(file, first_line + text.count("\n", 0, start))
            raise UsageError(
                f"{place}: write `// equivalent mutant: REASON` or `// equivalent mutant (KIND): REASON`. "
                f"The kinds are {', '.join(KINDS)}."
            )
        stands_alone = not text[text.rfind("\n", 0, start) + 1 : start].strip()
        marked = next((offset for offset in starts if offset > start), start) if stands_alone else start
        reasons |= {(text.count("\n", 0, marked), kind): mark["reason"].strip() for kind in kinds}
    return reasons
