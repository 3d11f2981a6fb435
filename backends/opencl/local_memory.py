"""OpenCL's own kind of argument."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ..device.signatures import Parameter
from ..device.transfer import ReplayableArgument, Transfer


@dataclass(frozen=True)
class Local(ReplayableArgument):
    kind = "local"

    nbytes: int

    def send(self, parameter: Parameter, transfer: Transfer) -> Self:
        return self


def local(shape: int | Sequence[int], dtype: DTypeLike) -> Local:
    """Work-group memory for this many elements of `dtype`, for a `local` pointer."""
    return Local(math.prod(np.broadcast_shapes(shape)) * np.dtype(dtype).itemsize)
