"""ggml-org/llama.cpp PR 24305."""

import numpy as np

from kerncheck.backends.cpu import Kernel, inout, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("aliasing.c", twin) for twin in ("good", "bad")}


@test_case("aliasing/Ordinary", DatasetMode.PRECOMMIT, twins * vector_sizes * make("Factor", [2.0, -0.3]))
def _(twin, size, factor, rng):
    a, b, y = uniform(rng, size, np.float32), uniform(rng, size, np.float32), output(size, np.float32)
    kernels[twin](a, b, y, factor, size)
    validate(y, factor * a + b)


@test_case("aliasing/Informed", DatasetMode.NIGHTLY, twins)
def _(twin, rng):
    a, b = uniform(rng, 9, np.float32), uniform(rng, 9, np.float32)
    y = inout(b)
    kernels[twin](a, y, y, 2.0, 9)
    validate(y, 2 * a + b)
