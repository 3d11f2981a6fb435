"""Launch OpenCL kernels."""

import math
import operator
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
from ..device.images import Sampler, Texels
from ..device.launch import Launch, Program, usual_group
from ..device.signatures import Parameter
from .local_memory import Local
from .opencl_images import DeviceImage, device_sampler
from .platforms import Context, OpenCLMemory


class OpenCLProgram(Program):
    takes_offset = True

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
        if all(demanded := kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, context.device)):
            self.local_size = tuple(demanded)

    def run(self, launch: Launch) -> float | None:
        local_sizes = [argument.nbytes for argument in launch.arguments if isinstance(argument, Local)]
        if sum(local_sizes) + self._own_local_bytes > self._most_local_bytes:
            skip(f"The OpenCL device has {self._most_local_bytes:,} bytes of local memory.")
        if (local_sizes or self._own_local_bytes) and (dirty := self._dirty_twin(launch.context.stress)):
            sizes = [np.array([size], np.uint32) for size in local_sizes]
            return dirty.run(replace(launch, arguments=[*launch.arguments, *sizes]))
        passed = list(map(self._passed, self.parameters, launch.arguments))
        for index, argument in enumerate(passed):
            self._set_argument(index, argument.handle if isinstance(argument, DeviceImage) else argument)
        event = self._enqueue(launch)
        event.wait()
        images = [argument for argument in passed if isinstance(argument, DeviceImage)]
        for image in images:
            image.copy_back()
        if self._context.sanitizer:
            self._context.sanitizer.report(launch.context, bool(images))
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
        group = launch.local_size
        if not group and self._context.sanitizer:  # it would take groups of one, in which nothing can race
            group = usual_group(launch.global_size)
        try:
            return cl.enqueue_nd_range_kernel(queue, self._kernel, launch.global_size, group, launch.global_offset)
        except cl.Error:
            # Asked only now, because NVIDIA reports 256 for kernels that run well in groups of 1,024.
            if group and math.prod(group) > self._largest_group:
                skip(f"The OpenCL device runs this kernel in work groups of at most {self._largest_group}.")
            if group and any(map(operator.gt, group, limits := self._context.device.max_work_item_sizes)):
                skip(f"The OpenCL device has work groups of at most {tuple(limits)} in each dimension.")
            raise

    def _passed(self, parameter: Parameter, argument: Any) -> Any:
        match argument:
            case View():
                assert isinstance(argument.memory, OpenCLMemory)
                if parameter.qualifiers == "__constant":
                    return argument.memory.constant(argument.start, argument.size)
                return argument.memory.tail(argument.start)
            case np.ndarray():  # a 3-vector has the size of 4
                return (np.resize(argument, 4) if argument.size == 3 else argument).tobytes()
            case Local():
                return cl.LocalMemory(argument.nbytes)
            case Texels():
                return DeviceImage(self._context, parameter, argument)
            case Sampler():
                return device_sampler(self._context, argument)
        return None  # a null pointer


def _note_memory(meter: Meter) -> None:
    if meter.wants(DEVICE_MEMORY):
        sizes = (size for buffer, size in meter.buffers.items() if isinstance(buffer.memory, OpenCLMemory))
        meter.peak(DEVICE_MEMORY, "Max in use", sum(sizes))
