import numpy as np

from kerncheck.backends.opencl import Kernel, output, padded
from kerncheck.fixtures import uniform
from kerncheck.framework import make, test_case, tracked, validate

scale = Kernel("tensor_macro.cl", "scale")  # scale(MATRIX(src), MATRIX(dst), float factor)


def matrix(array):
    row, col = (4 * stride for stride in array.element_strides)
    return {"ptr": array, "col_bytes": col, "row_bytes": row, "offset": 4 * array.offset}


@test_case("Scale", dataset=make("Cols", [1, 7]))
def _(cols, rng):
    x, y = uniform(rng, (3, cols), np.float32), output((3, cols), np.float32)
    scale(src=matrix(padded(x, 2, offset=5)), dst=matrix(padded(y, 3, offset=1)), factor=0.3, global_size=(cols, 3))
    validate(y, 0.3 * tracked(x))
