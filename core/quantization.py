"""Quantisation: a stored integer `q` stands for `(q - offset) * scale`."""

from dataclasses import dataclass

import numpy as np

from .record import Record


@dataclass(frozen=True)
class QuantizationInfo(Record):
    """A scale or an offset is one number, or a tuple with one for each channel. False if the scale is 0: not set."""

    scale: float | tuple[float, ...] = 0.0
    offset: int | tuple[int, ...] = 0

    def __post_init__(self) -> None:
        for name in "scale", "offset":
            if isinstance(value := getattr(self, name), list | np.ndarray) and np.ndim(value):
                self._normalise(**{name: tuple(np.asarray(value).tolist())})

    @property
    def scales(self) -> tuple[float, ...]:
        """`scale` as a tuple."""
        return self.scale if isinstance(self.scale, tuple) else (self.scale,)

    @property
    def offsets(self) -> tuple[int, ...]:
        """`offset` as a tuple."""
        return self.offset if isinstance(self.offset, tuple) else (self.offset,)

    def __bool__(self) -> bool:
        return any(self.scales)

    def __str__(self) -> str:
        return f"Scale:{','.join(f'{scale:g}' for scale in self.scales)}~Offset:{','.join(map(str, self.offsets))}"
