"""The native backend."""

import ctypes
import functools
import itertools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from kerncheck.framework import attempt
from kerncheck.framework.backend import Device
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.floating_point import standard_floating_point

from .. import kernel
from ..allocation import aligned_copy
from ..backend import Buffer, Grid, KernelBackend, Program
from ..source import Source
from ..starter import starter_files
from .compiler import Compiler
from .library import VARIABLES, load_function
from .signature import parameters_of

_STARTER = """void $function(const float *x, float *y, float factor, int size)
{
    for (int i = 0; i < size; i++)
        y[i] = factor * x[i] + 1;
}
"""


class HostBuffer(Buffer):
    def __init__(self, image: Array, guard_bytes: int) -> None:
        self.image = aligned_copy(image)
        self.pointer = ctypes.c_void_p(self.image.ctypes.data + guard_bytes)

    def download(self) -> Array:
        return self.image.copy()


class Function(Program):
    """If its last parameters are `begin, end`, each thread calls it for its share of `global_size`."""

    def __init__(self, function: Any, name: str, preprocessed: str) -> None:
        self._function = function
        parameters = parameters_of(name, preprocessed)
        self.has_grid = [parameter.name for parameter in parameters[-2:]] == ["begin", "end"]
        self.parameters = parameters[:-2] if self.has_grid else parameters
        self._range = parameters[len(self.parameters) :]

    def launch(self, arguments: Sequence[Any], grid: Grid) -> None:
        passed = list(map(_to_c, arguments))
        if not self.has_grid:
            self._call(*passed)
            return
        work = math.prod(grid.global_size)
        threads = min(attempt.active().settings.threads, work)
        edges = [_to_c(self._range[1].convert(work * share // threads)) for share in range(threads + 1)]
        own_share, *others = itertools.pairwise(edges)
        futures = [_helpers(len(others)).submit(self._call, *passed, *share) for share in others]
        self._call(*passed, *own_share)
        for future in futures:
            future.result()

    def _call(self, *arguments: Any) -> None:
        with standard_floating_point():  # a kernel that flushes subnormals must not make its reference do so
            self._function(*arguments)


class CPUBackend(KernelBackend):
    name = "cpu"
    advice = "Install a C compiler (Debian: apt install gcc), or name one in the variable CC."
    probe_source = "void probe(int *number) { *number += 1; }"
    build_variables = VARIABLES

    def starter(self, name: str) -> dict[str, str]:
        return starter_files(self.name, name, ".c", _STARTER, has_grid=False)

    def list_devices(self) -> list[Device]:
        compiler = Compiler.find()
        return [Device(compiler.description, handle=compiler)] if compiler else []

    def open(self, device: Device) -> None:
        self._compiler: Compiler = device.handle

    def upload(self, image: Array) -> Buffer:
        return HostBuffer(image, self.guard_bytes)

    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        function, code = load_function(self._compiler, source, name, options)
        return Function(function, name, code)


backend = CPUBackend()


class Kernel(kernel.Kernel):
    """A C function."""

    backend = backend


def _to_c(argument: HostBuffer | Array) -> Any:
    if isinstance(argument, HostBuffer):
        return argument.pointer
    return np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item())


@functools.cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)
