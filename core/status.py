"""The answer of an operator's `validate`."""

from dataclasses import dataclass

from .record import Record


@dataclass(frozen=True)
class Status(Record):
    """True when the arguments are valid. Otherwise `rule` names the first broken rule and `message` explains it."""

    rule: str | None = None
    message: str = ""

    def __bool__(self) -> bool:
        return self.rule is None

    def __str__(self) -> str:
        return "OK" if self else f"{self.rule}: {self.message}"
