import numpy as np

from kerncheck.backends.opencl import Kernel, inout
from kerncheck.fixtures import uniform
from kerncheck.framework import make, test_case, tracked, validate

axpy = Kernel("axpy.cl", "axpy", defines={"T": "float"})


@test_case("Axpy", dataset=make("Size", [1, 100]))
def _(size, rng):
    x, old = uniform(rng, size, np.float32), uniform(rng, size, np.float32)
    y = inout(old)
    axpy(0.3, x, y, global_size=size)
    validate(y, 0.3 * tracked(x) + old)
