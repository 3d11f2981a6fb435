"""intel/llm-scaler PR 484 and pytorch/executorch issue 22323."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, DatasetMode, UlpTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("gelu.cl", twin) for twin in ("good", "bad")}


def check(twin, x):
    y, v = output(x.shape, np.float32), x.astype(np.float64)
    kernels[twin](x, y, global_size=x.size)
    wanted = 0.5 * v * (1 + np.tanh(np.sqrt(2 / np.pi) * (v + 0.044715 * v**3)))
    validate(y, wanted.astype(np.float32), UlpTolerance(4) | AbsoluteTolerance(5e-7))


@test_case("gelu/Ordinary", DatasetMode.PRECOMMIT, twins * work_group_sizes)
def _(twin, size, rng):
    check(twin, uniform(rng, size, np.float32))


@test_case("gelu/Informed", DatasetMode.NIGHTLY, twins)
def _(twin):
    check(twin, np.array([11, 20, 40], np.float32))
