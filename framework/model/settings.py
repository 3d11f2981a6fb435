"""What a run is asked for, and how its cases are executed.

`Configuration` is the one list of the options that it takes to repeat a case. Each of its fields says, beside its
default, what it means to the rest: how it is typed, whether results with another value are comparable, and which
values are as harsh as which. The header of a results file, the `Rerun:` line, `--last-failed`, `--resume` and the
comparison of runs are all worked out from that list. So a new setting is a field here, and an option in `cli/`.

`Settings` adds what only this process and its workers need to know. None of that is stored.
"""

import math
import operator
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from .conditions import DEFAULTS, Condition, asked_for
from .mutation import Mutation
from .targets import EMULATED, Target

DEFAULT_RESULTS = Path(".kerncheck/last.jsonl")
DEFAULT_TIMEOUT = 300.0
COMPARING_BACKEND = "pytorch"  # that of `kerncheck compare`

Bars = tuple[tuple[str, str], ...]  # backends, each with the reason why a case is kept away from its device

T = TypeVar("T")


class Changes(Enum):
    """What is different about a result, if a setting is."""

    NOTHING = auto()  # or nothing that the header does not tell better, as it does the devices by their names
    SAMPLES = auto()  # only which measurements it has, and how many
    MEANING = auto()  # what its verdict or its time stands for


class Treatment(NamedTuple):
    """How a field of `Configuration` is treated."""

    flag: str  # empty for arguments that have none
    changes: Changes
    default: Any
    # Given the value now and that of an earlier run: whether its failures would show again. None if they always do.
    is_as_harsh: Callable[[Any, Any], bool] | None
    is_restored: bool  # by `--last-failed`

    def arguments(self, value: Any) -> list[str]:
        if isinstance(value, bool):
            return [self.flag if value else self.flag.replace("--", "--no-")]
        if not self.flag:
            return [os.path.join(".", path) if path.startswith("-") else path for path in value]  # noqa: PTH118
        items = value if isinstance(value, tuple) else [f"{value:g}" if isinstance(value, float) else value]
        return [f"{self.flag}={item}" for item in items]


def _setting(
    flag: str,
    default: T,
    changes: Changes = Changes.NOTHING,
    is_as_harsh: Callable[[Any, Any], bool] | None = None,
    *,
    is_restored: bool = True,
) -> T:
    return field(default=default, metadata={Treatment: Treatment(flag, changes, default, is_as_harsh, is_restored)})


def _not_by_itself(now: object, earlier: object) -> bool:
    """It can hide a failure, but what counts is its outcome: the conditions that are tried, or the devices found."""
    return True


