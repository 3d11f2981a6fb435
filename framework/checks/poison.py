"""What an output holds before a kernel runs, so that an element that it never writes is recognised."""

import functools
from typing import Any

import numpy as np

from .elements import Array, bits, is_float

# Quiet NaNs with payloads that no arithmetic produces.
_NAN_BITS = {"float16": 0x7EA5, "bfloat16": 0x7FE5, "float32": 0x7FC5A5A5, "float64": 0x7FF85A5A5A5A5A5A}
_PERIOD = 4099  # a prime, so the pattern lines up with no row length
_POOL_BYTES = 1 << 18


def poison(shape: tuple[int, ...], dtype: np.dtype[Any], seed: int) -> Array:
    """A NaN for floats. Every integer could be a right answer, so those vary with the position and the seed."""
    if dtype.kind == "c":
        return poison((*shape, 2), np.finfo(dtype).dtype, seed).view(dtype).reshape(shape)
    if nan := _nan_bits(dtype):
        return np.full(shape, nan, f"u{dtype.itemsize}").view(dtype)
    pattern = noise(_PERIOD * dtype.itemsize, seed)
    return np.resize((pattern & 1 if dtype.kind == "b" else pattern).view(dtype), shape)


def is_poison_nan(values: Array) -> Array:
    real = values.real
    if nan := _nan_bits(real.dtype):
        found: Array = bits(real) == nan
        return found
    return np.zeros(values.shape, bool)


def noise(size: int, seed: int) -> Array:
    """`size` random bytes. Cheap, for it is a slice of one pool."""
    start = seed % (_POOL_BYTES // 2)
    return _pool()[start : start + size] if size <= _POOL_BYTES // 2 else np.resize(_pool()[start:], size)


@functools.cache
def _nan_bits(dtype: np.dtype[Any]) -> int | None:
    return _NAN_BITS.get(dtype.name) if is_float(dtype) else None


@functools.cache
def _pool() -> Array:
    return np.frombuffer(np.random.default_rng(0).bytes(_POOL_BYTES), np.uint8)
