"""proteneer/timemachine PR 1214."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, tracked, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("centroid.cl", twin) for twin in ("good", "bad")}


def run(twin, points):
    y = output(3, np.float32)
    kernels[twin](points, y, len(points), global_size=32, local_size=32)
    return y


@test_case("centroid/Ordinary", DatasetMode.PRECOMMIT, twins * work_group_sizes)
def _(twin, size, rng):
    points = uniform(rng, (size, 3), np.float32)
    validate(run(twin, points), tracked(points).mean(0))
