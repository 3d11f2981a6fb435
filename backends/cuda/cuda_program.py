"""Launch CUDA kernels."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from kerncheck.framework import skip
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.errors import UsageError
from kerncheck.framework.launch_context import LaunchContext

from ..device.buffer import View
from ..device.filler import dirt_under
from ..device.launch import Launch, Program, usual_group
from ..nvidia.driver import Gpu, api, checked
from .dirty_shared import fill_shared_memory
from .loaded_kernel import LoadedKernel
from .nvrtc_build import Binary

_LARGEST_BLOCK = 1024, 1024, 64  # of every GPU since compute capability 3.0
_LARGEST_GRID = 2**31 - 1, 65_535, 65_535


class CudaProgram(Program):
    takes_shared_bytes = True

    def __init__(self, gpu: Gpu, binary: Binary, finish: Callable[[LaunchContext], None]) -> None:
        self.parameters, self.flushes_subnormals = binary.parameters, binary.flushes_subnormals
        self._gpu, self._sizes, self._finish = gpu, binary.sizes, finish
        self._kernel = LoadedKernel(gpu, binary)

    def run(self, launch: Launch) -> float | None:
        kernel, context = self._kernel, launch.context
        if launch.shared_bytes > kernel.most_shared:
            skip(f"The GPU has {kernel.most_shared:,} bytes of dynamic shared memory for this kernel.")
        geometry, values = self._geometry(launch), self._values(launch.arguments)
        self._gpu.enter()
        if (kernel.own_shared or launch.shared_bytes) and (dirt := dirt_under(context.stress)):
            fill_shared_memory(self._gpu, dirt)
        try:
            with _timing() if launch.wants_device_time else nullcontext([None]) as seconds:
                kernel.enqueue(*geometry, launch.shared_bytes, values)
        finally:
            self._finish(context)
        return seconds[0]

    def _geometry(self, launch: Launch) -> tuple[tuple[int, ...], tuple[int, ...]]:
        threads = (*launch.global_size, 1, 1)[:3]
        block = (
            (*launch.local_size, 1, 1)[:3]
            if launch.local_size
            else usual_group(threads, _LARGEST_BLOCK, self._kernel.most_threads)
        )
        grid = tuple(map(operator.floordiv, threads, block))
        if math.prod(block) > self._kernel.most_threads or any(map(operator.gt, block, _LARGEST_BLOCK)):
            raise UsageError(
                f"The block {block} is too large. This kernel can have {self._kernel.most_threads} threads, "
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


@contextmanager
def _timing() -> Iterator[list[float | None]]:
    """Once the block has ended, the list holds the seconds of what it has enqueued."""
    start, end = checked(api.cuEventCreate(0)), checked(api.cuEventCreate(0))
    seconds: list[float | None] = []
    try:
        checked(api.cuEventRecord(start, 0))
        yield seconds
        checked(api.cuEventRecord(end, 0))
        checked(api.cuEventSynchronize(end))
        seconds.append(checked(api.cuEventElapsedTime(start, end)) * 1e-3)
    finally:
        api.cuEventDestroy(start)
        api.cuEventDestroy(end)
