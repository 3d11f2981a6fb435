"""What guard bands and gaps hold."""

import functools
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array, bits
from kerncheck.framework.checks.poison import noise

_ELEMENTS = 1 << 14
_FLOATS = {np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)}


class Filler:
    """An endless run of bytes. It differs between seeds, or a copy from guard to guard would not show."""

    def __init__(self, dtype: np.dtype[Any], seed: int) -> None:
        if dtype in _FLOATS:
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
