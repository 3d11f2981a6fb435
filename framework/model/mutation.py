"""What `mutate` and the backends tell each other: a fault to plant, and which text a build has used.

Workers leave that trace in a folder, once for each build.
"""

import functools
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .errors import MachineError

KINDS = (
    "comparison",
    "operator",
    "term",
    "constant",
    "min-max",
    "start",
    "axis",
    "rounding",
    "narrowing",
    "clamp",
    "statement",
    "barrier",
    "mask",
)
TO_HALF = "kerncheck_to_half"  # a macro that a mutant may call, and that each backend defines in its language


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
    folder: Path | None = None  # has the tapes of the unchanged suite


class UsedText(NamedTuple):
    file: str
    line: int
    text: str
    regions: list[int]  # those that the preprocessor has kept
    function: str = ""  # if the text is one function, in a language unlike C. Its backend then finds the faults
    faults: Sequence[Fault] = ()

    @property
    def key(self) -> str:
        return key_of_text(self.file, self.line, self.text)


class Trace(NamedTuple):
    """One build of one kernel."""

    backend: str
    kernel: str
    defines: Sequence[Sequence[str]]
    texts: list[UsedText]
    has_quick_build: bool = False  # its backend can leave out the optimisation


@functools.lru_cache(maxsize=1024)
def key_of_text(file: str, line: int, text: str) -> str:
    return key_of(file, line, text)


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def save_trace(folder: Path, build: str, trace: Trace) -> None:
    draft = folder / f"{build}.{os.getpid()}"
    try:
        draft.write_text(json.dumps(trace), encoding="utf-8")
    except OSError as error:
        raise MachineError(f"Cannot write in {folder}: {error.strerror}. Free some space.") from None
    draft.replace(folder / build)


def load_trace(folder: Path, build: str) -> Trace:
    backend, kernel, defines, texts, has_quick_build = json.loads((folder / build).read_text(encoding="utf-8"))
    used = [UsedText(*fields) for fields in texts]
    with_faults = [text._replace(faults=[Fault(*row) for row in text.faults]) for text in used]
    return Trace(backend, kernel, defines, with_faults, has_quick_build)
