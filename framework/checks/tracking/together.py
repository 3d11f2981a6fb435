"""The elements that a reduction, or a function of two operands, takes together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..elements import Array
from .enclosures import Enclosure


@dataclass(frozen=True)
class Together:
    members: Sequence[Enclosure]
    fold: Callable[[np.ufunc, Sequence[Array]], Array]  # takes an array for each member
    repeats: int | Array = 1  # how many elements of each member go into one result


def pairs(a: Enclosure, b: Enclosure) -> Together:
    return Together([a, b], lambda ufunc, arrays: np.asarray(ufunc(*arrays)))


def along(x: Enclosure, axes: tuple[int, ...]) -> Together:
    """The axes stay, with a length of 1."""
    count = math.prod(x.value.shape[axis] for axis in axes)
    return Together([x], lambda ufunc, arrays: np.asarray(ufunc.reduce(arrays[0], axes, keepdims=True)), count)


def running(x: Enclosure, axis: int) -> Together:
    """Each element with those before it."""
    counts = np.arange(1, x.value.shape[axis] + 1).reshape(-1, *[1] * (x.value.ndim - axis - 1))
    return Together([x], lambda ufunc, arrays: np.asarray(ufunc.accumulate(arrays[0], axis)), counts)
