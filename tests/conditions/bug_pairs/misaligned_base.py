"""RedisAI/VectorSimilarity PR 990."""

import numpy as np

from kerncheck.backends.cpu import Kernel, output
from kerncheck.datasets import vector_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, validate

twins = make("Twin", ["good", "bad"])
kernels = {twin: Kernel("misaligned_base.c", twin) for twin in ("good", "bad")}


def check(kernel, a, b, skip=0):
    y = output(len(b), np.float32)
    kernel(a, b, y, len(b))
    validate(y, a[skip:] - b)


@test_case("misaligned_base/Ordinary", DatasetMode.PRECOMMIT, twins * vector_sizes)
def _(twin, size, rng):
    check(kernels[twin], uniform(rng, size, np.float32), uniform(rng, size, np.float32))


@test_case("misaligned_base/NumpyView", DatasetMode.NIGHTLY, twins * make("Size", 16))
def _(twin, size, rng):
    check(kernels[twin], uniform(rng, size + 1, np.float32)[1:], uniform(rng, size, np.float32))


@test_case("misaligned_base/Informed", DatasetMode.NIGHTLY, twins)
def _(twin, rng):
    text = f"""#include "misaligned_base.c"
        void shifted(const float *a, const float *b, float *y, int n) {{ {twin}(a + 1, b, y, n); }}"""
    shifted = Kernel.from_source(text, "shifted", options=["-fno-inline"])
    check(shifted, uniform(rng, 17, np.float32), uniform(rng, 16, np.float32), 1)
