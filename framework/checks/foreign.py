"""Tensors of other libraries. None is imported here: whoever made the tensor has done that."""

import sys
from typing import Any

import numpy as np

from .elements import Array


def is_array(value: object) -> bool:
    """Of any library."""
    return hasattr(value, "__dlpack__") and not isinstance(value, type)


def to_numpy(value: Any) -> Array:
    """From any device. JAX arrays convert by themselves."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(torch, value)
    return np.asarray(value.get() if cupy and isinstance(value, cupy.ndarray) else value)


def _from_torch(torch: Any, tensor: Any) -> Array:
    name = str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor.numpy(force=True))
    import ml_dtypes  # slow to import, and NumPy lacks only these types

    same_width = torch.int16 if tensor.element_size() == 2 else torch.int8
    return np.asarray(tensor.detach().resolve_neg().view(same_width).numpy(force=True).view(getattr(ml_dtypes, name)))
