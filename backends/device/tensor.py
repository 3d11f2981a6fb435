"""An operator's tensor, on any backend. It stays on the device between launches."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from kerncheck.core import DataLayout, DataType, PaddingSize, TensorInfo, TensorShape
from kerncheck.framework.case import attempt
from kerncheck.framework.checks.elements import Array, can_hold
from kerncheck.framework.checks.outputs import (
    DeviceTensor,
    OutputHistory,
    await_writing,
    fill_with_poison,
    history_of,
    start_with_poison,
)
from kerncheck.framework.model.errors import UsageError

from .arrays import Output, note_input
from .layout import Box, Layout
from .memory import Allocator, Buffer, Need, View
from .signatures import BUFFER, Parameter
from .transfer import ReplayableArgument, Transfer, Use


class Tensor(DeviceTensor, ReplayableArgument):
    """Made by `backend.tensor(info)`. An operator's `configure` may change `info`, until `allocate` fixes it.

    Pass it to a `Kernel` for a pointer to its first byte, padding included. `validate` takes it as it is.
    """

    kind = BUFFER

    def __init__(self, backend: Allocator, info: TensorInfo | None = None) -> None:
        self.backend = backend
        self.info = info or TensorInfo()
        self.writable_padding = PaddingSize()  # what operators have asked for
        self.launch_history = OutputHistory()
        self._view: View | None = None
        self._is_writable = False
        self._home: Array | None = None
        self._snapshot: Array | None = None

    @property
    def extents(self) -> tuple[int, int, int, int]:
        """Width, height, channels, and all outer dimensions as one batch."""
        *outer, channels, height, width = self.info.logical_shape.to_array_shape(3)
        return width, height, channels, math.prod(outer)

    @property
    def strides(self) -> tuple[int, int, int, int]:
        """In elements, in the order of `extents`, whatever the layout."""
        stored = self.info.padded_shape
        row, plane = stored[0], stored[0] * stored[1]
        x, y, channel = (row, plane, 1) if self.info.data_layout is DataLayout.NHWC else (1, row, plane)
        return x, y, channel, plane * stored[2]

    @property
    def offset(self) -> int:
        """How many elements of padding come before the first value."""
        padding = self.info.padding
        return padding.top * (padding.left + self.info.shape[0] + padding.right) + padding.left

    def auto_initialise(self, wanted: TensorInfo) -> None:
        """For `configure`: describe this output as `wanted`. It keeps its padding, and any quantisation of its own."""
        info = self.info
        if self._view and (info.shape, info.data_type) != (wanted.shape, wanted.data_type):
            raise UsageError(f"The tensor is allocated as {info}, and cannot become {wanted}. Configure it first.")
        self.info = wanted.replace(
            quantization=info.quantization or wanted.quantization, padding=info.padding, is_resizable=info.is_resizable
        )

    def extend_padding(self, padding: PaddingSize) -> None:
        """Give it at least this padding, which kernels must not write. Raises UsageError if that comes too late."""
        wider = self.info.padding | padding
        if wider != self.info.padding and not self.info.is_resizable:
            raise UsageError(f"The tensor's padding is fixed at {self.info.padding}. Extend it before allocate().")
        self.info = self.info.replace(padding=wider)

    def allocate(self, values: ArrayLike | None = None) -> None:
        """Give it memory, and fix its `info`.

        Without `values` it is a poisoned output. With those that `fill` takes it is a read-only input. With
        `inout(array)` it is updated in place, and so is that array. Raises UsageError if it has no shape.
        """
        self.backend.require_device()
        if self.info.is_empty:
            raise UsageError("The tensor has no shape yet. Give it one, or configure its operator first.")
        array = None if values is None else self._as_values(values)
        info, context = self.info, attempt.launch_context()
        layout = _layout_of(info.shape, info.data_type, info.data_layout, info.padding)
        self._view = Buffer(self.backend, Need.of("tensor", layout), context).view(layout)
        self.info = info.replace(is_resizable=False)
        self._is_writable = array is None or _is_inout(values)
        if array is None:
            self._poison(context.next_seed())
        else:
            self._write(array)
            has_no_room = self._is_writable and not array.flags.writeable  # inout(0) cannot take the results
            self._home = None if has_no_room else array

    def fill(self, values: ArrayLike) -> None:
        """Set all values of an allocated tensor: to one number, or to an array or a list in logical NCHW order.

        An input stays read-only, and an output writable. Raises UsageError if the type or the shape does not fit.
        """
        array = self._as_values(values)
        self._write(array)
        if not self._is_writable:
            self._home = array

    def read(self) -> Array:
        """The values in logical NCHW order, without padding. Later launches do not change this read-only array."""
        if self._snapshot is None:
            self._snapshot = np.array(self._allocated().read())
            self._snapshot.flags.writeable = False
        return self._snapshot

    def peek(self) -> Array:
        return self._allocated().read() if self._snapshot is None else self._snapshot

    def send(self, parameter: Parameter, transfer: Transfer) -> View:
        if transfer.allocator is not self.backend:
            raise TypeError("is a tensor of another backend. For `guarded`, name that backend first")
        parameter.check_elements(self.info.data_type.dtype)
        view, is_writable = self._allocated(), self._is_writable and not parameter.read_only
        allowed = _box_of(self.info, around=self.writable_padding) if self.writable_padding else None
        transfer.add(Use(parameter.name, view, is_writable, self.launch_history, self._home, True, allowed))
        self._snapshot = None
        await_writing(self)
        return view

    def _allocated(self) -> View:
        if self._view is None:
            raise UsageError("The tensor has no memory yet. Call allocate() after configure().")
        return self._view

    def _poison(self, seed: int) -> None:
        values = np.require(self._allocated().read(), requirements="W")  # in the host's memory that is no copy
        fill_with_poison(values, seed)
        start_with_poison(values)
        self._allocated().write(values)
        self.launch_history, self._home, self._snapshot = OutputHistory(seed), None, None

    def _write(self, values: Array) -> None:
        self._allocated().write(values)
        self.launch_history, self._snapshot = OutputHistory(), None
        note_input(values, attempt.launch_context().trail)

    def _as_values(self, values: ArrayLike) -> Array:
        """In its own shape. An array must have its type already, and plain numbers must fit that."""
        dtype, shape = self.info.data_type.dtype, self.info.logical_shape.to_array_shape()
        array = np.asarray(values)
        is_plain = not (isinstance(values, np.ndarray) and values.ndim)
        if is_plain and array.dtype.kind in "biuf":
            with np.errstate(invalid="ignore", over="ignore"):
                converted = array.astype(dtype)
            if not can_hold(converted, array):
                raise UsageError(f"The tensor holds {dtype}, which cannot take {values!r:.100}.")
            array = converted
        if array.dtype == dtype and not array.ndim:
            return np.broadcast_to(array, shape)
        is_flat_list = is_plain and array.shape == (math.prod(shape),)
        has_shape = is_flat_list or TensorShape.from_array_shape(array.shape) == self.info.logical_shape
        if array.dtype != dtype:
            raise UsageError(f"The tensor holds {dtype}; got {array.dtype}. Make the array with that type.")
        if not has_shape:
            raise UsageError(f"The tensor holds {dtype}{list(shape)}, in NCHW order; got {list(array.shape)}.")
        return array.reshape(shape)


def _is_inout(values: object) -> bool:
    """An `output` that some kernel has filled is only an input here."""
    history = history_of(values)
    return isinstance(values, Output) and history is not None and history.poison_seed is None


@functools.lru_cache(maxsize=1024)
def _layout_of(shape: TensorShape, data_type: DataType, data_layout: DataLayout, padding: PaddingSize) -> Layout:
    info = TensorInfo(shape, data_type, data_layout, padding=padding)
    stored_shape = info.padded_shape.to_array_shape()
    *outer, channel, row, column = range(len(stored_shape))
    order = (*outer, row, column, channel) if info.data_layout is DataLayout.NHWC else None
    return Layout(info.data_type.dtype, stored_shape, _box_of(info, around=PaddingSize()), order=order)


def _box_of(info: TensorInfo, around: PaddingSize) -> Box:
    """Where the values lie in the stored array, with this much of their padding."""
    *outer, rows, columns = info.shape.to_array_shape()
    top, left = info.padding.top, info.padding.left
    return (
        *(slice(0, extent) for extent in outer),
        slice(top - around.top, top + rows + around.bottom),
        slice(left - around.left, left + columns + around.right),
    )
