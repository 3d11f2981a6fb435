"""Launch OpenCL kernels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from kerncheck.framework import attempt, skip
from kerncheck.framework.errors import UsageError
from kerncheck.framework.instruments import DEVICE_MEMORY, DEVICE_TIMER

from ..arrays import Local
from ..backend import Grid, Program
from ..parameters import Parameter
from .driver import Context, GuardedBuffer


class OpenCLProgram(Program):
    def __init__(self, context: Context, kernel: cl.Kernel, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self._context = context
        self._kernel = kernel
        self._values: dict[int, bytes] = {}  # a kernel keeps its arguments, and pyopencl is slow to set a value
        self._largest_group = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, context.device)

    def launch(self, arguments: Sequence[Any], grid: Grid) -> float | None:
        for index, argument in enumerate(arguments):
            passed = self._passed(argument)
            if isinstance(passed, bytes) and self._values.get(index) == passed:
                continue
            try:
                self._kernel.set_arg(index, passed)
            except cl.Error as error:
                raise UsageError(f"OpenCL refuses the argument `{self.parameters[index]}`: {error}") from None
            if isinstance(passed, bytes):
                self._values[index] = passed
        context, meter = self._context, attempt.active().meter
        queue = context.profiling_queue if meter.wants(DEVICE_TIMER) else context.queue
        try:
            event = cl.enqueue_nd_range_kernel(queue, self._kernel, grid.global_size, grid.local_size)
        except cl.Error:
            # Asked only now, because NVIDIA reports 256 for kernels that run well in groups of 1,024.
            if grid.local_size and math.prod(grid.local_size) > self._largest_group:
                skip(f"The OpenCL device runs this kernel in work groups of at most {self._largest_group}.")
            raise
        event.wait()
        if context.sanitizer:
            context.sanitizer.report()
        if meter.wants(DEVICE_MEMORY):
            meter.peak(DEVICE_MEMORY, "Max in use", context.bytes_in_use())
        return (event.profile.end - event.profile.start) * 1e-9 if meter.wants(DEVICE_TIMER) else None

    def _passed(self, argument: Any) -> Any:
        if isinstance(argument, GuardedBuffer):
            return argument.visible
        if isinstance(argument, Local):
            if argument.nbytes > self._context.device.local_mem_size:
                skip(f"The OpenCL device has {self._context.device.local_mem_size:,} bytes of local memory.")
            return cl.LocalMemory(argument.nbytes)
        return (np.resize(argument, 4) if argument.size == 3 else argument).tobytes()  # a 3-vector has the size of 4
