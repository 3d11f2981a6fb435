"""NVIDIA's driver."""

import ctypes
from typing import Any

from cuda.bindings import driver as api

from kerncheck.framework import skip

from ..device.launch import DeviceFault, IllegalAddress, MisalignedAddress

__all__ = ["DriverError", "Gpu", "api", "checked", "gpu_names"]

_Result = api.CUresult
_FAULTS = {
    _Result.CUDA_ERROR_ILLEGAL_INSTRUCTION: "met an illegal instruction",
    _Result.CUDA_ERROR_ASSERT: "failed an assert",
    _Result.CUDA_ERROR_HARDWARE_STACK_ERROR: "broke its stack",
    _Result.CUDA_ERROR_INVALID_ADDRESS_SPACE: "used an address in the wrong kind of memory",
    _Result.CUDA_ERROR_INVALID_PC: "jumped to an illegal address",
    _Result.CUDA_ERROR_LAUNCH_FAILED: "trapped, or made the GPU fail in another way",
}


class DriverError(RuntimeError):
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
    """Empty without a driver or a GPU. Raises RuntimeError if the driver does not start."""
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
        """Before other calls, since each thread has its own current device."""
        checked(api.cuCtxSetCurrent(self._context))

    def wait(self) -> None:
        """For the work on all streams. Raises DeviceFault."""
        self.enter()
        checked(api.cuCtxSynchronize())
