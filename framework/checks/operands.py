"""Turn what `validate` is given into two arrays that can be compared element by element.

No other library's tensors need an import here: whoever has made one has done that.
"""

import sys
from typing import Any

import numpy as np

from ..model.errors import UsageError
from .elements import Array, is_float, is_integer, limits_of
from .outputs import DeviceTensor, history_of, is_marked, owner_of, poison

_SAMPLES = 16


def is_array(value: object) -> bool:
    """Whether it is an array of any library. Its type is asked, since an alias or a mock may claim any attribute."""
    return hasattr(type(value), "__dlpack__")


def is_masked(value: object) -> bool:
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


def to_numpy(value: Any) -> Array:
    """The value as a NumPy array, from any device. JAX arrays convert by themselves."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(torch, value)
    return np.asarray(value.get() if cupy and isinstance(value, cupy.ndarray) else value)


def fingerprint_of(array: Array) -> object:
    """The same for an array of floats, its views and its plain copies, and hardly for any other."""
    whole = owner_of(array)
    whole = whole if whole.dtype == array.dtype else array
    samples = whole if whole.size <= _SAMPLES else np.asarray(whole.flat[:: whole.size // _SAMPLES | 1])
    return whole.size, samples.tobytes()


def as_arrays(target: Any, reference: Any) -> tuple[Array, Array]:
    targets, references = as_array(target, "target"), as_array(reference, "reference")
    targets, references = _typed_like(target, targets, references), _typed_like(reference, references, targets)
    has_tensor = isinstance(target, DeviceTensor) or isinstance(reference, DeviceTensor)
    if has_tensor and _without_leading_ones(targets.shape) == _without_leading_ones(references.shape):
        targets = targets.reshape(references.shape)
    return targets, references


def poison_under(given: Any, target: Array) -> Array | None:
    """What the elements of `target` started as, if it is an output or a view of one, and its poison has no mark."""
    history = history_of(given)
    if not history or history.poison_seed is None or is_marked(poison((1,), target.dtype, 0)).all():
        return None
    if isinstance(given, DeviceTensor):
        return poison(target.shape, target.dtype, history.poison_seed)
    owner = owner_of(given)
    whole = poison(owner.shape, owner.dtype, history.poison_seed).reshape(-1).view(np.uint8)
    return np.ndarray(target.shape, target.dtype, whole.data, target.ctypes.data - owner.ctypes.data, target.strides)


def as_array(value: Any, role: str) -> Array:
    if isinstance(value, DeviceTensor):
        return value.peek()
    if is_masked(value):
        raise UsageError(f"The {role} is a masked array. Pass its data, and validate(..., mask=~array.mask).")
    array = to_numpy(value)
    if array.dtype == object:
        raise UsageError(
            f"validate compares tensors, arrays and numbers; the {role} is {type(value).__name__}. "
            "For other values, use expect_equal."
        )
    return array


def _from_torch(torch: Any, tensor: Any) -> Array:
    name = str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor.numpy(force=True))
    import ml_dtypes  # slow to import, and NumPy lacks only these types

    same_width = torch.int16 if tensor.element_size() == 2 else torch.int8
    return np.asarray(tensor.detach().resolve_neg().view(same_width).numpy(force=True).view(getattr(ml_dtypes, name)))


def _typed_like(value: Any, array: Array, other: Array) -> Array:
    """`array`, in the type of `other` if `value` is a Python number that fits it, as in NumPy's arithmetic."""
    dtype = other.dtype
    if type(value) in (int, float, complex) and dtype.kind == "c":
        fits = not np.isfinite(array) or abs(value) <= float(np.finfo(dtype).max)
    elif type(value) in (int, float) and is_float(dtype):
        limits = limits_of(dtype)
        with np.errstate(all="ignore"):  # some small types have no infinity, or no NaN
            keeps_meaning = np.array_equal(array.astype(dtype).astype(array.dtype), array, equal_nan=True)
        fits = keeps_meaning or float(limits.min) <= value <= float(limits.max)
    else:
        fits = type(value) is int and is_integer(dtype) and limits_of(dtype).min <= value <= limits_of(dtype).max
    return array.astype(dtype) if fits else array


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while shape[:1] == (1,):
        shape = shape[1:]
    return shape
