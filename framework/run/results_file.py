"""The results file: JSON Lines, a header and then one record a case."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..errors import UsageError
from ..records import FORMAT_VERSION, Header, Result


class Results:
    """A stored run. Records are read as they are needed, so a million of them take little memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            fields = json.loads(file.readline())
        if fields.pop("format_version") != FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer kerncheck.")
        self.header = Header(**fields)

    def __iter__(self) -> Iterator[Result]:
        with self._path.open("rb") as file:
            file.readline()
            yield from map(Result.from_line, file)


@contextmanager
def writing_results(path: Path, header: Header) -> Iterator[IO[bytes]]:
    with path.open("wb", buffering=0) as file:
        file.write(header.to_line())
        yield file
