"""Asymmetric quantisation: a stored integer `q` stands for `(q - offset) * scale`."""

from dataclasses import dataclass

from .record import Record


@dataclass(frozen=True)
class QuantizationInfo(Record):
    """False when it is not set, which a scale of 0 stands for."""

    scale: float = 0.0
    offset: int = 0

    def __bool__(self) -> bool:
        return self.scale != 0

    def __str__(self) -> str:
        return f"Scale:{self.scale:g}~Offset:{self.offset}"
