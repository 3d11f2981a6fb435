"""Plain bytes on a device, and where they come from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kerncheck.framework.checks.elements import Array

GUARD_BYTES = 4096  # the narrowest guard band. Each is a multiple of this, which keeps buffers aligned
_HOST_ALIGNMENT = 256  # enough for any vector type
_LARGEST_POOLED = 1 << 20  # above this, filling the memory takes longer than getting it
_POOL_BYTES = 1 << 23


class Memory(ABC):
    """One allocation of a device API. All data are one-dimensional arrays of `uint8`."""

    size: int
    alignment = 1
    """A kernel can be pointed only at multiples of this many bytes into it."""

    @property
    def pointer(self) -> int:
        """The address of its first byte on the device, for an API that has such."""
        raise NotImplementedError

    @abstractmethod
    def write(self, start: int, data: Array) -> None:
        """Copy `data` to the bytes from `start` on, and wait until that is done."""

    @abstractmethod
    def read(self, start: int, size: int) -> Array:
        """These bytes, as they are now. It may be a view of the memory itself."""


class HostMemory(Memory):
    """For a device that works in the host's own memory."""

    def __init__(self, host: Array) -> None:
        self.host = host
        self.size = host.size

    @property
    def pointer(self) -> int:
        return int(self.host.ctypes.data)

    def write(self, start: int, data: Array) -> None:
        self.host[start : start + data.size] = data

    def read(self, start: int, size: int) -> Array:
        return self.host[start : start + size]


def aligned_bytes(size: int) -> Array:
    spare = np.empty(size + _HOST_ALIGNMENT, np.uint8)
    start = -spare.__array_interface__["data"][0] % _HOST_ALIGNMENT
    return spare[start : start + size]


@dataclass(frozen=True)
class Placement:
    """Where a buffer lies in its memory: how many bytes of guard band come before it, and after."""

    before: int
    after: int


class MemoryPool:
    """Small allocations that are free again. The collector may give one back at any time, so it takes no lock."""

    def __init__(self) -> None:
        self._idle: dict[int, list[Memory]] = {}  # by their sizes
        self._idle_bytes = 0

    def take(self, size: int) -> Memory | None:
        try:
            memory = self._idle[size].pop()
        except LookupError:
            return None
        self._idle_bytes -= size
        return memory

    def give_back(self, memory: Memory) -> None:
        if memory.size > _LARGEST_POOLED:
            return
        if self._idle_bytes > _POOL_BYTES:  # start afresh, since most of it has sizes that only earlier tests used
            self._idle, self._idle_bytes = {}, 0
        self._idle.setdefault(memory.size, []).append(memory)
        self._idle_bytes += memory.size


class Allocator:
    """Where buffers get their memory. As it stands, that is the host's."""

    has_guard_bands = True
    """Not under a sanitizer, to which a read of one would look legal."""

    promised_alignment = 1
    """Kernels may count on buffers that start at multiples of this, whatever a `Memory` allows."""
    has_fences = False
    """Whether it has `allocate_fenced`."""

    def require_device(self) -> None:
        """The host is always there."""

    def allocate(self, size: int) -> Memory:
        """New memory of `size` bytes, with any contents. Call `skip` if the device cannot hold that many."""
        return HostMemory(aligned_bytes(size))

    def allocate_fenced(self, size: int, at_end: bool) -> Memory:
        """Memory that ends, or else starts, where the device has none. A kernel that gets there raises DeviceFault."""
        raise NotImplementedError

    def adopt(self, host: Array) -> Memory | None:
        """Memory that is these very bytes, if the device can work in them.

        That saves a copy of a large output, and the conditions `fenced` and `unaligned` need it.
        """
        return HostMemory(host) if type(self).allocate is Allocator.allocate else None


# Not in the allocator, whose author may well have a `pool` of their own. It is kept too, so that its id stays its own.
_pools: dict[int, tuple[Allocator, MemoryPool]] = {}


def pool_of(allocator: Allocator) -> MemoryPool:
    """The memory that its buffers have given back."""
    if id(allocator) not in _pools:
        renew_pool(allocator)
    return _pools[id(allocator)][1]


def renew_pool(allocator: Allocator) -> None:
    """For one that has opened another device."""
    _pools[id(allocator)] = allocator, MemoryPool()
