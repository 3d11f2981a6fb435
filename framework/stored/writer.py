"""Write a results file, a record at a time, so that a killed run loses none."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Self

from ..errors import UsageError
from ..files import explained
from ..records import Header, Result
from .results import Results


class InUse(UsageError):
    pass


class ResultsWriter:
    """It locks the file until it is closed, and leaves it as it is until `start`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_id = -1
        self._is_ordered = True
        self._action = f"--results: cannot write {path}"
        with explained(self._action):
            self._file = _locked(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def start(self, header: Header) -> None:
        self._replace([header.to_line()])

    def resume(self) -> None:
        self._is_ordered = False
        self.finish()  # which drops a torn line
        self._is_ordered = False

    def add(self, result: Result) -> None:
        self._is_ordered &= result.id > self._last_id
        self._last_id = result.id
        line = result.to_line()
        try:
            while line:  # a disk that fills up takes a part, and reports the error for the rest
                line = line[self._file.write(line) :]
        except OSError:
            with explained(self._action):
                raise

    def finish(self) -> None:
        """Put the records in the order of their ids, whatever the number of workers."""
        if not self._is_ordered:
            with Results([self.path]) as results:
                self._replace([results.header.to_line()], (line.rstrip() + b"\n" for _, line in results.lines()))
        with explained(self._action):
            os.fsync(self._file.fileno())

    def _replace(self, *parts: Iterable[bytes]) -> None:
        """All at once, so that a reader, or a kill, finds the old file or the new one."""
        target = self.path.resolve()
        with explained(self._action):
            descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
            try:
                with os.fdopen(descriptor, "wb") as file:
                    for lines in parts:
                        file.writelines(lines)
                    file.flush()
                    os.fsync(descriptor)
                shutil.copymode(target, name)
                replacement = _locked(Path(name))
                Path(name).replace(target)
            finally:
                Path(name).unlink(missing_ok=True)
        self._file.close()
        self._file = replacement


def _locked(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():
        raise UsageError(f"--results: {path} is not a regular file. Reports are read back from it, so name one.")
    while True:
        file = path.open("ab", buffering=0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise InUse(f"--results: another run is writing {path}. Wait for it, or name another file.") from None
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
        file.close()  # its last owner has replaced it
