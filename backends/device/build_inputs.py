"""All that a build has read or looked for, and whether it is still the same."""

import os
import time
from pathlib import Path

from kerncheck.framework.provenance import ABSENT, digest_of, digest_of_file, note_read

_SETTLED_NANOSECONDS = 2_000_000_000  # a younger file could change again without getting a new time

Stamp = tuple[int, int, int, int] | None


def stamp_of(file: str) -> Stamp:
    try:
        status = os.stat(file)  # noqa: PTH116 - before every launch, and a Path costs more than the call
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


class BuildInputs:
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self._stamps: dict[str, Stamp] = {}  # of the files that need not be read to know that they are the same

    def read(self, file: str) -> bytes:
        try:
            content = Path(file).read_bytes()
        except OSError:
            self._note(file, ABSENT)
            raise
        self._note(file, digest_of(content))
        return content

    def add(self, file: str) -> None:
        """One that the compiler has read, or that would be read if it were there."""
        if file not in self.digests:
            self._note(file, digest_of_file(file))

    def are_unchanged(self) -> bool:
        for file, digest in self.digests.items():
            stamp = stamp_of(file)
            if file in self._stamps and stamp == self._stamps[file]:
                continue
            if digest_of_file(file) != digest:
                return False
            if stamp is None or stamp[0] < time.time_ns() - _SETTLED_NANOSECONDS:
                self._stamps[file] = stamp
        return True

    def _note(self, file: str, digest: str) -> None:
        self.digests[file] = digest
        note_read(file, digest)
