"""Call a C function that has been loaded."""

import ctypes
import functools
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.floating_point import standard_floating_point

from ..device.buffer import View
from ..device.launch import Launch, Program
from .prototypes import parameters_of


class Function(Program):
    """If its last parameters are `begin, end`, each thread calls it for its share of `global_size`."""

    def __init__(self, function: Any, name: str, preprocessed: str) -> None:
        self._function = function
        parameters = parameters_of(name, preprocessed)
        self.has_grid = [parameter.name for parameter in parameters[-2:]] == ["begin", "end"]
        self.parameters = parameters[:-2] if self.has_grid else parameters
        self._range = parameters[len(self.parameters) :]

    def run(self, launch: Launch) -> None:
        passed = list(map(_to_c, launch.arguments))
        if not self.has_grid:
            self._call(*passed)
            return
        work = math.prod(launch.global_size)
        threads = min(launch.threads, work)
        edges = [_to_c(self._range[1].convert(work * share // threads)) for share in range(threads + 1)]
        own_share, *others = itertools.pairwise(edges)
        futures = [_helpers(len(others)).submit(self._call, *passed, *share) for share in others]
        self._call(*passed, *own_share)
        for future in futures:
            future.result()

    def _call(self, *arguments: Any) -> None:
        with standard_floating_point():  # a kernel that flushes subnormals must not make its reference do so
            self._function(*arguments)


def _to_c(argument: View | Array) -> Any:
    if isinstance(argument, View):
        return ctypes.c_void_p(argument.address)
    return np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item())


@functools.cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)
