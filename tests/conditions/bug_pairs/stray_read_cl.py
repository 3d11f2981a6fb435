"""ggml-org/llama.cpp PR 27632."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, DatasetMode, UlpTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("stray_read_cl.cl", twin) for twin in ("good", "bad")}


@test_case("stray_read_cl/Ordinary", DatasetMode.PRECOMMIT, twins * vector_sizes * make("Cols", [1, 9]))
def _(twin, size, cols, rng):
    a, x, y = uniform(rng, (size, cols), np.float32), uniform(rng, cols, np.float32), output(size, np.float32)
    kernels[twin](a, x, y, size, cols, global_size=size + -size % 16, local_size=16)
    validate(y, (a.astype(np.float64) @ x).astype(np.float32), UlpTolerance(2) | AbsoluteTolerance(cols * 6e-8))
