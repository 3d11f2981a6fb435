import numpy as np

from kerncheck.backends.opencl import Kernel, output, padded
from kerncheck.fixtures import uniform
from kerncheck.framework import make, test_case, validate

double_rows = Kernel("rows.cl", "double_rows")


@test_case("Strided", dataset=make("Pad", [0, 1, 7]) * make("Offset", [0, 3]))
def _(pad, offset, rng):
    x = padded(uniform(rng, (4, 5), np.float32), pad, offset)
    y = padded(output((4, 5), np.float32), pad + 2)
    double_rows(x, x.element_strides[0], x.offset, y, y.element_strides[0], global_size=(5, 4))
    validate(y, 2 * x)
