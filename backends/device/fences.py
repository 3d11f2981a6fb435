"""Host memory between pages that cannot be touched.

A touch raises SIGSEGV. While a kernel runs, a handler notes the address and opens the pages, so the kernel goes on,
the process lives, and the failure can name the argument.
"""

import ctypes
import mmap
import platform
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kerncheck.framework.errors import MachineError

# The two structures below are laid out as on these systems.
ARE_AVAILABLE = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")

_DEPTH = 1 << 22  # bytes on each side, for a stray row may lie far away
_CLOSED, _OPEN = 0, mmap.PROT_READ | mmap.PROT_WRITE
_SA_SIGINFO = 4
_C = ctypes.CDLL(None)


class _SignalInfo(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int * 4), ("address", ctypes.c_size_t))


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("blocked", ctypes.c_byte * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class Fence:
    """`inside` is `size` bytes, which must be a whole number of pages."""

    def __init__(self, size: int) -> None:
        pages = np.frombuffer(mmap.mmap(-1, size + 2 * _DEPTH, mmap.MAP_PRIVATE), np.uint8)
        self.inside = pages[_DEPTH : _DEPTH + size]
        self.touched: int | None = None  # the first byte, counted from the start of `inside`
        self._start = int(self.inside.ctypes.data)

    def note_touch(self, address: int) -> bool:
        """False if the address is not in this fence."""
        place = address - self._start
        if not -_DEPTH <= place < self.inside.size + _DEPTH:
            return False
        if self.touched is None:
            self.touched = place
        return self.protect(_OPEN)

    def protect(self, access: int) -> bool:
        sides = self._start - _DEPTH, self._start + self.inside.size
        return not any(_C.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(_DEPTH), access) for start in sides)


_lock = threading.Lock()
_watched: list[Fence] = []
_outer_action = _Action()


def _on_fault(number: int, info: Any, context: int) -> None:
    """On return the instruction runs again. If the fault is none of ours, it then meets the earlier handler."""
    if not any(fence.note_touch(info.contents.address) for fence in tuple(_watched)):
        _C.sigaction(signal.SIGSEGV, ctypes.byref(_outer_action), None)


_ACTION = _Action(_Handler(_on_fault), flags=_SA_SIGINFO)


@contextmanager
def watched(fences: Sequence[Fence]) -> Iterator[None]:
    """Close these fences, and let the block touch them."""
    if not fences:
        yield
        return
    for fence in fences:
        fence.touched = None
        if not fence.protect(_CLOSED):
            raise MachineError("The system refuses to protect more pages. Raise vm.max_map_count.")
    with _lock:
        if not _watched:
            _C.sigaction(signal.SIGSEGV, ctypes.byref(_ACTION), ctypes.byref(_outer_action))
        _watched.extend(fences)
    try:
        yield
    finally:
        with _lock:
            for fence in fences:
                _watched.remove(fence)
            if not _watched:
                _C.sigaction(signal.SIGSEGV, ctypes.byref(_outer_action), None)
