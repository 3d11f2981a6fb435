"""What `kerncheck mutate` prints and saves."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ...reports.screen import Screen
from .mutants import Fate, Mutant

_FORMAT_VERSION = 2
_LISTED_NAMES = 8


class Score:
    """The percentage of valid mutants that were caught. `adjusted` leaves out those that are marked equivalent."""

    def __init__(self, mutants: Iterable[Mutant]) -> None:
        self.counts = Counter(mutant.fate for mutant in mutants)
        self._caught = self.counts[Fate.CAUGHT] + self.counts[Fate.CRASHED] + self.counts[Fate.HUNG]
        self._valid = self._caught + self.counts[Fate.SURVIVED] + self.counts[Fate.EQUIVALENT]
        self.raw = _percent(self._caught, self._valid)
        self.adjusted = _percent(self._caught, self._valid - self.counts[Fate.EQUIVALENT])

    def __str__(self) -> str:
        count = self.counts
        text = f"{_shown(self.raw)} ({self._caught} of {self._valid} caught)"
        if count[Fate.EQUIVALENT]:
            text += f", or {_shown(self.adjusted)} without {count[Fate.EQUIVALENT]} marked equivalent"
        asides = {
            Fate.CRASHED: "caught by a crash",
            Fate.HUNG: "caught by a hang",
            Fate.INVALID: "did not compile",
            Fate.NEVER_BUILT: "never built",
        }
        return "; ".join([text, *(f"{count[fate]} {words}" for fate, words in asides.items() if count[fate])])

    def as_json(self) -> dict[str, Any]:
        return {
            "score": self.raw,
            "score_without_equivalent": self.adjusted,
            **{fate: self.counts[fate] for fate in Fate},
        }


def print_scores(screen: Screen, mutants: Sequence[Mutant], stale_excuses: Sequence[str]) -> None:
    for mutant in mutants:
        if mutant.fate is Fate.SURVIVED:
            screen.line(f"{mutant.file}:{mutant.line}: survived ({mutant.fault.kind})", "bold")
            screen.line(f"- {mutant.before}", "red", indent=2)
            screen.line(f"+ {mutant.after}", "green", indent=2)
    for file, in_file in _by_file(mutants).items():
        if lines := sorted({mutant.line for mutant in in_file if mutant.fate is Fate.NEVER_BUILT}):
            screen.line(f"{file}: never built: line {', '.join(map(str, lines))}", "yellow")
        if names := _not_reached(in_file):
            more = f" and {len(names) - _LISTED_NAMES} more" if len(names) > _LISTED_NAMES else ""
            screen.line(f"{file}: not reached: {', '.join(names[:_LISTED_NAMES])}{more}", "dim")
    for complaint in stale_excuses:
        screen.line(complaint, "yellow")
    screen.line()
    for file, in_file in _by_file([mutant for mutant in mutants if mutant.fate is not Fate.NOT_REACHED]).items():
        screen.line(f"{file}: {Score(in_file)}")
    screen.line(f"Mutation score: {Score(mutants)}", "bold")


def scores_as_json(mutants: Sequence[Mutant], **facts: object) -> dict[str, Any]:
    return {
        "format_version": _FORMAT_VERSION,
        **facts,
        **Score(mutants).as_json(),
        "kernels": {file: Score(in_file).as_json() for file, in_file in _by_file(mutants).items()},
        "mutants": list(map(_mutant_as_json, mutants)),
    }


def _mutant_as_json(mutant: Mutant) -> dict[str, Any]:
    keys = "file", "line", "within", "before", "after", "fate", "caught_by", "reason"
    return {"kind": mutant.fault.kind} | {key: getattr(mutant, key) for key in keys}


def _not_reached(mutants: Sequence[Mutant]) -> list[str]:
    return list(dict.fromkeys(mutant.within for mutant in mutants if mutant.fate is Fate.NOT_REACHED))


def _by_file(mutants: Sequence[Mutant]) -> dict[str, list[Mutant]]:
    ordered = sorted(mutants, key=lambda mutant: mutant.file)
    return {file: list(in_file) for file, in_file in itertools.groupby(ordered, lambda mutant: mutant.file)}


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _shown(percent: float | None) -> str:
    """The score as text, rounded down, so that one below a gate never prints as the gate."""
    return "no score" if percent is None else f"{int(percent * 10 + 1e-9) / 10:.1f}%"
