import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.fixtures import uniform
from kerncheck.framework import make, test_case, tracked, validate

softmax = Kernel("softmax.cl", "softmax")


@test_case("Softmax", dataset=make("Rows", [1, 7]) * make("Cols", [1, 63, 64, 65]))
def _(rows, cols, rng):
    x = uniform(rng, (rows, cols), np.float32)
    y = output(x.shape, x.dtype)
    softmax(x, y, cols, global_size=rows)
    e = np.exp(tracked(x) - x.max(1, keepdims=True))
    validate(y, e / e.sum(1, keepdims=True))
