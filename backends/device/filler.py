"""What guard bands and gaps hold."""

import functools
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array, bits
from kerncheck.framework.checks.poison import noise
from kerncheck.framework.conditions import Condition, Stress

_ELEMENTS = 1 << 14
_FLOATS = {np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)}
_DIRT = {0x77: "positive", 0xF7: "negative"}  # as the top byte of any float type, these make it large and finite


def dirt_under(stress: Stress) -> int | None:
    """The top byte for memory that a kernel has no right to read, if this run is under `dirty`."""
    for byte, sign in _DIRT.items():
        if stress.meets(Condition.DIRTY, f"unset memory holds large {sign} values", byte):
            return byte
    return None


class Filler:
    """An endless run of bytes. It differs between seeds, or a copy from guard to guard would not show."""

    def __init__(self, dtype: np.dtype[Any], seed: int, dirt: int | None = None) -> None:
        """`dirt` is only for floats."""
        if dirt and dtype.itemsize <= 8:
            below_top_byte = 8 * (dtype.itemsize - 1)
            digits = bits(noise(_ELEMENTS, seed).view(dtype)) & ((1 << below_top_byte) - 1)
            self._period = (digits | (dirt << below_top_byte)).view(np.uint8)
        elif dtype in _FLOATS:
            start = seed % _ELEMENTS
            self._period = _signalling_nans(dtype)[start : start + _ELEMENTS].view(np.uint8)
        else:
            self._period = noise(_ELEMENTS, seed)

    def bytes_at(self, start: int, size: int) -> Array:
        """Not to be changed."""
        start %= len(self._period)
        if start + size <= len(self._period):
            return self._period[start : start + size]
        return np.tile(self._period, (start + size) // len(self._period) + 1)[start : start + size]


@functools.cache
def _signalling_nans(dtype: np.dtype[Any]) -> Array:
    """A stray read of one spoils the result, and any arithmetic on one in place changes its bits."""
    payloads = bits(noise(2 * _ELEMENTS * dtype.itemsize, 0).view(dtype))
    below_quiet_bit = (1 << (np.finfo(dtype).nmant - 1)) - 1
    nans: Array = (payloads & below_quiet_bit) | bits(np.array([np.inf], dtype)) | 1
    return nans