@dataclass(frozen=True)
class Configuration:
    """The options that give a case the same data, devices and checks again."""

    paths: tuple[str, ...] = _setting("", ())
    seed: int = _setting("--seed", 0, Changes.NOTHING, operator.eq)
    devices: tuple[str, ...] = _setting("--device", (), Changes.NOTHING, _not_by_itself)
    pythonpath: tuple[str, ...] = _setting("--pythonpath", ())
    overrides: tuple[str, ...] = _setting("--set", (), Changes.MEANING, operator.eq)
    sanitize: bool = _setting("--sanitize", False, Changes.MEANING, operator.ge)
    stress: bool = _setting("--stress", True, Changes.MEANING, _not_by_itself)
    under: tuple[str, ...] = _setting("--under", (), Changes.MEANING, _not_by_itself)
    iterations: int = _setting("--iterations", 1, Changes.SAMPLES, operator.ge)
    instruments: str = _setting("--instruments", "none", Changes.SAMPLES, is_restored=False)
    configure_only: bool = _setting("--configure-only", False, Changes.MEANING, is_restored=False)
    threads: int = _setting("--threads", 1, Changes.MEANING, operator.eq)
    timeout: float = _setting("--timeout", DEFAULT_TIMEOUT, Changes.NOTHING, operator.le)
    precision: str = _setting("--precision", "", Changes.MEANING, operator.eq)
    math: str = _setting("--math", "", Changes.MEANING, operator.eq)
    # Those above that a rerun has to name although they have their defaults, since the project may have others.
    spelt_out: tuple[str, ...] = field(default=(), compare=False)
    compares: bool = False  # its paths are not suites, but the problems and the candidates of `kerncheck compare`

    @property
    def command(self) -> str:
        """The one that takes these settings."""
        return "compare" if self.compares else "run"

    @property
    def is_measuring(self) -> bool:
        return self.instruments != "none"

    @property
    def conditions(self) -> frozenset[Condition]:
        """Those that every passing case is tried under."""
        return asked_for(self.stress, self.under)

    def values(self, *changing: Changes) -> dict[str, Any]:
        """Of the settings that change one of these, by their names."""
        return {name: getattr(self, name) for name, rule in RULES.items() if rule.changes in changing}

    @property
    def significant(self) -> dict[str, Any]:
        """The values that two runs have to share, for a result of one to stand in for a result of the other."""
        return self.values(Changes.MEANING, Changes.SAMPLES)

    def flags(self, names: Collection[str]) -> str:
        """For a report: these settings as they are typed, without those that have their defaults."""
        return " ".join(self._arguments(names, always=()))

    def rerun_arguments(self) -> list[str]:
        """Those of its `command`."""
        return list(self._arguments(RULES, always=("seed", *self.spelt_out)))

    def _arguments(self, names: Collection[str], always: Collection[str]) -> Iterator[str]:
        for name, rule in RULES.items():
            value = getattr(self, name)
            if name in names and (value != rule.default or name in always):
                yield from rule.arguments(value)

    def narrowed_to(self, conditions: Collection[str]) -> Self:
        """With no more `--under` than it takes to try these, which may fail only at some length of vector."""
        conditions = dict.fromkeys([*conditions, *(name for name in self.under if name == Condition.VECTOR_LENGTH)])
        return replace(self, under=tuple(name for name in conditions if not (self.stress and name in DEFAULTS)))

    def is_as_harsh_as(self, earlier: "Configuration") -> bool:
        """Whether a failure of that run would show in this one, on the same devices."""
        return self.conditions >= earlier.conditions and all(
            rule.is_as_harsh(getattr(self, name), getattr(earlier, name))
            for name, rule in RULES.items()
            if rule.is_as_harsh
        )


RULES: dict[str, Treatment] = {each.name: each.metadata[Treatment] for each in fields(Configuration) if each.metadata}


@dataclass(frozen=True)
class Settings(Configuration):
    """A configuration, and how its cases are executed this time."""

    takes_turns: bool = False  # several devices of one backend are allowed, and this takes the first
    targets: tuple[Target, ...] = EMULATED  # that `devices` may name
    required_backends: tuple[str, ...] = ()
    delay: float = 0.0
    throw_errors: bool = False
    stop_on_error: bool = False
    timeout_cap: float = math.inf  # binds even a test that has a timeout of its own
    retries: int = 0
    dump_dir: Path | None = None
    dump_suffix: str = ""  # keeps the files of several runs apart
    prints_inputs: bool = False  # in a mismatch's text
    trace_dir: Path | None = None
    mutation: Mutation | None = None
    quick_builds: bool = False  # without optimisation, which takes most of a build's time
    replays: bool = True  # until one has cost a worker; trials then take their place
    only_backends: frozenset[str] | None = None  # the others are opened only if a case asks
    barred_backends: Bars = ()  # a case that asks for one is skipped
    journal: Path | None = None  # under `--watch`
    wrapper: tuple[str, ...] = ()  # the tool that starts each worker

    @property
    def configuration(self) -> Configuration:
        """The part that is stored."""
        return Configuration(**{each.name: getattr(self, each.name) for each in fields(Configuration)})
