"""Shared memory for the condition `dirty`.

No host call can fill it. But a GPU does not clear it between kernels, so one that runs just before can.
"""

import functools

import numpy as np

from ..device.source import Source
from ..nvidia.driver import Gpu
from .loaded_kernel import LoadedKernel
from .nvrtc_build import build

_BLOCKS_FOR_EACH_PROCESSOR = 4  # one takes all its shared memory, and the scheduler may not deal them out evenly
_FILL = """__global__ void fill(int dirt, int size)
{
    extern __shared__ volatile char bytes[];
    for (int i = threadIdx.x; i < size; i += blockDim.x)
        bytes[i] = dirt;
}
"""


def fill_shared_memory(gpu: Gpu, dirt: int) -> None:
    kernel = _filler(gpu)
    blocks = _BLOCKS_FOR_EACH_PROCESSOR * gpu.attribute("MULTIPROCESSOR_COUNT")
    values = [np.array([number], np.int32) for number in (dirt, kernel.most_shared)]
    kernel.enqueue((blocks, 1, 1), (256, 1, 1), kernel.most_shared, values)


@functools.cache
def _filler(gpu: Gpu) -> LoadedKernel:
    return LoadedKernel(gpu, build(Source.of_text(_FILL), "fill", (), gpu.architecture))
