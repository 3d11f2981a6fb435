import numpy as np

from kerncheck.backends.opencl import Kernel, inout, local, output, padded
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, tracked, validate

gemv, twice, softplus, mark_row = (Kernel("recipes.cl", name) for name in ("gemv", "twice", "softplus", "mark_row"))


def check_gemv(rng, rows=3, cols=20, group=8, pad=0, transposed=False, beta=0.5):
    a, x, old = (uniform(rng, shape, np.float32) for shape in [(rows, cols), cols, rows])
    stored = padded(a.T if transposed else a, pad)
    steps = stored.element_strides[::-1] if transposed else stored.element_strides
    y = inout(old) if beta else output(rows, np.float32)
    gemv(stored, *steps, x, cols, beta, y, local(group, np.float32), global_size=rows * group, local_size=group)
    validate(y, tracked(a) @ x + beta * tracked(old))


@test_case("Empty", dataset=make("Rows", [0, 3]) * make("Cols", [0, 20]))
def _(rows, cols, rng):
    check_gemv(rng, rows, cols)


@test_case("Strides", dataset=make("Pad", [0, 5]) * make("Transposed", [False, True]))
def _(pad, transposed, rng):
    check_gemv(rng, pad=pad, transposed=transposed)


@test_case("Groups", dataset=make("Group", [1, 3, 8, 64]))
def _(group, rng):
    check_gemv(rng, group=group)


@test_case("UnsetOutput")
def _(rng):
    check_gemv(rng, beta=0)


@test_case("State")
def _(rng):
    state = inout(np.zeros(2, np.int32))
    for size in 33, 7:
        x, y = uniform(rng, size, np.float32), output(size, np.float32)
        twice(x, y, state, size, global_size=8)
        validate(y, 2 * x)


@test_case("Range", dataset=make("Limit", [1, 10, 100]))
def _(limit, rng):
    x, y = uniform(rng, 1000, np.float32, -limit, limit), output(1000, np.float32)
    softplus(x, y, global_size=1000)
    validate(y, np.logaddexp(0, tracked(x)))


@test_case("LargeIndex", DatasetMode.NIGHTLY)
def _():
    rows, cols = 2**16 + 1, 2**15  # 2 GB
    y = output((rows, cols), np.uint8)
    mark_row(y, rows - 1, cols, global_size=cols)
    validate(y[-1], np.ones(cols, np.uint8))
