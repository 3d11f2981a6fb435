"""Operators on two arrays, element by element."""

from typing import Any

import numpy as np

KINDS = ("add", "subtract", "multiply", "divide", "maximum")


def binary(a: Any, b: Any, kind: str) -> Any:
    """One of `KINDS`. The arrays broadcast, and integers divide towards zero. Raises ValueError for another kind."""
    if kind not in KINDS:
        raise ValueError(f"There is no binary operator {kind!r}. Choose from {', '.join(KINDS)}.")
    if kind == "divide" and np.issubdtype(a.dtype, np.integer):
        return (a - np.fmod(a, b)) // b
    return getattr(np, kind)(a, b)
