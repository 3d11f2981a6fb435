"""apache/tvm issue 19578."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, DatasetMode, UlpTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("zero_size.cl", twin) for twin in ("good", "bad")}


def check(twin, rows, size, rng):
    a, x, y = uniform(rng, (rows, size), np.float32), uniform(rng, size, np.float32), output(rows, np.float32)
    kernels[twin](a, x, y, size, global_size=rows)
    validate(y, (a.astype(np.float64) @ x).astype(np.float32), UlpTolerance(2) | AbsoluteTolerance(size * 6e-8))


@test_case("zero_size/Ordinary", DatasetMode.PRECOMMIT, twins * make("Rows", [1, 7]) * vector_sizes)
def _(twin, rows, size, rng):
    check(twin, rows, size, rng)


@test_case("zero_size/Informed", DatasetMode.NIGHTLY, twins)
def _(twin, rng):
    check(twin, 4, 0, rng)
