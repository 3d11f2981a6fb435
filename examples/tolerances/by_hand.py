import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.fixtures import uniform
from kerncheck.framework import AbsoluteTolerance, make, test_case, validate

softmax = Kernel("../softmax/softmax.cl", "softmax")


@test_case("ByHand", dataset=make("Cols", [8, 4096]))
def _(cols, rng):
    x, y = uniform(rng, cols, np.float32), output(cols, np.float32)
    softmax(x, y, cols, global_size=1)
    e = np.exp(x.astype(np.float64))
    validate(y, (e / e.sum()).astype(np.float32), AbsoluteTolerance(1e-3))  # too generous, as the audit shows
