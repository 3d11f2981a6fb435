import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.fixtures import uniform
from kerncheck.framework import make, test_case, validate

row_max = Kernel("row_max.cl", "row_max")


@test_case("RowMax", dataset=make("Cols", [1, 2, 9]))
def _(cols, rng):
    x = uniform(rng, (16, cols), np.float32)
    y = output(16, x.dtype)
    row_max(x, y, cols, global_size=16)
    validate(y, x.max(1))
