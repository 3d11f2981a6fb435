"""What a case prints. A worker's standard streams go to a file, which outlives a crash."""

import fcntl
import os
import tempfile
from typing import IO

MAX_OUTPUT = 16_384  # bytes kept for a case: half from the start, half from the end
_MAX_ON_DISK = 1 << 24


def capture_file() -> IO[bytes]:
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)  # so that writers follow a truncation
    return file


def take(descriptor: int) -> str:
    """The text so far. The file is then empty."""
    if not (size := os.fstat(descriptor).st_size):
        return ""
    content = os.pread(descriptor, MAX_OUTPUT, 0)
    if size > MAX_OUTPUT:
        half = MAX_OUTPUT // 2
        content = content[:half] + b"\n[... output left out ...]\n" + os.pread(descriptor, half, size - half)
    os.ftruncate(descriptor, 0)
    return content.decode(errors="replace").lstrip("\0").rstrip()


def trim(descriptor: int) -> None:
    """A case that prints without end must not fill the disk."""
    if os.fstat(descriptor).st_size > _MAX_ON_DISK:
        os.ftruncate(descriptor, MAX_OUTPUT + 1)
