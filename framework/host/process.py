"""The state of this process: how it starts, how it rounds, and whether it is in a launch.

This imports little, so that it can come first.
"""

import ctypes
import gc
import os
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

# What makes a process of ours quick to start and to exit.

_LARGEST_KEPT_BLOCK = 1 << 24


@contextmanager
def loading_kerncheck() -> Iterator[None]:
    """Around the imports of kerncheck, its bundled suites and NumPy, and never around the user's.

    What they make lives as long as the process, so the collector is spared it, now and at the exit.
    """
    # NumPy's BLAS threads spin for 2^28 cycles after the import and after each product, on cores that workers need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # Once glibc has freed a block this large, it keeps smaller ones, so that not every array starts with page faults.
    bytes(_LARGEST_KEPT_BLOCK)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def raw_environment() -> dict[bytes, bytes]:
    """The environment variables, for each case and launch to read. `os.environ` would take far longer."""
    return os.environ._data  # type: ignore[attr-defined,no-any-return]


@contextmanager
def captured_errors() -> Iterator[Callable[[], str]]:
    """What native code prints to the standard error in the block is kept from it. The function gives that text."""
    import tempfile

    with tempfile.TemporaryFile() as printed:
        standard_error = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            yield lambda: os.pread(printed.fileno(), printed.seek(0, os.SEEK_END), 0).decode(errors="replace")
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


# The processor's floating-point state: its rounding mode, and whether it flushes subnormals.
#
# Native code can change it for good. Merely loading a library that GCC built with -ffast-math does.

_C = ctypes.CDLL(None)
_State = ctypes.c_uint64 * 16  # more than any fenv_t
_STANDARD = _State()
_C.fegetenv(_STANDARD)


class standard_floating_point:
    """The block starts in the standard state, and whatever it does to it is undone."""

    def __enter__(self) -> None:
        self._outer = _State()
        _C.fegetenv(self._outer)
        _C.fesetenv(_STANDARD)

    def __exit__(self, *error: object) -> None:
        _C.fesetenv(self._outer)


# Linux grants more memory than it has, and later ends the process that uses it.

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@contextmanager
def within_free_memory() -> Iterator[None]:
    """In the block, an allocation fails if the machine has no room for it."""
    import psutil

    usual = resource.getrlimit(resource.RLIMIT_AS)
    own = psutil.Process().memory_info()
    free = min([psutil.virtual_memory().available, *(limit - own.rss for limit in _limits_of_container())])
    limit = own.vms + int(0.9 * max(free, 0))
    resource.setrlimit(resource.RLIMIT_AS, (limit if usual[0] < 0 else min(limit, usual[0]), usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)


def _limits_of_container() -> list[int]:
    """In bytes. There is none outside one."""
    texts = [file.read_text().strip() for file in map(Path, _CONTAINER_LIMITS) if file.is_file()]
    return [int(text) for text in texts if text.isdigit()]


# Whether the code under test is running, for a runner that finds this process dead.


class LaunchFlag:
    """It is the offset of an open file, which a parent shares with its child, and which needs no room on a disk."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = descriptor

    def __enter__(self) -> None:
        self._set(True)

    def __exit__(self, *error: object) -> None:
        self._set(False)

    @property
    def is_raised(self) -> bool:
        return self.descriptor is not None and os.lseek(self.descriptor, 0, os.SEEK_CUR) > 0

    def _set(self, is_raised: bool) -> None:
        if self.descriptor is not None:
            os.lseek(self.descriptor, is_raised, os.SEEK_SET)


in_launch = LaunchFlag()  # a worker gives it the descriptor
