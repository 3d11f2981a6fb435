"""How a case's child processes report their checks to it.

The process that runs cases keeps a nameless file, and an environment variable tells its descendants where.
"""

import json
import os
import tempfile
from typing import IO, Any

_VARIABLE = "KERNCHECK_RELAY"

_inbox: IO[bytes] | None = None


def open_inbox() -> None:
    """Become the process that is reported to. Call it before suites are imported, which may start processes."""
    global _inbox
    _inbox = _inbox or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it is in use until the process ends
    os.environ[_VARIABLE] = f"/proc/{os.getpid()}/fd/{_inbox.fileno()} {os.fstat(_inbox.fileno()).st_ino}"


def is_child() -> bool:
    return _inbox is None and _VARIABLE in os.environ


def send(**message: Any) -> bool:
    """Report to the process that runs the case, and say whether the message has arrived."""
    path, _, inode = os.environ.get(_VARIABLE, "").partition(" ")
    try:
        if str(os.stat(path).st_ino) != inode:  # noqa: PTH116
            return False  # that process has ended, and another has its id
        with open(path, "ab") as inbox:  # noqa: PTH123
            inbox.write(f"{json.dumps({'process': os.getpid(), **message}, default=vars)}\n".encode())
    except OSError:
        return False
    return True


def receive() -> list[dict[str, Any]]:
    """The messages that have come since the last call."""
    if not (_inbox and (first := _inbox.read(1))):  # twice for each case, and reading to the end costs three calls
        return []
    whole, _, torn = (first + _inbox.read()).rpartition(b"\n")
    _inbox.seek(-len(torn), os.SEEK_CUR)
    return list(map(json.loads, whole.splitlines()))


def _become_child() -> None:
    global _inbox
    _inbox = None


os.register_at_fork(after_in_child=_become_child)
