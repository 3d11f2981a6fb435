"""Device memory between two guard bands, and the checks on it after every launch."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from kerncheck.framework import attempt
from kerncheck.framework.checks.elements import Array, bits
from kerncheck.framework.checks.poison import noise
from kerncheck.framework.enums import FailureKind
from kerncheck.framework.records import Failure

if TYPE_CHECKING:
    from .backend import KernelBackend

_FILLER_ELEMENTS = 1 << 14
_ALIGNMENT = 256


class Allocation:
    """`values` lie in a dense array of `stored_shape`, where `view` finds them. The rest of it is padding."""

    def __init__(
        self,
        backend: "KernelBackend",
        values: Array,
        stored_shape: tuple[int, ...] | None = None,
        view: Callable[[Array], Array] = lambda stored: stored,
    ) -> None:
        self._dtype = values.dtype
        self._shape = values.shape if stored_shape is None else stored_shape
        self._view = view
        size = math.prod(self._shape)
        self._start, self._end = backend.guard_bytes, backend.guard_bytes + size * self._dtype.itemsize
        self._image = np.empty(self._end + backend.guard_bytes, np.uint8)
        filler = _filler(self._dtype, attempt.active().next_noise_seed())
        self._image[: self._start] = filler[: self._start]
        self._image[self._end :] = filler[self._start : 2 * self._start]
        if size > values.size:
            self._image[self._start : self._end] = np.resize(filler, self._end - self._start)
        self.values = self._find_values()  # as of the last launch
        self.values[...] = values
        self.buffer = backend.upload(self._image)

    def _find_values(self) -> Array:
        return self._view(self._image[self._start : self._end].view(self._dtype).reshape(self._shape))

    def read_back(self, name: str, writable: bool) -> Iterator[Failure]:
        """Fetch what a launch has left, and yield what it should not have done to the argument `name`."""
        old_image, old_values = self._image, self.values
        self._image = self.buffer.download()
        self.values = self._find_values()
        for place, band in ("before the start", slice(self._start)), ("past the end", slice(self._end, None)):
            if self._image[band].tobytes() != old_image[band].tobytes():
                touched = np.flatnonzero(self._image[band] != old_image[band]) + (band.start or 0) - self._start
                elements = np.unique(touched // self._dtype.itemsize)
                yield Failure(
                    FailureKind.OUT_OF_BOUNDS,
                    f"wrote {place} of `{name}`: {len(elements)} element(s), at flat index {elements[0]} to "
                    f"{elements[-1]}, in a buffer of {math.prod(self._shape)}.",
                )
        if not writable and (changed := bits(self.values) != bits(old_values)).any():
            first = np.unravel_index(changed.argmax(), changed.shape)
            yield Failure(
                FailureKind.INPUT_CHANGED,
                f"changed its input `{name}`: {np.count_nonzero(changed):,} element(s), the first at "
                f"{list(map(int, first))}, from {old_values[first]!s} to {self.values[first]!s}. "
                "If that is meant, pass inout(array).",
            )


def aligned_copy(image: Array) -> Array:
    """For devices that work in the host's memory. It is aligned for any vector type."""
    spare = np.empty(image.size + _ALIGNMENT, np.uint8)
    start = -spare.__array_interface__["data"][0] % _ALIGNMENT
    copy = spare[start : start + image.size]
    copy[:] = image
    return copy


def _filler(dtype: np.dtype[Any], seed: int) -> Array:
    """Bytes for guards and padding. They differ between buffers, or a copy from guard to guard would not show."""
    if dtype not in (np.float16, np.float32, np.float64):
        return noise(_FILLER_ELEMENTS, seed)
    start = seed % _FILLER_ELEMENTS
    return _signalling_nans(dtype)[start : start + _FILLER_ELEMENTS].view(np.uint8)


@functools.cache
def _signalling_nans(dtype: np.dtype[Any]) -> Array:
    """A stray read of one spoils the result, and any arithmetic on one in place changes its bits."""
    payloads = bits(noise(2 * _FILLER_ELEMENTS * dtype.itemsize, 0).view(dtype))
    below_quiet_bit = (1 << (np.finfo(dtype).nmant - 1)) - 1
    nans: Array = (payloads & below_quiet_bit) | bits(np.array([np.inf], dtype)) | 1
    return nans
