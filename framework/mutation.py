"""What `mutate` and the backends tell each other: a fault to plant, and which text a build has used.

Workers leave that trace in a folder, once for each build.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from .errors import MachineError


class Fault(NamedTuple):
    """A span of a text, and what replaces it."""

    kind: str
    start: int
    end: int
    replacement: str

    def planted_in(self, text: str) -> str:
        """Every other line keeps its number."""
        line_ends = "\n" * (text.count("\n", self.start, self.end) - self.replacement.count("\n"))
        return text[: self.start] + self.replacement + line_ends + text[self.end :]


class Mutation(NamedTuple):
    text_key: str
    fault: Fault


class UsedText(NamedTuple):
    file: str
    line: int
    text: str
    regions: list[int]  # those that the preprocessor has kept

    @property
    def key(self) -> str:
        return key_of(self.file, self.line, self.text)


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def save_trace(folder: Path, build: str, texts: list[UsedText]) -> None:
    draft = folder / f"{build}.{os.getpid()}"
    try:
        draft.write_text(json.dumps(texts), encoding="utf-8")
    except OSError as error:
        raise MachineError(f"Cannot write in {folder}: {error.strerror}. Free some space.") from None
    draft.replace(folder / build)


def load_trace(folder: Path, build: str) -> list[UsedText]:
    return [UsedText(*fields) for fields in json.loads((folder / build).read_text(encoding="utf-8"))]
