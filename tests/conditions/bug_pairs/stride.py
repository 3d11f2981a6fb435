"""ModelTC/LightLLM issue 1467."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, RelativeTolerance, UlpTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("stride.cl", twin) for twin in ("good", "bad")}


def check(twin, x, stored, steps):
    y, wide = output(x.shape, np.float32), x.astype(np.float64)
    kernels[twin](stored, y, x.shape[1], *steps, global_size=len(x))
    wanted = wide / np.sqrt((wide**2).mean(1, keepdims=True) + 1e-5)
    validate(y, wanted.astype(np.float32), UlpTolerance(4) | RelativeTolerance(x.shape[1] * 6e-8))


@test_case("stride/Ordinary", DatasetMode.PRECOMMIT, twins * make("Rows", [1, 7]) * vector_sizes)
def _(twin, rows, size, rng):
    x = uniform(rng, (rows, size), np.float32)
    check(twin, x, x, (size, 1))


@test_case("stride/Informed", DatasetMode.NIGHTLY, twins)
def _(twin, rng):
    x = uniform(rng, (7, 9), np.float32)
    check(twin, x, x.T.copy(), (1, 7))


@test_case("stride/NumpyView", DatasetMode.NIGHTLY, twins * make("Size", 9))
def _(twin, size, rng):
    x = uniform(rng, (size, 7), np.float32).T  # the natural attempt: a view, and its own strides
    check(twin, x, x, [step // 4 for step in x.strides])
