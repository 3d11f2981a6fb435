"""How an array's values lie in a buffer. Large ones are handled a piece at a time, so that no copy is needed.

A buffer holds values and gaps: the offset, the padding, or what lies between strided elements. A layout says which
element is which, and holds no data. Positions count elements from the buffer's start. The guard bands lie outside the
buffer, and the layout only says how wide they are.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.checks.elements import Array

Box = tuple[slice, ...]  # with a start and a stop on every axis
Index = tuple[Any, ...]

_PIECE_BYTES = 1 << 18
GUARD_BYTES = 4096  # the narrowest guard band. Each is a multiple of this, which keeps buffers aligned
_CHEAP_GUARD_BYTES = 1 << 16  # beside a launch, filling and comparing so many costs next to nothing
_CHEAP_GUARD_SHARE = 32  # nor does this small a part of the array
_WIDEST_GUARD_BYTES = 1 << 21


class Piece(NamedTuple):
    """A contiguous block of the stored array."""

    start: int  # in elements, from the buffer's start
    corner: tuple[int, ...]
    shape: tuple[int, ...]

    def overlap(self, box: Box) -> tuple[Index, Index]:
        """What it has in common with `box`: as an index into this piece, and as one into the box."""
        in_piece, in_box = [], []
        for corner, extent, span in zip(self.corner, self.shape, box, strict=True):
            low = max(corner, span.start)
            high = max(low, min(corner + extent, span.stop))
            in_piece.append(slice(low - corner, high - corner))
            in_box.append(slice(low - span.start, high - span.start))
        return (*in_piece, ...), (*in_box, ...)  # the ellipsis keeps a scalar an array


@dataclass(frozen=True)
class Layout:
    """Where an array's values lie among the elements of a buffer.

    A dense array of `stored_shape` starts `offset` elements into the buffer. The values fill `box` in it, and all else
    is gaps. `order` lists the values' axes as they are stored, if that is not their own order.
    """

    dtype: np.dtype[Any]
    stored_shape: tuple[int, ...]
    box: Box
    offset: int = 0
    order: tuple[int, ...] | None = None

    @staticmethod
    def dense(values: Array) -> "Layout":
        return Layout.of_shape(values.shape, values.dtype)

    @staticmethod
    @lru_cache(maxsize=1024)
    def of_shape(shape: tuple[int, ...], dtype: np.dtype[Any]) -> "Layout":
        """A dense layout. Cases come back to the same few shapes, and then find its properties worked out."""
        return Layout(dtype, shape, tuple(slice(0, extent) for extent in shape))

    @cached_property
    def elements(self) -> int:
        return self.offset + math.prod(self.stored_shape)

    @cached_property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize

    @cached_property
    def value_count(self) -> int:
        return math.prod(span.stop - span.start for span in self.box)

    @cached_property
    def guard_bytes(self) -> int:
        """How wide each guard band is. A stray index is mostly one step off along some axis.

        So a band spans a row, and any longer step that is cheap. A flat array may hold rows that we know nothing of.
        """
        steps = sorted({stride * self.dtype.itemsize for stride in self.element_strides})  # an axis of 1 adds none
        cheap = max(_CHEAP_GUARD_BYTES, self.nbytes // _CHEAP_GUARD_SHARE)
        row = max(steps[:2], default=0)
        width = max(1, row, min(self.nbytes, _CHEAP_GUARD_BYTES), *(step for step in steps if step <= cheap))
        rounded_up = width + -width % GUARD_BYTES
        return min(rounded_up, _WIDEST_GUARD_BYTES)

    @property
    def has_gaps(self) -> bool:
        return self.elements > self.value_count

    @property
    def element_strides(self) -> tuple[int, ...]:
        """The step along each stored axis, in elements."""
        return tuple(math.prod(self.stored_shape[axis + 1 :]) for axis in range(len(self.stored_shape)))

    def in_stored_order(self, values: Array) -> Array:
        return values.transpose(self.order) if self.order else values

    def values_in(self, elements: Array) -> Array:
        """A view of the values among all elements of the buffer."""
        inside: Index = (*self.box, ...)
        values = elements[self.offset :].reshape(self.stored_shape)[inside]
        return values.transpose(np.argsort(self.order)) if self.order else values

    def coordinates(self, element: int) -> list[int]:
        """The index into the values of an element of the stored array. That of a gap lies outside them."""
        stored = np.unravel_index(element - self.offset, self.stored_shape)
        index = [int(position) - span.start for position, span in zip(stored, self.box, strict=True)]
        return [index[axis] for axis in np.argsort(self.order)] if self.order else index

    def place_of_gap(self, element: int) -> str:
        return "before its offset" if element < self.offset else f"at {self.coordinates(element)}"

    @cached_property
    def is_one_dense_piece(self) -> bool:
        """Whether it is small and has no gaps. Most are, and need no cutting."""
        return 0 < self.nbytes <= _PIECE_BYTES and not self.has_gaps

    def pieces(self) -> Iterator[Piece]:
        """Blocks that cover the whole buffer, in order."""
        most = max(_PIECE_BYTES // max(self.dtype.itemsize, 1), 1)
        shape, rank = self.stored_shape, len(self.stored_shape)
        for start in range(0, self.offset, most):  # as if the first row went on to the left
            length = min(most, self.offset - start)
            yield Piece(start, (0,) * (rank - 1) + (start - self.offset,), (1,) * (rank - 1) + (length,))
        if self.elements - self.offset > most:
            yield from self._slices(most)
        elif self.elements > self.offset:
            yield Piece(self.offset, (0,) * rank, shape)

    def _slices(self, most: int) -> Iterator[Piece]:
        """Cut along the outermost axis of which one step has at most `most` elements."""
        shape = self.stored_shape
        axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
        inner = shape[axis + 1 :]
        steps = most // math.prod(inner)
        start = self.offset
        for outer in np.ndindex(shape[:axis]):
            for first in range(0, shape[axis], steps):
                extents = (1,) * axis + (min(steps, shape[axis] - first), *inner)
                yield Piece(start, (*outer, first) + (0,) * len(inner), extents)
                start += math.prod(extents)


@dataclass(frozen=True)
class StridedLayout(Layout):
    """A layout whose values lie `strides` elements apart, in any order. Several may share one element.

    `stored_shape` is the values' own. They are not empty, and no stride is negative.
    """

    strides: tuple[int, ...] = ()

    @cached_property
    def elements(self) -> int:
        return 1 + sum((extent - 1) * stride for extent, stride in zip(self.stored_shape, self.strides, strict=True))

    @property
    def has_gaps(self) -> bool:
        return True

    @property
    def element_strides(self) -> tuple[int, ...]:
        return self.strides

    def values_in(self, elements: Array) -> Array:
        steps = [stride * elements.itemsize for stride in self.strides]
        return np.ndarray(self.stored_shape, elements.dtype, elements.view(np.uint8).data, strides=steps)

    def place_of_gap(self, element: int) -> str:
        return f"behind {self.coordinates(element)}"

    def coordinates(self, element: int) -> list[int]:
        index = [0] * len(self.strides)
        for axis in np.argsort(self.strides)[::-1]:
            if self.strides[axis] and self.stored_shape[axis] > 1:
                index[axis], element = divmod(element, self.strides[axis])
        return index
