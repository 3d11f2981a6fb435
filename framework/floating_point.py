"""The processor's floating-point state: its rounding mode, and whether it flushes subnormals.

Native code can change it for good. Merely loading a library that GCC built with -ffast-math does.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_C = ctypes.CDLL(None)
_State = ctypes.c_uint64 * 16  # more than any fenv_t
_STANDARD = _State()
_C.fegetenv(_STANDARD)


def reset_floating_point() -> None:
    """For the calling thread."""
    _C.fesetenv(_STANDARD)


@contextmanager
def standard_floating_point() -> Iterator[None]:
    """The block starts in the standard state, and whatever it does to it is undone."""
    outer = _State()
    _C.fegetenv(outer)
    reset_floating_point()
    try:
        yield
    finally:
        _C.fesetenv(outer)
