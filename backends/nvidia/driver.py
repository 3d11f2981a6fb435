"""NVIDIA's driver, and memory on its GPUs."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from cuda.bindings import driver as api

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.expectations import skip

from ..device.launch import DeviceFault, IllegalAddress, MisalignedAddress
from ..device.memory import Memory

__all__ = ["DriverError", "Gpu", "GpuMemory", "api", "checked", "gpu_names"]

_Result = api.CUresult
_FAULTS = {
    _Result.CUDA_ERROR_ILLEGAL_INSTRUCTION: "met an illegal instruction",
    _Result.CUDA_ERROR_ASSERT: "failed an assert",
    _Result.CUDA_ERROR_HARDWARE_STACK_ERROR: "broke its stack",
    _Result.CUDA_ERROR_INVALID_ADDRESS_SPACE: "used an address in the wrong kind of memory",
    _Result.CUDA_ERROR_INVALID_PC: "jumped to an illegal address",
    _Result.CUDA_ERROR_LAUNCH_FAILED: "trapped, or made the GPU fail in another way",
}
_FENCE_BYTES = 1 << 26  # of addresses on each side, for a stray row may lie far away


class DriverError(RuntimeError):
    """A status of the driver's that is not put down to a kernel."""

    def __init__(self, result: Any) -> None:
        super().__init__(f"CUDA answers {result.name}")
        self.result = result


def checked(answer: tuple[Any, ...]) -> Any:
    """What a call of the driver has given besides its status, if anything."""
    result = answer[0]
    if result == _Result.CUDA_SUCCESS:
        return answer[-1]
    if result == _Result.CUDA_ERROR_OUT_OF_MEMORY:
        skip("The GPU has too little free memory.")
    if result == _Result.CUDA_ERROR_ILLEGAL_ADDRESS:
        raise IllegalAddress("used an illegal address, outside all memory that it has. --sanitize gives the line.")
    if result == _Result.CUDA_ERROR_MISALIGNED_ADDRESS:
        raise MisalignedAddress("used an address that is not aligned for its load or store.")
    if result in _FAULTS:
        raise DeviceFault(f"{_FAULTS[result]}.")
    raise DriverError(result)


def _at_start(answer: tuple[Any, ...]) -> Any:
    """As `checked`, while no case runs that an error could skip or blame."""
    if answer[0] != _Result.CUDA_SUCCESS:
        raise DriverError(answer[0])
    return answer[-1]


def gpu_names() -> list[str]:
    """The name of each GPU, and none without a driver. Raises RuntimeError if the driver does not start."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    if (answer := api.cuInit(0))[0] == _Result.CUDA_ERROR_NO_DEVICE:
        return []
    _at_start(answer)
    devices = [checked(api.cuDeviceGet(index)) for index in range(checked(api.cuDeviceGetCount()))]
    return [checked(api.cuDeviceGetName(256, device)).partition(b"\0")[0].decode() for device in devices]


class Gpu:
    """One device, in the context that PyTorch and others use too."""

    def __init__(self, index: int) -> None:
        _at_start(api.cuInit(0))
        self.index, self._device = index, checked(api.cuDeviceGet(index))
        self._context = _at_start(api.cuDevicePrimaryCtxRetain(self._device))
        self.architecture = (
            f"sm_{self.attribute('COMPUTE_CAPABILITY_MAJOR')}{self.attribute('COMPUTE_CAPABILITY_MINOR')}"
        )

    def attribute(self, name: str) -> int:
        attribute = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(api.cuDeviceGetAttribute(attribute, self._device)))

    def enter(self) -> None:
        """Make it current, before other calls: each thread has its own current device."""
        checked(api.cuCtxSetCurrent(self._context))

    def wait(self) -> None:
        """Wait for the work on all streams. Raises DeviceFault."""
        self.enter()
        checked(api.cuCtxSynchronize())


class GpuMemory(Memory):
    """A block of memory on a GPU, which is freed with this object."""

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
        """A block at one end of a mapping, which lies amid addresses that are reserved and not mapped."""
        gpu.enter()
        properties, access = api.CUmemAllocationProp(), api.CUmemAccessDesc()
        properties.type = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        access.flags = api.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in properties.location, access.location:
            location.type, location.id = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, gpu.index
        smallest = api.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        page_bytes = checked(api.cuMemGetAllocationGranularity(properties, smallest))
        mapped = size + -size % page_bytes  # rounded up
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
