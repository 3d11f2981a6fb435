"""Compiled kernels on disk, shared by all processes."""

import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

from kerncheck.framework.errors import UsageError


def cache_folder(backend: str) -> Path:
    folder = Path(os.environ.get("KERNCHECK_CACHE") or platformdirs.user_cache_path("kerncheck")) / backend
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make {folder}: {error.strerror}. Set KERNCHECK_CACHE to another folder.") from None
    return folder


def cache_entry(backend: str, *inputs: object) -> Path:
    """Where the build that is made from `inputs` is kept."""
    return cache_folder(backend) / hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


def publish(entry: Path, content: bytes) -> None:
    """Other processes see all of an entry or none of it, even if this one is killed."""
    with tempfile.NamedTemporaryFile(dir=entry.parent, delete=False) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(entry)
