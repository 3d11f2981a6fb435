"""Between NumPy's arrays, our buffers and PyTorch's tensors."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from kerncheck.framework.checks.elements import Array, bits, element_type, is_float, is_number
from kerncheck.framework.checks.operands import is_array, to_numpy
from kerncheck.framework.checks.outputs import history_of
from kerncheck.framework.model.conditions import Condition, Stress

from ..device.arrays import Output, Padded, inout, values_and_layout
from ..device.layout import Layout, StridedLayout
from ..device.memory import View
from ..device.signatures import BUFFER, Parameter
from .strides import Promises


class _Bytes:
    """Lends a view's memory to PyTorch, and keeps it out of the pool for as long as a tensor lies in it."""

    def __init__(self, view: View, interface: str) -> None:
        self._view = view
        description = {"shape": (view.size,), "typestr": "|u1", "data": (view.pointer, False), "version": 3}
        setattr(self, interface, description)


def tensor_in(view: View, dtype: Any, shape: Sequence[int], strides: Sequence[int], device: Any) -> Any:
    """A tensor whose storage is the view's bytes and no more, as if PyTorch had allocated it."""
    if not view.size:
        return torch.empty(shape, dtype=dtype, device=device)
    if device.type == "cpu":
        data = torch.from_numpy(np.asarray(_Bytes(view, "__array_interface__")))
    else:
        data = torch.as_tensor(_Bytes(view, "__cuda_array_interface__"), device=device)
    return torch.empty(0, dtype=dtype, device=device).set_(data.untyped_storage(), view.layout.offset, shape, strides)


def torch_type(dtype: np.dtype[Any]) -> Any:
    """PyTorch's type of the same name. Raises TypeError if it has none."""
    if not (dtype.isnative and isinstance(found := getattr(torch, dtype.name, None), torch.dtype)):
        raise TypeError(f"has the type {dtype}, which PyTorch lacks")
    return found


@functools.cache
def numpy_type(dtype: Any) -> np.dtype[Any]:
    """NumPy's type for one of PyTorch's. One that it lacks, such as two 4-bit floats in a byte, travels as its bits."""
    with contextlib.suppress(TypeError):  # only some releases of ml_dtypes have complex32
        if dtype is not torch.complex32 and is_number(found := element_type(dtype)):
            return found
    return np.dtype(f"u{dtype.itemsize}")


def values_of(tensor: Any) -> Array:
    dtype = numpy_type(tensor.dtype)
    return to_numpy(tensor.view(torch_type(dtype)) if dtype.kind == "u" else tensor)


@dataclass
class TensorArgument:
    """An array or a tensor among a call's arguments, and how it is to lie in memory."""

    parameter: Parameter
    array: Array  # with its layout, as `padded` gives it
    dtype: Any
    requires_grad: bool

    @classmethod
    def of(cls, name: str, given: Any) -> Self:
        """The argument for what was given, with its own strides. Raises TypeError."""
        if is_tensor := isinstance(given, torch.Tensor):
            if given.layout is not torch.strided or given.is_quantized or given.is_meta:
                raise TypeError("is sparse, quantized or without data. Pass its parts, and join them in the callable")
            values, dtype = values_of(given), given.dtype
            layout = _layout(values, given.stride())
        else:
            values, layout = values_and_layout(given if isinstance(given, np.ndarray) else to_numpy(given))
            dtype = torch_type(values.dtype)
            if not layout.has_gaps and not any(step < 0 or step % values.itemsize for step in values.strides):
                layout = _layout(values, [step // values.itemsize for step in values.strides])
        parameter = Parameter(name, "tensor", BUFFER, over_aligned=isinstance(values, Output))
        return cls(parameter, Padded(values, layout), dtype, is_tensor and given.requires_grad)

    @classmethod
    def of_module(cls, name: str, given: Any, *, may_change: bool) -> Self:
        """The argument for a module's parameter or buffer. PyTorch has allocated it, so it stays aligned."""
        values = inout(values_of(given)) if may_change else values_of(given)
        parameter = Parameter(name, "tensor", BUFFER, over_aligned=True)
        return cls(parameter, Padded(values, _layout(values, given.stride())), given.dtype, given.requires_grad)

    @property
    def values(self) -> Array:
        return values_and_layout(self.array)[0]

    def restrided(self, promises: Promises, stress: Stress) -> Self:
        """This argument, with the strides that a trial wants for it, if any."""
        values, history = self.values, history_of(self.values)
        if not (stress.wants(Condition.STRIDED) or stress.condition is Condition.STRIDED):
            return self
        if history and history.is_scratch:  # a workspace is made for the call
            return self
        has_floats = self.dtype.is_floating_point or self.dtype.is_complex
        # The case's reference comes from these values, so strides of 0 must not change any.
        may_expand = is_float(values.dtype) and not isinstance(values, Output) and _are_equal(values)
        name = self.parameter.name
        strides = promises.harsher_strides(name, values.shape, stress, is_float=has_floats, may_expand=may_expand)
        return self if strides is None else replace(self, array=Padded(values, StridedLayout.of(values, strides)))

    def tensor(self, view: View, device: Any) -> Any:
        tensor = tensor_in(view, self.dtype, self.array.shape, view.layout.element_strides, device)
        return tensor.requires_grad_() if self.requires_grad else tensor


def becomes_tensor(value: object) -> bool:
    """Whether it is an array, or a NumPy scalar whose type a Python number could not keep."""
    return not isinstance(value, np.int64 | np.float64) and (is_array(value) or isinstance(value, np.generic))


def _are_equal(values: Array) -> bool:
    """Whether all have the same bits. For most arrays two elements settle it."""
    ends = bits(values.flat[[0, -1]]) if values.size else None
    return ends is not None and bool(ends[0] == ends[1] and (bits(values) == ends[0]).all())


def _layout(values: Array, strides: Sequence[int]) -> Layout:
    dense = Layout.dense(values)
    axes = zip(values.shape, strides, dense.element_strides, strict=True)
    is_dense = not values.size or all(extent == 1 or stride == usual for extent, stride, usual in axes)
    return dense if is_dense else StridedLayout.of(values, strides)
