"""The bases of the frozen records and of the enumerations."""

import dataclasses
from enum import Enum
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class Record:
    """Cases share the rows of a dataset, so a record is never changed in place."""

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def _normalise(self, **fields: object) -> None:
        """For `__post_init__`: store fields in their one canonical form."""
        for name, value in fields.items():
            object.__setattr__(self, name, value)


class NamedEnum(Enum):
    """A member prints as its bare name, as in a case's name."""

    def __str__(self) -> str:
        return self.name
