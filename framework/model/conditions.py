"""Conditions: harsher worlds in which a case that has passed runs again.

The code that could make a thing harsher asks `Stress.meets`. In the plain run a `Survey` answers no, and notes the
question. So the plain run finds out which trials would change anything, and only those are made. In each of them, an
`InTrial` answers yes to its one question.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Any

from .errors import UsageError


class Condition(StrEnum):
    """In the order in which they are tried."""

    CONFIGS = auto()  # first, since a fault that tuning has hidden shows in every later trial too
    VECTOR_LENGTH = auto()  # each length is other code, so the later ones are also tried within it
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
# Under these, most right kernels give the same bits as in the plain run.
REPLAYABLE = frozenset({Condition.UNALIGNED, Condition.FENCED, Condition.DIRTY, Condition.VECTOR_LENGTH})
GUARD_CONDITIONS = frozenset({Condition.FENCED, Condition.DIRTY, Condition.CONFIGS})  # of `pytest --kerncheck-guard`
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
    within: "Trial | None" = None  # whose change it makes as well

    @property
    def preamble(self) -> str:
        return f"The case passes plainly, and fails under `{self.condition}` ({self.words}):"


class Stress:
    """What one run of a case tells the code that could be harsher. This one has no conditions, and is false."""

    trial: Trial | None = None

    def __init__(self, excused: Mapping[Condition, str] | None = None) -> None:
        self.excused = excused or {}  # by the test's not_under, with the reasons
        self.partly_unwritten: set[int] = set()  # the outputs that the plain run has left so, by their poison's seed
        self.kept: dict[object, Any] = {}  # work of the plain run that its trials need not do again
        self.restart()

    def __bool__(self) -> bool:
        return False

    @property
    def condition(self) -> Condition | None:
        """None in a plain run."""
        return self.trial.condition if self.trial else None

    def restart(self) -> None:
        """The case is about to run from its start."""
        self.draws = 0  # of arrays, so far

    def wants(self, condition: Condition) -> bool:
        """Whether this is a plain run that may be followed by that condition."""
        return False

    def meets(self, condition: Condition, words: str, variant: Hashable = None, when: When = When.ALWAYS) -> bool:
        """Whether to make now the change that `words` describe."""
        return False

    def cannot_meet(self, condition: Condition, reason: str) -> None:
        """Something keeps the condition from changing what it is meant to."""

    def note_fence(self, variant: Hashable, *, can_take_dirt: bool) -> None:
        """Whether a trial of `dirty` would lose nothing if a buffer lay as in this trial of `fenced`."""


class Survey(Stress):
    """That of a plain run. It finds the trials that the `wanted` conditions need."""

    def __init__(self, wanted: Collection[Condition], excused: Mapping[Condition, str] | None = None) -> None:
        super().__init__(excused)
        self._wanted = wanted
        self._possible: dict[Trial, None] = {}
        self._obstacles: dict[Condition, str] = {}
        self._takes_dirt: dict[Hashable, bool] = {}  # by the variants of `fenced`

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def wants(self, condition: Condition) -> bool:
        return condition in self._wanted

    def meets(self, condition: Condition, words: str, variant: Hashable = None, when: When = When.ALWAYS) -> bool:
        if condition in self._wanted:
            self._possible.setdefault(Trial(condition, variant, words, when))
        return False

    def cannot_meet(self, condition: Condition, reason: str) -> None:
        if condition in self._wanted:
            self._obstacles.setdefault(condition, reason)

    def note_fence(self, variant: Hashable, *, can_take_dirt: bool) -> None:
        self._takes_dirt[variant] = can_take_dirt and self._takes_dirt.get(variant, True)

    def pairs(self) -> list[tuple[Trial, Trial]]:
        """Trials of `fenced` and `dirty` that one replay can make at once.

        What a stray read finds there is dirt or a fence, so it shows as it would in one of the two.
        """
        fenced = (trial for trial in self._possible if trial.condition is Condition.FENCED)
        dirty = (trial for trial in self._possible if trial.condition is Condition.DIRTY)
        return list(zip((trial for trial in fenced if self._takes_dirt.get(trial.variant)), dirty, strict=False))

    def trials(self, condition: Condition) -> list[Trial]:
        """After an obstacle, other memory may still meet it. But all kernels of a case share its data."""
        if condition in OF_DATA and condition in self._obstacles:
            return []
        own = [trial for trial in self._possible if trial.condition is condition]
        if not own or condition is Condition.VECTOR_LENGTH:
            return own
        return own + [
            replace(trial, words=f"{trial.words}, with {length.words}", within=length)
            for length in self.trials(Condition.VECTOR_LENGTH)
            for trial in own
        ]

    def all_trials(self) -> list[Trial]:
        """In the order in which they are tried."""
        return [trial for condition in Condition for trial in self.trials(condition)]

    def obstacle(self, condition: Condition) -> str | None:
        has_data = any(trial.condition is condition for trial in self._possible)
        return self._obstacles.get(condition) if has_data or condition not in OF_DATA else None


class InTrial(Stress):
    """That of a trial. `nudge` and `nearby` are explained in checks/harsh_data.py."""

    trial: Trial

    def __init__(self, trial: Trial, plain: Stress, nudge: int = 0, nearby: Sequence[list[Any]] = ()) -> None:
        super().__init__(plain.excused)
        self.trial, self.partly_unwritten, self.kept = trial, plain.partly_unwritten, plain.kept
        self.nudge = nudge  # unless it is 0, the data are moved a little, and this seeds how
        self.nearby = nearby  # the references of each nudged run
        self.obstacle: str | None = None  # why it could not be made as it is meant

    def __bool__(self) -> bool:
        return True

    def restart(self) -> None:
        super().restart()
        self.references: list[Any] = []  # one for each comparison so far. Only a nudged run keeps the arrays
        self.has_finite_miss = False

    def meets(self, condition: Condition, words: str, variant: Hashable = None, when: When = When.ALWAYS) -> bool:
        return self.trial.condition is condition and self.trial.variant == variant

    def cannot_meet(self, condition: Condition, reason: str) -> None:
        if condition is self.trial.condition:
            self.obstacle = self.obstacle or reason


class InTwoTrials(InTrial):
    """That of a replay which makes the change of a `second` trial as well."""

    def __init__(self, first: Trial, second: Trial, plain: Stress) -> None:
        super().__init__(first, plain)
        self.second = InTrial(second, plain)

    def meets(self, condition: Condition, words: str, variant: Hashable = None, when: When = When.ALWAYS) -> bool:
        trial = self.trial if condition is self.trial.condition else self.second.trial
        return trial.condition is condition and trial.variant == variant

    def cannot_meet(self, condition: Condition, reason: str) -> None:
        super().cannot_meet(condition, reason)
        self.second.cannot_meet(condition, reason)
