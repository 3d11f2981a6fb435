"""gridwise-webgpu/gridwise issue 13."""

import numpy as np

from kerncheck.backends.opencl import Kernel, inout, output
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("stale_state.cl", twin) for twin in ("good", "bad")}


def check(twin, size, state, rng):
    x, y = uniform(rng, size, np.float32), output(size, np.float32)
    kernels[twin](x, y, state, size, global_size=8)
    validate(y, 2 * x)


@test_case("stale_state/Ordinary", DatasetMode.PRECOMMIT, twins * work_group_sizes)
def _(twin, size, rng):
    check(twin, size, inout(np.zeros(2, np.int32)), rng)


@test_case("stale_state/Informed", DatasetMode.NIGHTLY, twins)
def _(twin, rng):
    state = inout(np.zeros(2, np.int32))
    check(twin, 33, state, rng)
    check(twin, 33, state, rng)
