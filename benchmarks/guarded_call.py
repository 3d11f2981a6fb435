"""What a Function's checks add to one call on a small tensor, on each device of the pytorch backend."""

import statistics
import time

import numpy as np
import torch
import triton
import triton.language as tl

from kerncheck.backends.pytorch import Function, backend
from kerncheck.framework.case.backend import connect

SIZE, CALLS = 1024, 2000


@triton.jit
def double_kernel(x, y, size: tl.constexpr):
    tl.store(y + tl.arange(0, size), 2 * tl.load(x + tl.arange(0, size)))


def double(x):
    y = torch.empty_like(x)
    if x.is_cuda:
        double_kernel[(1,)](x, y, SIZE)
    else:  # the interpreter's own time would hide ours
        torch.add(x, x, out=y)
    return y


def bare(x):
    double(x)
    if x.is_cuda:
        torch.cuda.synchronize()


def microseconds(function, x):
    samples = []
    for _ in range(CALLS):
        started = time.perf_counter()
        function(x)
        samples.append(time.perf_counter() - started)
    return 1e6 * statistics.median(samples)


if __name__ == "__main__":
    x, guarded = np.arange(SIZE, dtype=np.float32), Function(double)
    for device in backend.list_devices():
        connect(backend, [device])
        assert np.array_equal(guarded(x), 2 * x)
        plain, checked = microseconds(bare, torch.tensor(x, device=backend.torch_device)), microseconds(guarded, x)
        print(f"{device.name}: bare {plain:.0f} us, guarded {checked:.0f} us, {checked - plain:.0f} us more")
