"""ggml-org/llama.cpp PR 26385."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, RelativeTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("race.cl", twin) for twin in ("good", "bad")}


@test_case("race/Ordinary", DatasetMode.PRECOMMIT, twins * make("Rows", [1, 3]) * work_group_sizes)
def _(twin, rows, size, rng):
    x, y = uniform(rng, (rows, size), np.float32), output((rows, size), np.float32)
    kernels[twin](x, y, size, global_size=rows * 32, local_size=32)
    e = np.exp(x.astype(np.float64))
    validate(y, (e / e.sum(1, keepdims=True)).astype(np.float32), RelativeTolerance(1e-5))
