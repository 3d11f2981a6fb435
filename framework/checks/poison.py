"""What an output holds before a kernel runs, so that an element that it never writes is recognised."""

import functools
from typing import Any

import numpy as np

from .elements import Array, bits, in_any_part, is_float, is_number, parts_of, width_of

# Quiet NaNs with payloads that no arithmetic produces, unless its inputs have them.
_NAN_BITS = {"float16": 0x7EA5, "bfloat16": 0x7FE5, "float32": 0x7FC5A5A5, "float64": 0x7FF85A5A5A5A5A5A}
_OTHER_PAYLOAD = 0x10  # the bit in which a second poison differs
_NO_VALUE = 0xA5  # for types that leave bits of their byte unused
_PERIOD = 4099  # a prime, so the pattern lines up with no row length
_POOL_BYTES = 1 << 18


def fill_with_poison(array: Array, seed: int) -> None:
    """A mark that is no value, if the type has room for one. Otherwise a NaN, or else noise that follows the seed."""
    if parts := parts_of(array):
        for number, part in enumerate(parts):
            fill_with_poison(part, seed + number * _PERIOD)
    elif mark := _mark(array.dtype):
        bits(array)[...] = mark
    elif is_float(array.dtype):
        array[...] = -np.nan  # hardware makes the positive one
    else:
        _repeat_into(array, noise(_PERIOD * array.itemsize, seed).view(array.dtype))


def poison(shape: tuple[int, ...], dtype: np.dtype[Any], seed: int) -> Array:
    array = np.zeros(shape, dtype)
    fill_with_poison(array, seed)
    return array


def is_marked(values: Array) -> Array:
    """Where the values are the poison of a type that has a mark."""
    if parts_of(values):
        return in_any_part(is_marked, values)
    if mark := _mark(values.dtype):
        found: Array = bits(values) == mark
        return found
    return np.zeros(values.shape, bool)


def has_marked_nan(dtype: np.dtype[Any]) -> bool:
    return is_float(dtype) and dtype.name in _NAN_BITS


def swap_poison(values: Array) -> None:
    """Turn a NaN that is poison into another NaN, and that one into poison."""
    if has_marked_nan(values.dtype):
        found, mark = bits(values), _NAN_BITS[values.dtype.name]
        found[(found == mark) | (found == mark ^ _OTHER_PAYLOAD)] ^= _OTHER_PAYLOAD


@functools.cache
def can_equal_when_marked(dtype: np.dtype[Any]) -> bool:
    """A NaN is unequal to everything, but NumPy takes the other marks for some value."""
    return dtype.names is not None or _mark(dtype) == _NO_VALUE


def noise(size: int, seed: int) -> Array:
    """`size` random bytes. Cheap, for it is a slice of one pool."""
    start = seed % (_POOL_BYTES // 2)
    return _pool()[start : start + size] if size <= _POOL_BYTES // 2 else np.resize(_pool()[start:], size)


def _repeat_into(array: Array, period: Array) -> None:
    if not array.flags.c_contiguous:
        array.flat[:] = period  # many times slower, but it needs no copy
        return
    elements, whole = array.reshape(-1), array.size - array.size % len(period)
    elements[:whole].reshape(-1, len(period))[...] = period
    elements[whole:] = period[: array.size - whole]


@functools.cache
def _mark(dtype: np.dtype[Any]) -> int | None:
    return _NO_VALUE if is_number(dtype) and width_of(dtype) < 8 else _NAN_BITS.get(dtype.name)


@functools.cache
def _pool() -> Array:
    """No byte equals its neighbour, so the noise of the next seed differs everywhere."""
    return np.cumsum(np.random.default_rng(0).integers(1, 256, _POOL_BYTES, np.uint8), dtype=np.uint8)
