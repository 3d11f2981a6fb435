"""tracel-ai/burn PR 4697."""

import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, RelativeTolerance, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("masked_softmax.cl", twin) for twin in ("good", "bad")}


def check(twin, rows, size, rng, floor):
    x, keep = uniform(rng, (rows, size), np.float32), uniform(rng, (rows, size), np.uint8, 0, 1)
    y = output(x.shape, np.float32)
    kernels[twin](x, keep, y, size, global_size=rows)
    e = np.exp(x.astype(np.float64)) * keep
    validate(y, (e / np.maximum(e.sum(1, keepdims=True), floor)).astype(np.float32), RelativeTolerance(1e-5))


@test_case("masked_softmax/Ordinary", DatasetMode.PRECOMMIT, twins * make("Rows", [1, 7]) * vector_sizes)
def _(twin, rows, size, rng):
    check(twin, rows, size, rng, 0)  # the textbook formula


@test_case("masked_softmax/Informed", DatasetMode.NIGHTLY, twins * make("Rows", [7]) * vector_sizes)
def _(twin, rows, size, rng):
    check(twin, rows, size, rng, 1e-300)  # the same data, and a reference that knows about empty rows
