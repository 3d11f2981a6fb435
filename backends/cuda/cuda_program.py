"""Launch CUDA kernels."""

import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerncheck.framework import skip
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.errors import BuildError, UsageError
from kerncheck.framework.launch_context import LaunchContext

from ..device.buffer import View
from ..device.launch import Launch, Program, usual_group
from ..nvidia.driver import DriverError, Gpu, api, checked
from .nvrtc_build import Binary

_LARGEST_BLOCK = 1024, 1024, 64  # of every GPU since compute capability 3.0
_LARGEST_GRID = 2**31 - 1, 65_535, 65_535
_FUNCTION = api.CUfunction_attribute


class CudaProgram(Program):
    takes_shared_bytes = True

    def __init__(self, gpu: Gpu, binary: Binary, report_faults: Callable[[LaunchContext], None]) -> None:
        self.parameters, self.flushes_subnormals = binary.parameters, binary.flushes_subnormals
        self._gpu, self._sizes, self._report_faults = gpu, binary.sizes, report_faults
        gpu.enter()
        try:
            module = checked(api.cuModuleLoadData(binary.code))
        except DriverError as error:
            raise BuildError(f"The driver does not load it: {error}. Is it older than NVRTC, or -arch wrong?") from None
        weakref.finalize(self, api.cuModuleUnload, module).atexit = False
        self._function = checked(api.cuModuleGetFunction(module, binary.symbol.encode()))
        self._most_threads = self._attribute(_FUNCTION.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        own_shared = self._attribute(_FUNCTION.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        self._most_shared = gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - own_shared
        dynamic = _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        checked(api.cuFuncSetAttribute(self._function, dynamic, self._most_shared))

    def run(self, launch: Launch) -> float | None:
        if launch.shared_bytes > self._most_shared:
            skip(f"The GPU has {self._most_shared:,} bytes of dynamic shared memory for this kernel.")
        grid, block = self._geometry(launch)
        values = self._values(launch.arguments)
        pointers = np.array([value.ctypes.data for value in values], np.uintp)

        def enqueue() -> None:
            checked(api.cuLaunchKernel(self._function, *grid, *block, launch.shared_bytes, 0, pointers.ctypes.data, 0))

        self._gpu.enter()
        try:
            seconds = _timed(enqueue) if launch.wants_device_time else enqueue()  # type: ignore[func-returns-value]
            self._gpu.wait()
        finally:
            self._report_faults(launch.context)
        return seconds

    def _attribute(self, attribute: Any) -> int:
        return int(checked(api.cuFuncGetAttribute(attribute, self._function)))

    def _geometry(self, launch: Launch) -> tuple[tuple[int, ...], tuple[int, ...]]:
        threads = (*launch.global_size, 1, 1)[:3]
        block = (
            (*launch.local_size, 1, 1)[:3]
            if launch.local_size
            else usual_group(threads, _LARGEST_BLOCK, self._most_threads)
        )
        grid = tuple(map(operator.floordiv, threads, block))
        if math.prod(block) > self._most_threads or any(map(operator.gt, block, _LARGEST_BLOCK)):
            raise UsageError(
                f"The block {block} is too large. This kernel can have {self._most_threads} threads, "
                f"and CUDA at most {_LARGEST_BLOCK} in each dimension."
            )
        if any(map(operator.gt, grid, _LARGEST_GRID)):
            raise UsageError(f"The grid of {grid} blocks is too large. CUDA has at most {_LARGEST_GRID}.")
        return grid, block

    def _values(self, arguments: Sequence[Any]) -> list[Array]:
        values = []
        for parameter, size, argument in zip(self.parameters, self._sizes, arguments, strict=True):
            if isinstance(argument, View):
                values.append(np.array([argument.pointer], np.uintp))
            else:
                values.append(np.zeros(1, np.uintp) if argument is None else argument)
            if values[-1].nbytes != size:
                raise UsageError(f"`{parameter}` has {size} bytes, and its argument {values[-1].nbytes}.")
        return values


def _timed(enqueue: Callable[[], None]) -> float:
    start, end = checked(api.cuEventCreate(0)), checked(api.cuEventCreate(0))
    try:
        checked(api.cuEventRecord(start, 0))
        enqueue()
        checked(api.cuEventRecord(end, 0))
        checked(api.cuEventSynchronize(end))
        return float(checked(api.cuEventElapsedTime(start, end))) * 1e-3
    finally:
        api.cuEventDestroy(start)
        api.cuEventDestroy(end)
