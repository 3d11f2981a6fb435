"""Arguments that a kernel may write. Any other array is a read-only input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerncheck.framework import attempt
from kerncheck.framework.checks.poison import poison


class Output(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array that kernels may write. So may views of it; results of arithmetic on it are plain arrays."""

    poison_seed: int | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


@dataclass(frozen=True)
class Local:
    nbytes: int


def output(shape: int | Sequence[int], dtype: DTypeLike) -> Output:
    """An array for a kernel to fill. It starts as poison, so `validate` can tell what was never written."""
    seed = attempt.active().next_noise_seed()
    array = poison(np.broadcast_shapes(shape), np.dtype(dtype), seed).view(Output)
    array.poison_seed = seed
    return array


def inout(values: ArrayLike) -> Output:
    """A copy of `values` for a kernel to update in place. The original stays as it is, for the reference."""
    return np.array(values, order="C").view(Output)


def local(shape: int | Sequence[int], dtype: DTypeLike) -> Local:
    """Work-group memory, for a `local` pointer."""
    return Local(int(np.prod(shape)) * np.dtype(dtype).itemsize)
