"""Conditions: harsher worlds in which a case that has passed runs again.

The code that could make a thing harsher asks `Stress.meets`. In the plain run the answer is no, and the question is
noted. So the plain run finds out which trials would change anything, and only those are made.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from .errors import UsageError


class Condition(StrEnum):
    """In the order in which they are tried."""

    UNALIGNED = auto()  # before FENCED, whose C pointers are unaligned too
    FENCED = auto()
    DIRTY = auto()
    TIES = auto()
    OFFSET = auto()
    TINY = auto()
    STRIDED = auto()
    WIDE = auto()
    SPECIAL = auto()
    IN_PLACE = auto()
    AGAIN = auto()


RESCALING = frozenset({Condition.OFFSET, Condition.TINY, Condition.WIDE})
OF_DATA = RESCALING | {Condition.TIES, Condition.SPECIAL}
DEFAULTS = frozenset(Condition) - {Condition.WIDE, Condition.SPECIAL, Condition.IN_PLACE, Condition.AGAIN}


def conditions_named(names: Collection[object], option: str) -> frozenset[Condition]:
    """Raises UsageError, which starts with `option`."""
    for name in names:
        if name not in list(Condition):
            raise UsageError(f"{option}: there is no condition {name!r}. Choose from {', '.join(Condition)}.")
    return frozenset(Condition(str(name)) for name in names)


def asked_for(stress: bool, under: Collection[str]) -> frozenset[Condition]:
    """By `--stress` and `--under`."""
    defaults = DEFAULTS if stress else frozenset()
    return defaults | conditions_named(under, "--under") if under else defaults


class When(Enum):
    """A trial is made."""

    ALWAYS = auto()
    AS_FALLBACK = auto()  # if those before it could judge nothing
    IF_DERIVED = auto()  # if all references of the case are tracked, since no written tolerance would bear it


@dataclass(frozen=True)
class Trial:
    """One more run of a case. A condition may take several, such as one for each end of the buffers."""

    condition: Condition
    variant: Hashable
    words: str = field(compare=False)  # what it changes
    when: When = field(default=When.ALWAYS, compare=False)

    @property
    def preamble(self) -> str:
        return f"The case passes plainly, and fails under `{self.condition}` ({self.words}):"


class Stress:
    """The conditions of one run of a case. It is false if there are none."""

    def __init__(self, wanted: Collection[Condition] = (), excused: Mapping[Condition, str] | None = None) -> None:
        self.excused = excused or {}  # by the test's not_under, with the reasons
        self.trial: Trial | None = None
        self.draws = 0  # of arrays, so far
        self.partly_unwritten: set[int] = set()  # the outputs that the plain run has left so, by their poison's seed
        self._wanted = wanted
        self._possible: dict[Trial, None] = {}
        self._obstacles: dict[Condition, str] = {}

    def __bool__(self) -> bool:
        return bool(self._wanted or self.trial)

    @property
    def condition(self) -> Condition | None:
        """None in a plain run."""
        return self.trial.condition if self.trial else None

    def wants(self, condition: Condition) -> bool:
        """Whether this is a plain run that may be followed by that condition."""
        return condition in self._wanted

    def meets(self, condition: Condition, words: str, variant: Hashable = None, when: When = When.ALWAYS) -> bool:
        """Whether to make now the change that `words` describe."""
        if self.wants(condition):
            self._possible.setdefault(Trial(condition, variant, words, when))
        return self.trial is not None and (self.trial.condition, self.trial.variant) == (condition, variant)

    def cannot_meet(self, condition: Condition, reason: str) -> None:
        """Other memory may still meet it. But all kernels of a case share its data, so those then stay plain."""
        if self.wants(condition):
            self._obstacles.setdefault(condition, reason)

    def fell_short(self, reason: str) -> None:
        """In a trial: it could not be made as it is meant."""
        assert self.trial
        self._obstacles.setdefault(self.trial.condition, reason)

    def trials(self, condition: Condition) -> list["Stress"]:
        """After the plain run: one for each further run."""
        if condition in OF_DATA and condition in self._obstacles:
            return []
        return [self._for(trial) for trial in self._possible if trial.condition is condition]

    def obstacle(self, condition: Condition) -> str | None:
        """After a run: why the condition cannot change what it is meant to."""
        has_data = self.trial or any(trial.condition is condition for trial in self._possible)
        return self._obstacles.get(condition) if has_data or condition not in OF_DATA else None

    def _for(self, trial: Trial) -> "Stress":
        stress = Stress((), self.excused)
        stress.trial, stress.partly_unwritten = trial, self.partly_unwritten
        return stress
