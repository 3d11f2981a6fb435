"""`--only FILE[:LINES]`."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import UsageError
from .mutants import Mutant

_PLACE = re.compile(r"(?P<file>.+?)(?::(?P<lines>\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*))?", re.DOTALL)


def narrowed(mutants: Sequence[Mutant], places: Sequence[str], kinds: Sequence[str]) -> list[Mutant]:
    """Raises UsageError for a place at which no kernel reaches a mutant."""
    chosen: set[int] = set()
    for place in places:
        found = _at(place, mutants)
        if not any(mutant.builds for mutant in found):
            files = ", ".join(sorted({mutant.file for mutant in mutants if mutant.builds}))
            raise UsageError(f"--only: no kernel reaches a mutant at {place!r}. Write FILE or FILE:3-9,12, of {files}.")
        chosen.update(map(id, found))
    return [each for each in mutants if (not places or id(each) in chosen) and (not kinds or each.fault.kind in kinds)]


def _at(place: str, mutants: Sequence[Mutant]) -> list[Mutant]:
    """The file may be given by the end of its path."""
    if not (parts := _PLACE.fullmatch(place)):
        return []
    file, spans = Path(parts["file"]), [span.split("-") for span in (parts["lines"] or "0-999999999").split(",")]
    paths = {mutant.text.file for mutant in mutants}
    matching = {path for path in paths if Path(path) == file.resolve() or path.endswith(f"/{file}")}
    in_file = (mutant for mutant in mutants if mutant.text.file in matching)
    return [mutant for mutant in in_file if any(int(span[0]) <= mutant.line <= int(span[-1]) for span in spans)]
