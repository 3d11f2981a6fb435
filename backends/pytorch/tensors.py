"""Between NumPy's arrays, our buffers and PyTorch's tensors."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from kerncheck.framework.checks.elements import Array, element_type, is_number
from kerncheck.framework.checks.operands import to_numpy

from ..device.buffer import View


class _Bytes:
    """Lends a view's memory to PyTorch, and keeps it out of the pool for as long as a tensor lies in it."""

    def __init__(self, view: View, interface: str) -> None:
        self._view = view
        description = {"shape": (view.size,), "typestr": "|u1", "data": (view.pointer, False), "version": 3}
        setattr(self, interface, description)


def tensor_in(view: View, dtype: Any, shape: Sequence[int], strides: Sequence[int], device: Any) -> Any:
    """Its storage is the view's bytes and no more, as if PyTorch had allocated it."""
    if not view.size:
        return torch.empty(shape, dtype=dtype, device=device)
    if device.type == "cpu":
        data = torch.from_numpy(np.asarray(_Bytes(view, "__array_interface__")))
    else:
        data = torch.as_tensor(_Bytes(view, "__cuda_array_interface__"), device=device)
    return torch.empty(0, dtype=dtype, device=device).set_(data.untyped_storage(), view.layout.offset, shape, strides)


def torch_type(dtype: np.dtype[Any]) -> Any:
    """Raises TypeError."""
    if not (dtype.isnative and isinstance(found := getattr(torch, dtype.name, None), torch.dtype)):
        raise TypeError(f"has the type {dtype}, which PyTorch lacks")
    return found


@functools.cache
def numpy_type(dtype: Any) -> np.dtype[Any]:
    """One that NumPy cannot compute with, such as two 4-bit floats in a byte, travels as its bits."""
    with contextlib.suppress(TypeError):  # only some releases of ml_dtypes have complex32
        if dtype is not torch.complex32 and is_number(found := element_type(dtype)):
            return found
    return np.dtype(f"u{dtype.itemsize}")


def values_of(tensor: Any) -> Array:
    dtype = numpy_type(tensor.dtype)
    return to_numpy(tensor.view(torch_type(dtype)) if dtype.kind == "u" else tensor)
