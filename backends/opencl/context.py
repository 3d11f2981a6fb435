"""OpenCL devices and their memory."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl

from kerncheck.framework.case.backend import Device
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.expectations import skip

from ..device.memory import HostMemory, Memory, aligned_bytes
from .environment import absent_drivers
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
            devices[device.int_ptr] = Device(_name(platform, device), _is_gpu(device), device)
    return [*devices.values(), *broken] or absent_drivers()


def _name(platform: cl.Platform, device: cl.Device) -> str:
    runtime = platform.name.replace("Portable Computing Language", "PoCL")
    return f"{device.name.strip()} ({'GPU' if _is_gpu(device) else 'CPU'}; {runtime} {device.driver_version})"


def _is_gpu(device: cl.Device) -> bool:
    """A simulator such as Oclgrind claims every type at once."""
    return bool(device.type & cl.device_type.GPU) and not device.type & cl.device_type.CPU


def _is_known_cpu_runtime(device: cl.Device) -> bool:
    is_known = device.platform.name.startswith(("Intel", "Portable Computing Language"))
    return is_known and bool(device.type & cl.device_type.CPU)


class Context:
    def __init__(self, device: cl.Device, sanitizer: Sanitizer | None) -> None:
        self.device = device
        self.sanitizer = sanitizer
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.rounds_division_on_request = bool(
            device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        )
        self.has_subnormals = bool(device.single_fp_config & cl.device_fp_config.DENORM)
        self.alignment = device.mem_base_addr_align // 8  # of a sub-buffer
        # Another may keep a copy of a USE_HOST_PTR buffer, and may count local memory of its own, or more padding.
        self._works_in_host_memory = self.counts_local_bytes_exactly = _is_known_cpu_runtime(device)
        self.is_pocl = device.platform.name.startswith("Portable Computing Language")
        self.largest_constant = device.max_constant_buffer_size
        self._largest_buffer = device.max_mem_alloc_size

    @cached_property
    def profiling_queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def allocate(self, size: int) -> "OpenCLMemory":
        self._check_size(size)
        size = max(size, 1)  # OpenCL has no empty buffer
        if self._works_in_host_memory:  # several times faster than letting such a runtime allocate
            return _SharedWithHost(self, aligned_bytes(size))
        kind = _WrittenWhole if self.sanitizer else OpenCLMemory
        return kind(self, cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size))

    def adopt(self, host: Array) -> "OpenCLMemory | None":
        self._check_size(host.size)
        return _SharedWithHost(self, host) if self._works_in_host_memory else None

    def _check_size(self, size: int) -> None:
        if size > self._largest_buffer:
            skip(f"The OpenCL device takes buffers of at most {self._largest_buffer:,} bytes.")


class OpenCLMemory(Memory):
    def __init__(self, context: Context, whole: cl.Buffer) -> None:
        self.size, self.alignment = whole.size, context.alignment
        self._queue, self._whole = context.queue, whole
        self._tails = {0: whole}
        self._largest_constant = context.largest_constant

    def write(self, start: int, data: Array) -> None:
        cl.enqueue_copy(self._queue, self._whole, data, dst_offset=start)

    def read(self, start: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        cl.enqueue_copy(self._queue, data, self._whole, src_offset=start)
        return data

    def tail(self, start: int) -> cl.Buffer:
        """From `start` to the very end, so that a driver that checks bounds lets a stray write reach the guard."""
        if start not in self._tails:
            self._tails[start] = self._whole.get_sub_region(start, self.size - start)
        return self._tails[start]

    def constant(self, start: int, size: int) -> cl.Buffer:
        """As `tail`, but without the guard if that would take it over the device's limit."""
        if size > self._largest_constant:
            skip(f"The OpenCL device takes constant buffers of at most {self._largest_constant:,} bytes.")
        tail = self.tail(start)
        return tail if tail.size <= self._largest_constant else self._whole.get_sub_region(start, size)


class _SharedWithHost(HostMemory, OpenCLMemory):
    def __init__(self, context: Context, host: Array) -> None:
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

    def tail(self, start: int) -> cl.Buffer:
        self._flush()
        return super().tail(start)

    def _flush(self) -> None:
        if self._pending is not None:
            super().write(0, self._pending)
            self._pending = None
