"""Shapes and regions. They list the innermost dimension first; arrays list it last, and only this file converts."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .data_types import DataLayout
from .record import Record

MAX_DIMENSIONS = 6


@dataclass(frozen=True, init=False, repr=False)
class TensorShape:
    """`TensorShape(w, h, c, n)`. Trailing 1s are dropped, and a 0 anywhere gives the empty shape."""

    dimensions: tuple[int, ...]

    def __init__(self, *dimensions: int) -> None:
        try:
            extents = list(map(operator.index, dimensions))
        except TypeError:
            raise TypeError(f"TensorShape takes integers, as in TensorShape(27, 13, 2); got {dimensions}") from None
        if len(extents) > MAX_DIMENSIONS or min(extents, default=0) < 0:
            raise ValueError(f"TensorShape takes at most {MAX_DIMENSIONS} extents, none negative; got {dimensions}")
        while len(extents) > 1 and extents[-1] == 1:
            extents.pop()
        object.__setattr__(self, "dimensions", () if 0 in extents else tuple(extents))

    @classmethod
    def from_array_shape(cls, shape: Sequence[int]) -> "TensorShape":
        """From NumPy's order, in which the innermost dimension comes last."""
        return cls(*reversed(shape or (1,)))

    def to_array_shape(self, ndim: int = 4) -> tuple[int, ...]:
        """The shape in NumPy's order, with leading 1s up to `ndim` axes."""
        return (self[ndim],) * (ndim - len(self.dimensions)) + self.dimensions[::-1]

    def to_layout(self, layout: DataLayout) -> "TensorShape":
        """How a tensor of this logical (w, h, c, n) shape is stored in `layout`."""
        if layout is DataLayout.NCHW:
            return self
        return TensorShape(self[2], self[0], self[1], *self.dimensions[3:])

    def from_layout(self, layout: DataLayout) -> "TensorShape":
        """The logical (w, h, c, n) shape of a tensor that is stored with this shape in `layout`."""
        if layout is DataLayout.NCHW:
            return self
        return TensorShape(self[1], self[2], self[0], *self.dimensions[3:])

    @property
    def total_size(self) -> int:
        """The number of elements."""
        return math.prod(self.dimensions) if self.dimensions else 0

    def __getitem__(self, dimension: int) -> int:
        """An extent. Past the rank it is 1, or 0 in the empty shape."""
        if dimension < len(self.dimensions):
            return self.dimensions[dimension]
        return 1 if self.dimensions else 0

    def __iter__(self) -> Iterator[int]:
        return iter(self.dimensions)

    def __len__(self) -> int:
        return len(self.dimensions)

    def __str__(self) -> str:
        return ",".join(map(str, self.dimensions))

    def __repr__(self) -> str:
        return f"TensorShape({', '.join(map(str, self.dimensions))})"


@dataclass(frozen=True)
class ValidRegion(Record):
    """The box of a tensor that holds defined values: `anchor <= coordinate < anchor + shape` in every dimension."""

    anchor: tuple[int, ...]
    shape: TensorShape

    def __post_init__(self) -> None:
        anchor = list(self.anchor)
        if min(anchor, default=0) < 0:
            raise ValueError(f"the anchor of a ValidRegion cannot be negative; got {self.anchor}")
        while anchor and anchor[-1] == 0:
            anchor.pop()
        self._normalise(anchor=tuple(anchor))

    def span(self, dimension: int) -> slice:
        """The valid coordinates along one dimension."""
        start = self.anchor[dimension] if dimension < len(self.anchor) else 0
        return slice(start, start + self.shape[dimension])

    def to_array_slices(self, ndim: int) -> tuple[slice, ...]:
        """The region as an index in NumPy's order, of at least `ndim` axes."""
        rank = max(ndim, len(self.anchor), len(self.shape))
        return tuple(self.span(dimension) for dimension in reversed(range(rank)))

    def __str__(self) -> str:
        return f"{{Anchor={','.join(map(str, self.anchor)) or 0},Shape={self.shape}}}"
