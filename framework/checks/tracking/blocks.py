"""Cut elementwise work into blocks, so that the arrays in between stay in the processor's cache."""

import math
from collections.abc import Iterator

import numpy as np

from ..elements import Array

Block = tuple[slice, ...]

BLOCK_SIZE = 1 << 14  # elements


def blocks_of(shape: tuple[int, ...]) -> Iterator[Block]:
    """For a shape with more elements than one block has."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= BLOCK_SIZE)
    step, whole_axes = BLOCK_SIZE // math.prod(shape[axis + 1 :]), (slice(None),) * (len(shape) - axis - 1)
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield *(slice(at, at + 1) for at in outer), slice(start, start + step), *whole_axes


def part_of(array: Array, block: Block) -> Array:
    """What a block needs of an operand, which may be broadcast."""
    own = zip(block[len(block) - array.ndim :], array.shape, strict=True)
    spans = tuple(span if extent > 1 else slice(None) for span, extent in own)
    return array[spans] if spans else array
