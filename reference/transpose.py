"""Reordering of axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    """Axis `i` of the result is axis `axes[i]` of `x`. By default they are reversed."""
    return np.transpose(x, axes)
