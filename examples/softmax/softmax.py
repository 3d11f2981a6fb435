import numpy as np

from kerncheck.backends.opencl import Kernel, output
from kerncheck.framework import DatasetMode, RelativeTolerance, make, test_case, validate

softmax = Kernel("softmax.cl", "softmax")


@test_case("Softmax", DatasetMode.ALL, make("Rows", [1, 7]) * make("Cols", [1, 63, 64, 65]))
def _(rows, cols, rng):
    x = rng.uniform(-8, 8, (rows, cols)).astype(np.float32)
    y = output(x.shape, x.dtype)
    softmax(x, y, cols, global_size=rows)
    e = np.exp(x.astype(np.float64))
    validate(y, (e / e.sum(1, keepdims=True)).astype(np.float32), RelativeTolerance(1e-5))
