"""Col2Im, a pure rearrangement."""

import numpy as np

from kerncheck.core import Size2D

from .quantizing import Array


def col2im(src: Array, convolved_size: Size2D, groups: int = 1) -> Array:
    """(..., H * W, K) to (..., K, H, W); with groups, (..., G, H * W, K) to (..., G * K, H, W).

    Raises ValueError if `src` has another shape.
    """
    if src.ndim < 2 or src.shape[-2] != convolved_size.width * convolved_size.height:
        raise ValueError(f"col2im needs a row for each pixel of {convolved_size}; got the shape {src.shape}")
    if groups != 1 and src.shape[-3:-2] != (groups,):
        raise ValueError(f"col2im needs a matrix for each of {groups} groups; got the shape {src.shape}")
    batches = src.shape[: -3 if groups > 1 else -2]
    planes = np.ascontiguousarray(src.swapaxes(-1, -2))
    return planes.reshape(*batches, -1, convolved_size.height, convolved_size.width)
