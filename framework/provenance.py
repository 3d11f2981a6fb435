"""The user's files that results rest on: imported modules, and all that builds have read.

`--resume` and Dask compare them, so that results from different code never pass for one run.
"""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from . import attempt
from .places import is_installed, shortened

ABSENT, CHANGED = "absent", "changed"  # in place of a digest
_CLOCK_TICK = 0.02  # by which a file's time can lag

Listener = Callable[[dict[str, str]], None]


class Ledger:
    """The digest of each file, by its path from the suites' folder."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self._news: dict[str, str] = {}

    def add(self, digests: Mapping[str, str]) -> None:
        for path, digest in digests.items():
            if (known := self.digests.get(path)) not in (digest, CHANGED):
                self.digests[path] = self._news[path] = CHANGED if known else digest

    def take_news(self) -> dict[str, str]:
        news, self._news = self._news, {}
        return news


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def digest_of_file(path: str | Path) -> str:
    try:
        return digest_of(Path(path).read_bytes())
    except OSError:
        return ABSENT


_process_started = time.time()
_read: list[tuple[str, str]] = []
_follower: tuple[Path, Listener] | None = None


def note_read(file: str, digest: str) -> None:
    """This process has used `file`, or has looked for it in vain."""
    if is_installed(file) or _is_generated(file):
        return
    if _follower:
        folder, listener = _follower
        listener({os.path.relpath(file, folder): digest})
    else:
        _read.append((file, digest))


def note_source_text(file: str, name: str, text: str) -> None:
    """Source that `file` has put together. Not inside a case: `--resume` compares before any case has run."""
    if not attempt.current:
        digest = digest_of(ascii(text).encode())
        note_read(f"{file}:{name}:{digest}", digest)  # a file can make many kernels of one name


def follow(folder: Path, listener: Listener) -> None:
    """Tell `listener` of all files so far, and from now on of each as it is read."""
    global _follower
    _follower = folder, listener
    while _read:
        file, digest = _read.pop(0)
        listener({os.path.relpath(file, folder): digest})


def pass_on(digests: dict[str, str]) -> None:
    """Files that another process has read for this one."""
    if _follower and digests:
        _follower[1](digests)


def _is_generated(file: str) -> bool:
    """A file that a suite has written follows from that suite, and may well be gone afterwards."""
    path = Path(file)
    if not path.exists():
        return Path(tempfile.gettempdir()) in path.parents[1:] and _is_generated(str(path.parent))
    if shortened(path) == "." or (_follower and path == _follower[0]):
        return False  # no suite has made these two folders, though the run's own files make them look new
    written = path.stat().st_mtime + _CLOCK_TICK
    if attempt.current and written > attempt.current.started:
        return True
    return written > _process_started and path.is_relative_to(tempfile.gettempdir())
