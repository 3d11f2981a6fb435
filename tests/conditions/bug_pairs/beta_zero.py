"""codeplaysoftware/portBLAS PR 237."""

import numpy as np

from kerncheck.backends.opencl import Kernel, inout, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, DatasetMode, UlpTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("beta_zero.cl", twin) for twin in ("good", "bad")}


def check(twin, rows, size, beta, rng, unset=False):
    a, x, old = (uniform(rng, shape, np.float32) for shape in [(rows, size), size, rows])
    y = output(rows, np.float32) if unset else inout(old)
    kernels[twin](a, x, y, beta, size, global_size=rows)
    wanted = a.astype(np.float64) @ x + (beta * old if beta else 0)
    validate(y, wanted.astype(np.float32), UlpTolerance(2) | AbsoluteTolerance((size + 1) * 6e-8))


@test_case(
    "beta_zero/Ordinary", DatasetMode.PRECOMMIT, twins * make("Rows", [1, 7]) * vector_sizes * make("Beta", [0.0, 0.5])
)
def _(twin, rows, size, beta, rng):
    check(twin, rows, size, beta, rng)


@test_case("beta_zero/Informed", DatasetMode.NIGHTLY, twins)
def _(twin, rng):
    check(twin, 7, 9, 0.0, rng, unset=True)
