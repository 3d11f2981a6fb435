"""Compiled kernels on disk, shared by all processes. Builds work without it, so no trouble with it is an error."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_SEAL_BYTES = 32


def cache_folder(backend: str) -> Path:
    return Path(os.environ.get("KERNCHECK_CACHE") or platformdirs.user_cache_path("kerncheck")).absolute() / backend


class CacheEntry:
    """The build that is made from `inputs`. A digest follows it in its file, which a library's loader ignores."""

    def __init__(self, backend: str, *inputs: object) -> None:
        self.path = cache_folder(backend) / hashlib.sha256(ascii(inputs).encode()).hexdigest()[:32]

    def read(self) -> bytes | None:
        """None unless it is there, and whole."""
        try:
            sealed = self.path.read_bytes()
        except OSError:
            return None
        content = sealed[:-_SEAL_BYTES]
        return content if sealed[-_SEAL_BYTES:] == self._seal(content) else None

    def write(self, content: bytes) -> None:
        """Other processes see all of it or none of it."""
        with contextlib.suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
                draft = Path(folder, "draft")
                draft.write_bytes(content + self._seal(content))
                draft.replace(self.path)

    def _seal(self, content: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + content).digest()
