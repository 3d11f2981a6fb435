"""Padding around dimensions 0 and 1 of a tensor."""

from dataclasses import dataclass

from .parameters import BorderMode
from .record import Record


@dataclass(frozen=True)
class PaddingSize(Record):
    """Spare elements on each side of a tensor's two innermost dimensions. Raises ValueError if one is negative."""

    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0

    def __post_init__(self) -> None:
        if min(self.top, self.right, self.bottom, self.left) < 0:
            raise ValueError(f"padding cannot be negative; got {self}")

    def __bool__(self) -> bool:
        return bool(self.top or self.right or self.bottom or self.left)

    def __or__(self, other: "PaddingSize") -> "PaddingSize":
        """The smallest padding that holds both."""
        return PaddingSize(*map(max, self._sides, other._sides))

    def __str__(self) -> str:
        return ",".join(map(str, self._sides))

    @property
    def _sides(self) -> tuple[int, int, int, int]:
        return self.top, self.right, self.bottom, self.left


@dataclass(frozen=True)
class PaddingCalculator(Record):
    """For suites: the padding that a kernel needs if it walks `size` elements in steps of `processed_elements`."""

    size: int
    processed_elements: int
    accessed_elements: int | None = None  # by default, those processed
    access_offset: int = 0
    border_size: int = 0
    border_mode: BorderMode = BorderMode.UNDEFINED

    def required_padding(self, include_border: bool | None = None) -> PaddingSize:
        """By default the border is included if the kernel reads to the left of its position."""
        if include_border is None:
            include_border = self.access_offset < 0
        undefined = self.border_mode is BorderMode.UNDEFINED
        skipped = self.border_size if undefined else 0
        steps = -(-(self.size - 2 * skipped) // self.processed_elements)
        accessed = self.processed_elements if self.accessed_elements is None else self.accessed_elements
        end = skipped + (steps - 1) * self.processed_elements + self.access_offset + accessed
        border = max(self.border_size, 0) if include_border and not undefined else 0
        return PaddingSize(border, max(end - self.size, 0), border, border)
