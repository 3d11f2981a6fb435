"""Launch OpenCL kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from kerncheck.framework import skip
from kerncheck.framework.conditions import Stress
from kerncheck.framework.errors import UsageError
from kerncheck.framework.instruments import DEVICE_MEMORY, Meter

from ..device.buffer import View
from ..device.filler import dirt_under
from ..device.launch import Launch, Program
from ..device.signatures import Parameter
from .local_memory import Local
from .platforms import Context, OpenCLMemory


class OpenCLProgram(Program):
    def __init__(
        self,
        context: Context,
        kernel: cl.Kernel,
        parameters: Sequence[Parameter],
        with_dirty_locals: Callable[[int], "OpenCLProgram | None"] | None = None,
    ) -> None:
        self.parameters = parameters
        self._with_dirty_locals = with_dirty_locals
        self._context = context
        self._kernel = kernel
        self._values: dict[int, bytes] = {}  # a kernel keeps its arguments, and pyopencl is slow to set a value
        info = cl.kernel_work_group_info
        self._largest_group = kernel.get_work_group_info(info.WORK_GROUP_SIZE, context.device)
        self._own_local_bytes = kernel.get_work_group_info(info.LOCAL_MEM_SIZE, context.device)
        self._most_local_bytes = context.device.local_mem_size

    def run(self, launch: Launch) -> float | None:
        local_sizes = [argument.nbytes for argument in launch.arguments if isinstance(argument, Local)]
        if max(sum(local_sizes), self._own_local_bytes) > self._most_local_bytes:
            skip(f"The OpenCL device has {self._most_local_bytes:,} bytes of local memory.")
        if (local_sizes or self._own_local_bytes) and (dirty := self._dirty_twin(launch.context.stress)):
            sizes = [np.array([size], np.uint32) for size in local_sizes]
            return dirty.run(replace(launch, arguments=[*launch.arguments, *sizes]))
        for index, argument in enumerate(launch.arguments):
            self._set_argument(index, _passed(argument))
        event = self._enqueue(launch)
        event.wait()
        if self._context.sanitizer:
            self._context.sanitizer.report(launch.context)
        _note_memory(launch.context.meter)
        return (event.profile.end - event.profile.start) * 1e-9 if launch.wants_device_time else None

    def _dirty_twin(self, stress: Stress) -> "OpenCLProgram | None":
        """The program to run in place of this one, under `dirty`. The sanitizer finds such reads by itself."""
        if not self._with_dirty_locals or self._context.sanitizer or not (dirt := dirt_under(stress)):
            return None
        if not (twin := self._with_dirty_locals(dirt)):
            stress.fell_short("kerncheck cannot fill this kernel's local memory")
        return twin

    def _set_argument(self, index: int, passed: Any) -> None:
        if isinstance(passed, bytes) and self._values.get(index) == passed:
            return
        try:
            self._kernel.set_arg(index, passed)
        except cl.Error as error:
            raise UsageError(f"OpenCL refuses the argument `{self.parameters[index]}`: {error}") from None
        if isinstance(passed, bytes):
            self._values[index] = passed

    def _enqueue(self, launch: Launch) -> cl.Event:
        queue = self._context.profiling_queue if launch.wants_device_time else self._context.queue
        try:
            return cl.enqueue_nd_range_kernel(queue, self._kernel, launch.global_size, launch.local_size)
        except cl.Error:
            # Asked only now, because NVIDIA reports 256 for kernels that run well in groups of 1,024.
            if launch.local_size and math.prod(launch.local_size) > self._largest_group:
                skip(f"The OpenCL device runs this kernel in work groups of at most {self._largest_group}.")
            raise


def _passed(argument: Any) -> Any:
    if isinstance(argument, View):
        assert isinstance(argument.memory, OpenCLMemory)
        return argument.memory.tail(argument.start)
    if isinstance(argument, Local):
        return cl.LocalMemory(argument.nbytes)
    return (np.resize(argument, 4) if argument.size == 3 else argument).tobytes()  # a 3-vector has the size of 4


def _note_memory(meter: Meter) -> None:
    if meter.wants(DEVICE_MEMORY):
        sizes = (size for buffer, size in meter.buffers.items() if isinstance(buffer.memory, OpenCLMemory))
        meter.peak(DEVICE_MEMORY, "Max in use", sum(sizes))
