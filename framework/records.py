"""What a run leaves behind. Every report is made from these records alone; docs/results.md describes their format."""

import json
import shlex
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from .enums import LogLevel, Outcome

FORMAT_VERSION = 1


@dataclass(slots=True)
class Failure:
    kind: str
    text: str
    where: str = ""
    level: int = LogLevel.ERRORS

    def __str__(self) -> str:
        return f"{self.where}: {self.text}" if self.where else self.text


@dataclass(slots=True)
class Result:
    id: int
    name: str
    status: Outcome
    seconds: float = 0.0
    row: dict[str, str] = field(default_factory=dict)  # how the value of each column prints
    failures: list[Failure] = field(default_factory=list)
    reason: str = ""  # why it was skipped, disabled or expected to fail

    @property
    def test(self) -> str:
        return self.name.partition("@")[0]

    def to_line(self) -> bytes:
        record = {"id": self.id, "name": self.name, "status": self.status, "seconds": round(self.seconds, 6)}
        for name in _OPTIONAL_FIELDS:
            if value := getattr(self, name):
                record[name] = value
        return f"{_encode(record)}\n".encode()

    @classmethod
    def from_line(cls, line: bytes) -> Self:
        result = cls(**json.loads(line.decode()))
        result.status = Outcome(result.status)
        if result.failures:
            result.failures = [Failure(**failure) for failure in result.failures]  # type: ignore[arg-type]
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

    def rerun_command(self, name: str, *extra: str) -> str:
        return shlex.join(["kerncheck", "run", *self.rerun, f"--case={name}", *extra])

    def to_line(self) -> bytes:
        return f"{_encode({'format_version': FORMAT_VERSION, **asdict(self)})}\n".encode()


_OPTIONAL_FIELDS = [record_field.name for record_field in fields(Result)][4:]
_encode = json.JSONEncoder(default=asdict, check_circular=False).encode
