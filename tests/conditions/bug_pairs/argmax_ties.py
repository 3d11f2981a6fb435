"""pytorch/pytorch issue 93630."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("argmax_ties.cl", twin) for twin in ("good", "bad")}


def check(twin, x):
    y = output(len(x), np.int32)
    kernels[twin](x, y, x.shape[1], global_size=len(x))
    validate(y, x.argmax(1).astype(np.int32))


@test_case("argmax_ties/Ordinary", DatasetMode.PRECOMMIT, twins * make("Rows", [1, 7]) * work_group_sizes)
def _(twin, rows, size, rng):
    check(twin, uniform(rng, (rows, size), np.float32))


@test_case("argmax_ties/Informed", DatasetMode.NIGHTLY, twins)
def _(twin):
    check(twin, np.array([[1, 3, 2, 3]], np.float32))
