"""The CUDA backend."""

import importlib.util
from collections.abc import Sequence

from kerncheck.framework.backend import Device

from ..device import kernel
from ..device.kernel_backend import KernelBackend
from ..device.launch import Program
from ..device.source import Source
from ..device.starter import starter_files
from ..nvidia.on_gpu import OnGpu

_STARTER = """__global__ void $function(const float *x, float *y, float factor, int size)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size)
        y[i] = factor * x[i] + 1;
}
"""


class CudaBackend(OnGpu, KernelBackend):
    """CUDA C++ kernels, built by NVRTC."""

    name = "cuda"
    advice = "It needs an NVIDIA GPU with its driver, and the extra: pip install '.[cuda]' in kerncheck's checkout."
    probe_source = "__global__ void probe(int *number) { *number += 1; }"
    to_half = "__uint_as_float((__float_as_uint((float)(x)) + 0x1000) & 0xFFFFE000)"  # with no header
    promised_alignment = 32  # cudaMalloc gives more, but no load needs more

    def starter(self, name: str) -> dict[str, str]:
        return starter_files(self.name, name, ".cu", _STARTER, "global_size=(size + 255) // 256 * 256, local_size=256")

    def list_devices(self) -> list[Device]:
        if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")):
            return []
        from ..nvidia.driver import gpu_names

        return self.list_gpus(gpu_names)

    def open(self, device: Device) -> None:
        self.open_gpu(device.handle)

    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        from .cuda_program import CudaProgram
        from .nvrtc_build import build

        assert self.gpu
        return CudaProgram(self.gpu, build(source, name, options, self.gpu.architecture), self.finish)


backend = CudaBackend()


class Kernel(kernel.Kernel):
    """A CUDA C++ kernel. `global_size` counts threads, and `local_size` is the block. A template has its arguments."""

    backend = backend
