"""What a run under `--watch` tells its watcher. Its runner and its workers all append to one file."""

import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from ..model.settings import Settings


class FileRead(NamedTuple):
    file: str
    digest: str  # or what stands in place of one


class CaseJudged(NamedTuple):
    case: str
    fails: bool


class Warmth(NamedTuple):
    """What a spare worker can do ahead of the next run: import these modules, and open the devices of `settings`."""

    before_devices: tuple[str, ...] = ()
    settings: Settings | None = None
    after_devices: tuple[str, ...] = ()


Entry = FileRead | CaseJudged | Warmth


def append(journal: Path, entry: Entry) -> None:
    """In one write, so that those of several processes do not mix."""
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)
    os.write(descriptor, pickle.dumps(entry))
    os.close(descriptor)


def entries_in(file: IO[bytes]) -> Iterator[Entry]:
    """From where the file stands, as far as they are whole."""
    while True:
        start = file.tell()
        try:
            yield pickle.load(file)
        except (EOFError, pickle.UnpicklingError):
            file.seek(start)
            return
