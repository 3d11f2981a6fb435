"""What a run leaves behind. Every report is made from these records alone; docs/results.md describes their format."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from .enums import NOT_RUN, FailureKind, LogLevel, Outcome

FORMAT_VERSION = 3
ANY_BACKEND = "*"  # among the `backends` of a result from before they were recorded


@dataclass
class Failure:
    kind: str
    text: str
    where: str = ""
    level: int = LogLevel.ERRORS
    picture: dict[str, Any] = field(default_factory=dict)
    condition: str = ""  # under which it came about, in a case that passes plainly

    def __str__(self) -> str:
        return f"{self.where}: {self.text}" if self.where else self.text


@dataclass(frozen=True)
class Remark:
    """Why a check is weak."""

    kind: str
    text: str
    where: str = ""

    def __str__(self) -> str:
        return f"{self.where}: {self.text}" if self.where else self.text


@dataclass
class ToleranceUse:
    tolerance: str
    usage: float = 0.0  # the worst error as a share of the tolerance, or the difference if the comparison is exact
    error: str = "0"  # the worst error in the tolerance's own units
    zeros_pass: bool = False
    exact: bool = False  # the comparison had no tolerance
    derived: bool = False  # its reference was tracked
    where: str = ""  # the `validate`; format 1 lacks it


@dataclass
class Measurement:
    unit: str
    raw: list[float]
    bytes: int = 0  # moved in each sample, if that is known


@dataclass(frozen=True)
class Origin:
    """What tells a run from the others of a report, in words. A part in which they do not differ is empty."""

    device: str = ""
    seed: str = ""
    settings: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.device, self.seed and f"seed {self.seed}", self.settings]))


ALONE = Origin()


@dataclass(slots=True)
class Result:
    id: int
    name: str
    status: Outcome
    seconds: float = 0.0
    row: dict[str, str] = field(default_factory=dict)  # how the value of each column prints
    failures: list[Failure] = field(default_factory=list)
    reason: str = ""  # why it was skipped, disabled or expected to fail
    output: str = ""  # what a failing case printed
    tolerances: list[ToleranceUse] = field(default_factory=list)
    measurements: dict[str, Measurement] = field(default_factory=dict)
    builds: list[str] = field(default_factory=list)  # only for `mutate`: the keys of the kernels that it launched
    retries: int = 0
    before_baseline: Outcome | None = None  # the status that a baseline has replaced
    only_configured: bool = False  # it passed without being run or compared
    weak: list[Remark] = field(default_factory=list)
    backends: list[str] = field(default_factory=list)  # those on whose devices it ran
    allowed: list[str] = field(default_factory=list)  # if it has failures: the kinds in its test's `allow`
    conditions: list[str] = field(default_factory=list)  # those that it ran under
    obstacles: dict[str, str] = field(default_factory=dict)  # why a condition could not apply
    sources: dict[str, str] = field(default_factory=dict)  # news for the header's, which gets them when the run ends
    header: "Header | None" = field(default=None, compare=False, repr=False)  # of the run that it was read from

    @property
    def origin(self) -> Origin:
        return self.header.origin if self.header else ALONE

    @property
    def title(self) -> str:
        """No other result of its report has it."""
        return self.name if self.origin is ALONE else f"{self.name} [{self.origin}]"

    @property
    def devices(self) -> dict[str, str]:
        return self.header.devices if self.header else {}

    @property
    def is_machine_fault(self) -> bool:
        """It has failed, but says nothing about its kernel."""
        return any(failure.kind == FailureKind.MACHINE for failure in self.failures)

    def ran_on(self, devices: Mapping[str, str]) -> dict[str, str]:
        """Of the devices of its run, by their backends, those that it has used."""
        return {name: device for name, device in devices.items() if {name, ANY_BACKEND} & {*self.backends}}

    @property
    def rerun_command(self) -> str:
        assert self.header
        return self.command_from(self.header.rerun)

    def command_from(self, arguments: Sequence[str]) -> str:
        """What repeats it, given the arguments of its run. Of the conditions, only those that it fails under stay."""
        if failing := self.failing_conditions:
            arguments = [
                argument for argument in arguments if argument.partition("=")[0] not in ("--stress", "--under")
            ]
            arguments += [f"--under={name}" for name in failing]
        return run_command(arguments, self.name)

    @property
    def failing_conditions(self) -> list[str]:
        """Empty if it passes, or fails plainly."""
        return list(dict.fromkeys(failure.condition for failure in self.failures if failure.condition))

    @property
    def test(self) -> str:
        return self.name.partition("@")[0]

    @property
    def has_verdict(self) -> bool:
        """Whether it says anything about the kernel."""
        return self.status not in NOT_RUN and not self.only_configured

    def to_line(self) -> bytes:
        record = {"id": self.id, "name": self.name, "status": self.status, "seconds": round(self.seconds, 6)}
        for name in _OPTIONAL_FIELDS:
            if value := getattr(self, name):
                record[name] = value
        return f"{_encode(record)}\n".encode()

    @classmethod
    def from_line(cls, line: bytes) -> Self:
        return cls.from_record(json.loads(line.decode()))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        result = cls(**record)
        result.status = Outcome[result.status]
        if result.before_baseline:
            result.before_baseline = Outcome(result.before_baseline)
        if result.failures:
            result.failures = [Failure(**fields) for fields in record["failures"]]
        if result.weak:
            result.weak = [Remark(**fields) for fields in record["weak"]]
        if result.tolerances:
            result.tolerances = [ToleranceUse(**fields) for fields in record["tolerances"]]
        if result.measurements:
            result.measurements = {key: Measurement(**fields) for key, fields in record["measurements"].items()}
        return result


@dataclass
class Header:
    seed: int
    selection: dict[str, Any]
    devices: dict[str, str]
    settings: dict[str, Any]
    rerun: list[str]  # the arguments of `kerncheck run` that, with `--case`, repeat one case
    command_line: str
    version: str
    started: str
    sources: dict[str, str] = field(default_factory=dict)  # the digest of each file that the results rest on
    notices: list[str] = field(default_factory=list)  # for the summary
    unsettled: list[str] = field(default_factory=list)  # earlier failures, which stand until this run has a verdict
    environment: dict[str, str] = field(default_factory=dict)  # the digest of each variable that changes builds
    strict: bool = False
    max_skipped: int | None = None
    label: str = ""
    random_seed: int = 0  # if --seed was not given: which of the run's seeds it is, from 1
    format_version: int = FORMAT_VERSION
    origin: Origin = field(default=ALONE, compare=False)  # not stored, since it depends on the runs beside it

    @property
    def setup(self) -> str:
        """Equal for two runs on the same devices, with the same settings."""
        return json.dumps([self.devices, self.settings], sort_keys=True)

    @property
    def asked_devices(self) -> list[str]:
        return [argument.removeprefix("--device=") for argument in self.rerun if argument.startswith("--device=")]

    @property
    def identity(self) -> dict[str, Any]:
        """What decides the selected cases, as it reads back. `suites` stands for the paths, however they are spelt."""
        return {key: json.loads(json.dumps(value)) for key, value in self.selection.items() if key != "paths"}

    @property
    def paths(self) -> str:
        return shlex.join(self.selection["paths"]) or "the bundled suites"

    def to_line(self) -> bytes:
        record = {"format_version": self.format_version, **asdict(self)}
        del record["origin"]
        for name in "sources", "notices", "unsettled", "environment", "strict", "label", "random_seed":
            if not record[name]:
                del record[name]
        if self.max_skipped is None:
            del record["max_skipped"]
        return f"{_encode(record)}\n".encode()


def run_command(arguments: Sequence[str], case: str | None = None) -> str:
    """For a shell."""
    return shlex.join(["kerncheck", "run", *arguments, *([f"--case={case}"] if case else [])])


_ALWAYS_STORED, _NEVER_STORED = {"id", "name", "status", "seconds"}, {"header"}
_OPTIONAL_FIELDS = [each.name for each in fields(Result) if each.name not in _ALWAYS_STORED | _NEVER_STORED]
_encode = json.JSONEncoder(default=vars, check_circular=False).encode
