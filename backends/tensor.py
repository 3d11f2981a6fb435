"""A tensor on any backend."""

import math
from typing import TYPE_CHECKING

from kerncheck.core import DataLayout, PaddingSize, TensorInfo, TensorShape
from kerncheck.framework import attempt
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.history import History
from kerncheck.framework.checks.operands import DeviceTensor
from kerncheck.framework.checks.poison import poison
from kerncheck.framework.errors import UsageError

from .allocation import Allocation
from .arrays import note_input

if TYPE_CHECKING:
    from .backend import KernelBackend


class Tensor(DeviceTensor):
    """Made by `backend.tensor(info)`. An operator's `configure` may rebind `info`, until `allocate` fixes it."""

    def __init__(self, backend: "KernelBackend", info: TensorInfo) -> None:
        self.backend = backend
        self.info = info
        self.launch_history = History()
        self._allocation: Allocation | None = None

    def allocate(self, values: Array | None = None) -> None:
        """With `values`, in logical NCHW order, the tensor is a read-only input. Without, it is a poisoned output."""
        self.backend.require_device()
        info, dtype = self.info, self.info.data_type.dtype
        if info.is_empty:
            raise UsageError("The tensor has no shape yet. Give it one, or configure its operator first.")
        shape = info.logical_shape.to_array_shape()
        if values is None:
            seed = self.launch_history.poison_seed = attempt.active().next_noise_seed()
            values = poison(shape, dtype, seed)
        elif values.dtype != dtype or TensorShape.from_array_shape(values.shape) != info.logical_shape:
            raise UsageError(f"The tensor holds {dtype}{list(shape)}; got {values.dtype}{list(values.shape)}.")
        else:
            note_input(values)
        stored_shape = info.padded_shape.to_array_shape()
        self._allocation = Allocation(self.backend, values.reshape(shape), stored_shape, lambda a: _logical(info, a))
        self.info = info.replace(is_resizable=False)

    def read(self) -> Array:
        values = self.allocation.values.view()
        values.flags.writeable = False  # the next launch is checked against them
        return values

    def extend_padding(self, padding: PaddingSize) -> None:
        """For operators. Their `validate` has made sure that a fixed tensor needs no more than it has."""
        self.info = self.info.replace(padding=self.info.padding | padding)

    @property
    def allocation(self) -> Allocation:
        if self._allocation is None:
            raise UsageError("The tensor has no memory yet. Call allocate() after configure().")
        return self._allocation

    @property
    def extents(self) -> tuple[int, int, int, int]:
        """Width, height, channels, and all outer dimensions as one batch."""
        shape = self.info.logical_shape
        return shape[0], shape[1], shape[2], math.prod(shape.dimensions[3:])

    @property
    def strides(self) -> tuple[int, int, int, int]:
        """In elements, in the order of `extents`."""
        stored = self.info.padded_shape
        row, plane = stored[0], stored[0] * stored[1]
        x, y, channel = (row, plane, 1) if self.info.data_layout is DataLayout.NHWC else (1, row, plane)
        return x, y, channel, plane * stored[2]

    @property
    def offset(self) -> int:
        """How many elements of padding come before the first value."""
        padding = self.info.padding
        return padding.top * (padding.left + self.info.shape[0] + padding.right) + padding.left


def _logical(info: TensorInfo, stored: Array) -> Array:
    top, left = info.padding.top, info.padding.left
    values = stored[..., top : top + info.shape[1], left : left + info.shape[0]]
    return values.swapaxes(-1, -2).swapaxes(-2, -3) if info.data_layout is DataLayout.NHWC else values
