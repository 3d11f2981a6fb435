"""Arguments that a kernel may write. Any other array is a read-only input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerncheck.framework import attempt
from kerncheck.framework.checks.elements import Array, is_finite
from kerncheck.framework.checks.history import History, history_of, share_between_cases
from kerncheck.framework.checks.poison import fill_with_poison
from kerncheck.framework.checks.weakness import remark_if_stale


class Output(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array that kernels may write. So may views of it; results of arithmetic on it are plain arrays."""

    launch_history: History | None = None  # only on the array that owns the memory

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def copy(self, *arguments: Any, **keywords: Any) -> Self:
        self._note_copy()
        return super().copy(*arguments, **keywords)

    def astype(self, *arguments: Any, **keywords: Any) -> Any:
        self._note_copy()
        return super().astype(*arguments, **keywords)

    def _note_copy(self) -> None:
        """A copy of a result is made to be compared. An inout is also copied for its reference, which is no look."""
        history = history_of(self)
        if history and history.was_launched and history.poison_seed is not None:
            remark_if_stale(self)


@dataclass(frozen=True)
class Local:
    nbytes: int


def output(shape: int | Sequence[int], dtype: DTypeLike) -> Output:
    """An array for a kernel to fill. It starts as poison, so `validate` can tell what was never written."""
    seed = attempt.active().next_noise_seed()
    array = _new_output(np.broadcast_shapes(shape), np.dtype(dtype), History(seed))
    fill_with_poison(array, seed)
    return array


def inout(values: ArrayLike) -> Output:
    """A copy of `values` for a kernel to update in place. The original stays as it is, for the reference."""
    original = np.asarray(values)
    array = _new_output(original.shape, original.dtype, History())
    array[...] = original
    note_input(original)
    return array


def note_input(values: Array) -> None:
    """A NaN in the reference is suspicious only if the inputs have none. What a kernel has computed is no input."""
    state = attempt.active()
    if state.inputs_are_finite is not False and not history_of(values):
        state.inputs_are_finite = is_finite(values)


def _new_output(shape: tuple[int, ...], dtype: np.dtype[Any], history: History) -> Output:
    array = Output(shape, dtype)
    array.launch_history = history
    if not attempt.is_in_case():
        share_between_cases(array)
    return array


def local(shape: int | Sequence[int], dtype: DTypeLike) -> Local:
    """Work-group memory, for a `local` pointer."""
    return Local(int(np.prod(shape)) * np.dtype(dtype).itemsize)
