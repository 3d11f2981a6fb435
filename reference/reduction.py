"""Reductions along one axis."""

from typing import Any

import numpy as np

KINDS = ("sum", "mean", "max", "argmax", "cumsum")


def reduction(x: Any, kind: str, axis: int = -1) -> Any:
    """One of `KINDS`. All but cumsum drop the axis, and argmax takes the first. Raises ValueError for another kind."""
    if kind not in KINDS:
        raise ValueError(f"There is no reduction {kind!r}. Choose from {', '.join(KINDS)}.")
    return getattr(np, kind)(x, axis)
