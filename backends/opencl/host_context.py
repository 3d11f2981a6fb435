"""The OpenCL of this machine, through pyopencl."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyopencl as cl

from kerncheck.framework.case.backend import Device
from kerncheck.framework.checks.elements import Array

from ..device.memory import HostMemory, Memory
from .context import (
    Context,
    DeviceInfo,
    Grid,
    ImageArgument,
    KernelHandle,
    LaunchRefused,
    LocalBytes,
    OpenCLError,
    Passed,
    ProgramHandle,
    Region,
    SamplerArgument,
    Scratch,
    Times,
)
from .environment import OPTION_VARIABLES, absent_drivers, keep_pocl_cache_whole
from .sanitizer import Sanitizer

# pyopencl's own caches fail in a home folder that is read-only, or if they are damaged. Ours has the builds anyway.
# Its variable PYOPENCL_NO_CACHE would come too late for a suite that has imported it first.
cl._PYOPENCL_NO_CACHE = True  # noqa: SLF001

_NOTHING_THERE = cl.status_code.PLATFORM_NOT_FOUND_KHR, cl.status_code.DEVICE_NOT_FOUND


def list_devices() -> list[Device]:
    """A platform that fails to list its own is given as a device, whose handle is the error."""
    devices: dict[int, Device] = {}  # by address, for a platform can be listed twice
    broken: list[Device] = []

    def listed(name: str, ask: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        try:
            return ask()
        except cl.Error as error:
            if error.code not in _NOTHING_THERE:
                broken.append(Device(name, handle=error))
            return []

    for platform in listed("The OpenCL loader", cl.get_platforms):
        for device in listed(platform.name, platform.get_devices):
            devices[device.int_ptr] = _info_of(device).listed(device)
    return [*devices.values(), *broken] or absent_drivers()


def _info_of(device: Any) -> DeviceInfo:
    return DeviceInfo(
        lambda question, _: device.platform.get_info(question), lambda question, _: device.get_info(question)
    )


@contextmanager
def _own_errors() -> Iterator[None]:
    """That of a build has the log, without what pyopencl puts around it."""
    try:
        yield
    except cl.Error as error:
        log = re.search(r"Build on <.*?>:\n(.*?)\n\(options: ", str(error), re.DOTALL)
        raise OpenCLError((log[1].strip() if log else "") or str(error)) from None


# Memory.


class OpenCLMemory(Memory):
    def __init__(self, context: "HostContext", whole: cl.Buffer) -> None:
        self.size, self.alignment = whole.size, context.alignment
        self._queue, self._whole = context.queue, whole
        self._regions = {(0, whole.size): whole}

    def write(self, start: int, data: Array) -> None:
        cl.enqueue_copy(self._queue, self._whole, data, dst_offset=start)

    def read(self, start: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        cl.enqueue_copy(self._queue, data, self._whole, src_offset=start)
        return data

    def region(self, start: int, size: int) -> cl.Buffer:
        if (start, size) not in self._regions:
            self._regions[start, size] = self._whole.get_sub_region(start, size)
        return self._regions[start, size]


class _SharedWithHost(HostMemory, OpenCLMemory):
    def __init__(self, context: "HostContext", host: Array) -> None:
        HostMemory.__init__(self, host)
        OpenCLMemory.__init__(self, context, cl.Buffer(context.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host))


class _WrittenWhole(OpenCLMemory):
    """After a write to a part of a buffer, Oclgrind takes the rest for uninitialised. So writes are gathered."""

    _pending: Array | None = None

    def write(self, start: int, data: Array) -> None:
        if self._pending is None:
            self._pending = super().read(0, self.size)
        self._pending[start : start + data.size] = data

    def read(self, start: int, size: int) -> Array:
        self._flush()
        return super().read(start, size)

    def region(self, start: int, size: int) -> cl.Buffer:
        self._flush()
        return super().region(start, size)

    def _flush(self) -> None:
        if self._pending is not None:
            super().write(0, self._pending)
            self._pending = None


# Programs and their launches.


class HostContext(Context):
    memory_kind = OpenCLMemory
    option_variables = OPTION_VARIABLES

    def __init__(self, device: cl.Device, sanitizer: Sanitizer | None) -> None:
        super().__init__(_info_of(device), sanitizer)
        if self.is_pocl:
            keep_pocl_cache_whole()
        self.device_handle = device
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)

    @cached_property
    def profiling_queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def compiled(self, text: str, options: Sequence[str], headers: Path) -> ProgramHandle:
        return self._built(lambda: cl.Program(self.context, text).build(list(options), cache_dir=False))  # type: ignore[arg-type]

    def loaded(self, binary: bytes, options: str) -> ProgramHandle:
        return self._built(lambda: cl.Program(self.context, [self.device_handle], [binary]).build([options]))

    def _built(self, build: Callable[[], cl.Program]) -> ProgramHandle:
        # Intel's runtime comments on every build.
        with _own_errors(), warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return _HostProgram(self, build())

    def image_formats(self, use: Any, kind: Any) -> list[tuple[int, int]]:
        formats = cl.get_supported_image_formats(self.context, use, kind)
        return [(each.channel_order, each.channel_data_type) for each in formats]

    def _shared(self, host: Array) -> Memory:
        return _SharedWithHost(self, host)

    def _own(self, size: int) -> Memory:
        kind = _WrittenWhole if self.sanitizer else OpenCLMemory
        return kind(self, cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size))


class _HostProgram(ProgramHandle):
    def __init__(self, context: HostContext, program: cl.Program) -> None:
        self._context, self._program = context, program

    def kernel_names(self) -> list[str]:
        return str(self._program.kernel_names).split(";")

    def binary(self) -> bytes:
        return bytes(self._program.binaries[0])

    def kernel(self, name: str) -> KernelHandle:
        with _own_errors():
            return _HostKernel(self._context, cl.Kernel(self._program, name))


class _HostKernel(KernelHandle):
    def __init__(self, context: HostContext, kernel: Any) -> None:
        self._context, self._kernel, self.argument_count = context, kernel, kernel.num_args
        self._values: dict[int, Passed] = {}  # a kernel keeps its arguments

    def argument_info(self, index: int, question: int, kind: Any) -> Any:
        with _own_errors():
            return self._kernel.get_arg_info(index, question)

    def group_info(self, question: int, kind: Any) -> Any:
        return self._kernel.get_work_group_info(question, self._context.device_handle)

    def launch(self, arguments: Sequence[Passed], grid: Grid, is_timed: bool) -> Times:
        made: list[object] = []  # which have to outlive the launch
        copies_back: list[Callable[[], object]] = []
        for index, argument in enumerate(arguments):
            is_value = isinstance(argument, bytes | LocalBytes)
            if is_value and self._values.get(index) == argument:
                continue
            made.append(self._made(argument, copies_back))
            # For bytes, set_arg would first try each other kind of argument, with an exception for each.
            set_argument = self._kernel._set_arg_buf if isinstance(argument, bytes) else self._kernel.set_arg  # noqa: SLF001
            try:
                set_argument(index, made[-1])
            except cl.Error as error:
                raise LaunchRefused(str(error), index) from None
            if is_value:
                self._values[index] = argument
        queue = self._context.profiling_queue if is_timed else self._context.queue
        try:
            event = cl.enqueue_nd_range_kernel(queue, self._kernel, *grid)
        except cl.Error as error:
            raise LaunchRefused(str(error)) from None
        event.wait()
        for copy_back in copies_back:
            copy_back()
        return Times((event.profile.end - event.profile.start) * 1e-9 if is_timed else None)

    def _made(self, argument: Any, copies_back: list[Callable[[], object]]) -> object:
        context, queue = self._context.context, self._context.queue
        match argument:
            case Region(view, size):
                return cast(OpenCLMemory, view.memory).region(view.start, size)
            case LocalBytes(size):
                return cl.LocalMemory(size)
            case Scratch(data) if self._context.works_in_host_memory:
                return cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=data)
            case Scratch(data):
                buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
                copies_back.append(lambda: cl.enqueue_copy(queue, data, buffer))
                return buffer
            case ImageArgument():
                return self._image(argument, copies_back)
            case SamplerArgument():
                return cl.Sampler(context, *argument)
        return argument

    def _image(self, argument: Any, copies_back: list[Callable[[], object]]) -> cl.Image:
        context, queue = self._context.context, self._context.queue
        data, access, kind, order, element, extents = argument
        flags, layout = access | cl.mem_flags.COPY_HOST_PTR, cl.ImageFormat(order, element)
        if kind == cl.mem_object_type.IMAGE1D_BUFFER:
            holder: Any = cl.Buffer(context, flags, hostbuf=data)
            image, part = cl.create_image(context, access, layout, extents, buffer=holder), {}
        else:
            is_array = kind == cl.mem_object_type.IMAGE2D_ARRAY
            image = holder = cl.create_image(context, flags, layout, extents, None, data, is_array)
            part = {"origin": (0,) * len(extents), "region": extents}
        # This also keeps the buffer of an image that is only read.
        copies_back.append(lambda: access == cl.mem_flags.READ_ONLY or cl.enqueue_copy(queue, data, holder, **part))
        return image
