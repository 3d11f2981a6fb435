"""A built kernel on a GPU."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.errors import BuildError

from ..nvidia.driver import DriverError, Gpu, api, checked
from .nvrtc_build import Binary

_ATTRIBUTES = api.CUfunction_attribute


class LoadedKernel:
    def __init__(self, gpu: Gpu, binary: Binary) -> None:
        gpu.enter()
        try:
            module = checked(api.cuModuleLoadData(binary.code))
        except DriverError as error:
            raise BuildError(f"The driver does not load it: {error}. Is it older than NVRTC, or -arch wrong?") from None
        weakref.finalize(self, api.cuModuleUnload, module).atexit = False
        self._function = checked(api.cuModuleGetFunction(module, binary.symbol.encode()))
        self.most_threads = self._attribute(_ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        self.own_shared = self._attribute(_ATTRIBUTES.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        self.most_shared = gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - self.own_shared
        dynamic = _ATTRIBUTES.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES  # which is 48 KB unless it is asked
        checked(api.cuFuncSetAttribute(self._function, dynamic, self.most_shared))

    def enqueue(self, grid: Sequence[int], block: Sequence[int], shared_bytes: int, values: Sequence[Array]) -> None:
        """On the default stream. Each value holds the bytes of one argument."""
        pointers = np.array([value.ctypes.data for value in values], np.uintp)
        checked(api.cuLaunchKernel(self._function, *grid, *block, shared_bytes, 0, pointers.ctypes.data, 0))

    def _attribute(self, attribute: Any) -> int:
        return int(checked(api.cuFuncGetAttribute(attribute, self._function)))
