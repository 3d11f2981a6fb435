"""The processor's floating-point state: its rounding mode, and whether it flushes subnormals.

Native code can change it for good. Merely loading a library that GCC built with -ffast-math does.
"""

import ctypes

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
