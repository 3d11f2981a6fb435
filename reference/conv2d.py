"""Convolution of planes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from .storing import stored


def conv2d(
    x: Any,
    weights: Any,
    bias: Any = None,
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    *,
    stored_as: DTypeLike | None = None,
) -> Any:
    """`x` is NCHW, and `weights` (filters, channels of a group, height, width). They are not flipped.

    `strides` and `dilations` are (down, across), and `pads` are (top, left, bottom, right).
    """
    top, left, bottom, right = pads
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    reach = [(taps - 1) * step + 1 for taps, step in zip(weights.shape[2:], dilations, strict=True)]
    windows = sliding_window_view(padded, reach, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]

    batches, _, height, width, _, _ = windows.shape
    filters, terms = len(weights), weights[0].size
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(batches, groups, terms, height * width)
    y = (weights.reshape(groups, filters // groups, terms) @ columns).reshape(batches, filters, height, width)
    return y if bias is None else stored(y, stored_as) + bias[:, None, None]
