"""The answer of an operator's `validate`."""

from dataclasses import dataclass

import numpy as np

from .record import Record


@dataclass(frozen=True)
class Status(Record):
    """True when the arguments are valid. Otherwise `rule` names the first broken rule and `message` explains it."""

    rule: str | None = None
    message: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.rule, bool | np.bool_) or self.rule == "" or (self.rule is None and self.message):
            raise TypeError(
                'write Status() for valid arguments, and Status("rule", "what is wrong") for others; '
                f"got Status({self.rule!r}, {self.message!r})"
            )

    def __bool__(self) -> bool:
        return self.rule is None

    def __str__(self) -> str:
        return "OK" if self else f"{self.rule}: {self.message}"
