"""Put a mismatch into a few lines, however many elements differ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .comparison import chunks
from .elements import Array, distance, is_number
from .poison import is_poison_nan
from .tolerance import Tolerance

# One wrong byte in 256 equals its poison by chance, so fewer than this share prove nothing.
_CONVINCING_SHARE = 1 / 8


@dataclass
class Mismatch:
    target: Array
    reference: Array
    tolerance: Tolerance | None
    mask: Array | None
    wrong: Array
    worst: int  # a flat index
    origin: tuple[int, ...]  # where these arrays start in the whole reference
    integer_poison: Array | None

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    def never_written(self) -> int:
        """How many of the wrong elements still hold their poison."""
        if self.integer_poison is None:
            pieces = chunks(self.wrong, self.target)
            return sum(int(np.count_nonzero(wrong & is_poison_nan(target))) for _, (wrong, target) in pieces)
        pieces = chunks(self.wrong, self.target, self.integer_poison)
        count = sum(int(np.count_nonzero(wrong & (target == poison))) for _, (wrong, target, poison) in pieces)
        return count if count >= _CONVINCING_SHARE * self.count else 0

    def element(self, flat_index: int) -> str:
        index = np.unravel_index(flat_index, self.reference.shape)
        target, reference = np.atleast_1d(self.target[index]), np.atleast_1d(self.reference[index])
        coordinates = ", ".join(str(start + offset) for start, offset in zip(self.origin, index, strict=True))
        text = f"target {target[0]!s}, reference {reference[0]!s}"
        with np.errstate(all="ignore"):
            if is_number(target.dtype) and np.isfinite(difference := distance(target, reference)[0]):
                text += f", difference {difference:.3g}"
        return f"at [{coordinates}]: {text}" if index else text
