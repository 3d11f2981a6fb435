"""OpenCL devices and their memory."""

import contextlib
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl

from kerncheck.framework import attempt, skip
from kerncheck.framework.backend import Device
from kerncheck.framework.checks.elements import Array

from ..allocation import aligned_copy
from ..backend import Buffer
from .sanitizer import Sanitizer


def list_devices() -> list[Device]:
    devices: dict[int, Device] = {}  # by address, for a platform can be listed twice
    with contextlib.suppress(cl.Error):  # no platform, or no device on one, is an error to OpenCL
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                for device in platform.get_devices():
                    devices[device.int_ptr] = Device(_name(platform, device), _is_gpu(device), device)
    return list(devices.values())


def _name(platform: cl.Platform, device: cl.Device) -> str:
    runtime = platform.name.replace("Portable Computing Language", "PoCL")
    return f"{device.name.strip()} ({'GPU' if _is_gpu(device) else 'CPU'}; {runtime} {device.driver_version})"


def _is_gpu(device: cl.Device) -> bool:
    """A simulator such as Oclgrind claims every type at once."""
    return bool(device.type & cl.device_type.GPU) and not device.type & cl.device_type.CPU


class Context:
    def __init__(self, device: cl.Device, sanitizer: Sanitizer | None) -> None:
        self.device = device
        self.sanitizer = sanitizer
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.rounds_division_on_request = bool(
            device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        )
        self._is_gpu = _is_gpu(device)
        self._largest_buffer = device.max_mem_alloc_size
        self._live: WeakKeyDictionary[GuardedBuffer, tuple[object, int]] = WeakKeyDictionary()

    @cached_property
    def profiling_queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def bytes_in_use(self) -> int:
        """By the running case, without the guard bands."""
        return sum(size for owner, size in self._live.values() if owner is attempt.active().meter)

    def upload(self, image: Array, guard_bytes: int) -> "GuardedBuffer":
        if (size := image.size) > self._largest_buffer:
            skip(f"The OpenCL device takes buffers of at most {self._largest_buffer:,} bytes.")
        if not image.size:  # only without guard bands; OpenCL has no empty buffer
            image = np.zeros(1, np.uint8)
        if self._is_gpu or self.sanitizer:
            # Not COPY_HOST_PTR: NVIDIA would then move only the sub-buffer to the device, without the first guard.
            whole = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, image.size)
            cl.enqueue_copy(self.queue, whole, image)
        else:  # several times faster than letting a CPU runtime allocate
            whole = cl.Buffer(self.context, cl.mem_flags.USE_HOST_PTR, hostbuf=aligned_copy(image))
        visible = whole.get_sub_region(guard_bytes, image.size - guard_bytes) if guard_bytes else whole
        buffer = GuardedBuffer(self.queue, whole, visible, size)
        self._live[buffer] = attempt.active().meter, size - 2 * guard_bytes
        return buffer


class GuardedBuffer(Buffer):
    def __init__(self, queue: cl.CommandQueue, whole: cl.Buffer, visible: cl.Buffer, size: int) -> None:
        self.visible = visible
        self._queue = queue
        self._whole = whole
        self._size = size

    def download(self) -> Array:
        image = np.empty(self._size, np.uint8)
        if self._size:
            cl.enqueue_copy(self._queue, image, self._whole)
        return image
