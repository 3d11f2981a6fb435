"""Turn what `validate` is given into two arrays that can be compared element by element."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..errors import UsageError
from .elements import Array
from .foreign import to_numpy


class DeviceTensor(ABC):
    """What `validate` needs of a backend's tensor."""

    poison_seed: int | None = None  # set if the tensor started as poison

    @abstractmethod
    def read(self) -> Array:
        """The values in logical NCHW order, without padding."""


def as_arrays(target: Any, reference: Any) -> tuple[Array, Array]:
    targets, references = _as_array(target, "target"), _as_array(reference, "reference")
    targets, references = _typed_like(target, targets, references), _typed_like(reference, references, targets)
    has_tensor = isinstance(target, DeviceTensor) or isinstance(reference, DeviceTensor)
    if has_tensor and _without_leading_ones(targets.shape) == _without_leading_ones(references.shape):
        targets = targets.reshape(references.shape)
    return targets, references


def _as_array(value: Any, role: str) -> Array:
    if isinstance(value, DeviceTensor):
        return value.read()
    if isinstance(value, np.ma.MaskedArray):
        raise UsageError(f"The {role} is a masked array. Pass its data, and validate(..., mask=~array.mask).")
    array = to_numpy(value)
    if array.dtype == object:
        raise UsageError(
            f"validate compares tensors, arrays and numbers; the {role} is {type(value).__name__}. "
            "For other values, use expect_equal."
        )
    return array


def _typed_like(value: Any, array: Array, other: Array) -> Array:
    """A Python number has no width of its own, so it takes that of the other side, as in NumPy's arithmetic."""
    if type(value) not in (int, float) or other.dtype.kind not in "iuf":
        return array
    if other.dtype.kind == "f":
        fits = not np.isfinite(array) or abs(value) <= float(np.finfo(other.dtype).max)
    else:
        fits = isinstance(value, int) and np.iinfo(other.dtype).min <= value <= np.iinfo(other.dtype).max
    return array.astype(other.dtype) if fits else array


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while shape[:1] == (1,):
        shape = shape[1:]
    return shape
