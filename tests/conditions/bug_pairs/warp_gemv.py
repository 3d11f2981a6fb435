"""ROCm/vllm PR 28. The group has K / 8 items, not whole warps, so the reduction reads lanes that do not exist.

The ordinary suite follows the rule in README.md. Trigger, a nightly test, knows the bug.
"""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, tracked, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("warp_gemv.cl", twin) for twin in ("good", "bad")}


def run(twin, a, b):
    k, n = b.shape
    group = max(k // 8, 1)
    if twin == "good":
        group += -group % 32
    y = output((1, n), np.float32)
    kernels[twin](a, b, y, k, n, global_size=n * group, local_size=group)
    return y


@test_case("warp_gemv/Ordinary", DatasetMode.PRECOMMIT, twins * make("Cols", [1, 7]) * make("Vectors", [1, 63, 64, 65]))
def _(twin, cols, vectors, rng):
    a, b = uniform(rng, (1, 8 * vectors), np.float32), uniform(rng, (8 * vectors, cols), np.float32)
    validate(run(twin, a, b), tracked(a) @ b)


@test_case("warp_gemv/Trigger", DatasetMode.NIGHTLY, twins, under=["dirty"])
def _(twin, rng):
    a, b = uniform(rng, (1, 328), np.float32), uniform(rng, (328, 4), np.float32)
    validate(run(twin, a, b), tracked(a) @ b)
