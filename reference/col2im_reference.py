"""Col2Im, a pure rearrangement."""

import numpy as np

from kerncheck.core import Size2D

from .quantizing import Array


def col2im(src: Array, convolved_size: Size2D, groups: int = 1) -> Array:
    """(..., H * W, K) to (..., K, H, W); with groups, (..., G, H * W, K) to (..., G * K, H, W)."""
    batches = src.shape[: -3 if groups > 1 else -2]
    planes = np.ascontiguousarray(src.swapaxes(-1, -2))
    return planes.reshape(*batches, -1, convolved_size.height, convolved_size.width)
