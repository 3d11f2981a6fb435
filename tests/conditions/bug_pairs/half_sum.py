"""ml-explore/mlx PR 3909."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, DatasetMode, UlpTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("half_sum.cl", twin) for twin in ("good", "bad")}


def check(twin, x, eps):
    y = output(len(x), np.float16)
    kernels[twin](x, y, x.shape[1], global_size=len(x))
    validate(y, x.sum(1, np.float64).astype(np.float16), UlpTolerance(1) | AbsoluteTolerance(x.shape[1] * eps))


@test_case("half_sum/Ordinary", DatasetMode.PRECOMMIT, twins * make("Rows", [1, 7]) * work_group_sizes)
def _(twin, rows, size, rng):
    check(twin, uniform(rng, (rows, size), np.float16), 6e-8)


@test_case("half_sum/HalfEps", DatasetMode.NIGHTLY, twins * make("Rows", [1, 7]) * work_group_sizes)
def _(twin, rows, size, rng):
    check(twin, uniform(rng, (rows, size), np.float16), 5e-4)  # "n * eps * largest term", with the eps of F16
