"""Memory on an NVIDIA GPU."""

import weakref
from collections.abc import Callable
from typing import Self

import numpy as np

from kerncheck.framework.checks.elements import Array

from ..device.memory import Memory
from .driver import Gpu, api, checked

_FENCE_BYTES = 1 << 26  # of addresses on each side, for a stray row may lie far away


class GpuMemory(Memory):
    def __init__(self, gpu: Gpu, address: int, size: int, free: Callable[[], object]) -> None:
        self._gpu, self._address, self.size = gpu, address, size
        weakref.finalize(self, free).atexit = False  # errors of a lost device are ignored

    @classmethod
    def allocate(cls, gpu: Gpu, size: int) -> Self:
        gpu.enter()
        address = int(checked(api.cuMemAlloc(max(size, 1))))
        return cls(gpu, address, size, lambda: api.cuMemFree(address))

    @classmethod
    def fenced(cls, gpu: Gpu, size: int, at_end: bool) -> Self:
        """At one end of a mapping, which lies amid addresses that are reserved and not mapped."""
        gpu.enter()
        properties, access = api.CUmemAllocationProp(), api.CUmemAccessDesc()
        properties.type = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        access.flags = api.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in properties.location, access.location:
            location.type, location.id = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, gpu.index
        smallest = api.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        mapped = size + -size % checked(api.cuMemGetAllocationGranularity(properties, smallest))
        pages = checked(api.cuMemCreate(mapped, properties, 0))
        reserved = int(checked(api.cuMemAddressReserve(mapped + 2 * _FENCE_BYTES, 0, 0, 0)))
        start = reserved + _FENCE_BYTES
        checked(api.cuMemMap(start, mapped, 0, pages, 0))
        checked(api.cuMemRelease(pages))  # they last until they are unmapped
        checked(api.cuMemSetAccess(start, mapped, [access], 1))

        def free() -> None:
            api.cuCtxSynchronize()  # a callable may drop a tensor with work on it under way; only cuMemFree waits
            api.cuMemUnmap(start, mapped)
            api.cuMemAddressFree(reserved, mapped + 2 * _FENCE_BYTES)

        return cls(gpu, start + mapped - size if at_end else start, size, free)

    @property
    def pointer(self) -> int:
        return self._address

    def write(self, start: int, data: Array) -> None:
        self._gpu.enter()
        checked(api.cuMemcpyHtoD(self._address + start, np.ascontiguousarray(data), data.size))
        checked(api.cuStreamSynchronize(0))  # the copy may still be under way, and other streams do not wait for it

    def read(self, start: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        self._gpu.enter()
        checked(api.cuMemcpyDtoH(data, self._address + start, size))
        return data
