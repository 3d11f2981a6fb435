"""Put a mismatch into a few lines, however many elements differ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .comparison import at_flat_indices, chunks, compare, is_match
from .elements import Array, any_in_element, bits, distance, is_float, is_number
from .poison import is_marked
from .tolerance import PerElement, Pick, Tolerance, alternatives, of_elements

# One wrong byte in 256 equals its poison by chance, so noise proves something only if it is found this much oftener.
_TIMES_CHANCE = 32


@dataclass
class Mismatch:
    target: Array
    reference: Array
    tolerance: Tolerance | None
    mask: Array | None
    wrong: Array
    worst: int  # a flat index
    origin: tuple[int, ...]  # where these arrays start in the whole reference
    poison: Array | None  # what the target started as, where that could be taken for a value

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    def would_match(self, target: Array, pick: Pick) -> bool:
        """Whether this matches `pick(reference)`."""
        return is_match(target, pick(self.reference), of_elements(self.tolerance, pick))

    @cached_property
    def never_written(self) -> int:
        """How many of the wrong elements still hold their poison."""
        pieces = chunks(self.wrong, self.target)
        marked = sum(int(np.count_nonzero(wrong & is_marked(target))) for _, (wrong, target) in pieces)
        if marked or self.poison is None:
            return marked
        pieces = chunks(self.wrong, bits(self.target), bits(self.poison))
        count = sum(int(np.count_nonzero(wrong & (target == poison))) for _, (wrong, target, poison) in pieces)
        by_chance = 0 if is_float(self.target.dtype) else self.count / 256 ** min(self.target.itemsize, 8)
        return count if count >= _TIMES_CHANCE * by_chance else 0

    @cached_property
    def not_finite(self) -> int:
        """How many of the wrong elements have been written, and are NaN or infinite."""
        if not is_float(self.target.dtype):
            return 0
        pieces = chunks(self.wrong, self.target)
        count = sum(int(np.count_nonzero(~np.isfinite(target[wrong]))) for _, (wrong, target) in pieces)
        return max(count - self.never_written, 0)  # the narrowest floats have a finite poison

    def holds_poison(self, pick: Pick) -> Array:
        """Where `pick(target)` does."""
        found = is_marked(pick(self.target))
        if self.poison is None or not self.never_written:
            return found
        return np.asarray(found | (bits(pick(self.target)) == bits(pick(self.poison))))

    def wrong_fields(self) -> list[str]:
        """Of a structured type."""
        fields = ((name, self.target[name], self.reference[name]) for name in self.target.dtype.names or ())
        found = ((name, compare(target, reference, self.tolerance).wrong) for name, target, reference in fields)
        return [
            name
            for name, wrong in found
            if wrong is not None and (any_in_element(wrong, self.wrong.ndim) & self.wrong).any()
        ]

    def element(self, flat_index: int) -> str:
        index = np.unravel_index(flat_index, self.reference.shape)
        alone = (*(slice(at, at + 1) for at in index), np.newaxis)  # a scalar would make True of a poisoned bool
        target, reference = self.target[alone].ravel(), self.reference[alone].ravel()
        coordinates = ", ".join(str(start + offset) for start, offset in zip(self.origin, index, strict=True))
        text = f"target {target[0]!s}, reference {reference[0]!s}"
        if target.itemsize == 1 and is_marked(target)[0]:  # it would print as some value
            text = f"target unwritten, reference {reference[0]!s}"
        is_measurable = is_number(target.dtype) and not is_marked(target)[0]
        with np.errstate(all="ignore"):
            if is_measurable and np.isfinite(difference := distance(target, reference)[0]):
                text += f", difference {difference:.3g}"
                for part in alternatives(at_flat_indices(self.tolerance, slice(flat_index, flat_index + 1))):
                    if isinstance(part, PerElement):
                        text += f", which is {part.error_at(float(part.usage(target, reference)[0]))}"
        return f"at [{coordinates}]: {text}" if index else text
