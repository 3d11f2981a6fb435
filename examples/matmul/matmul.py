import numpy as np

from kerncheck.backends.opencl import Kernel, local, output
from kerncheck.fixtures import uniform
from kerncheck.framework import combine, make, test_case, tracked, validate

matmul = Kernel("matmul.cl", "matmul")
sizes = [1, 8, 19]
shapes = combine(make("Rows", sizes), make("Inner", sizes), make("Cols", sizes))


@test_case("Matmul", dataset=make("Tile", [4, 8]) * shapes)
def _(tile, rows, inner, cols, rng):
    a, b = (uniform(rng, shape, np.float32) for shape in [(rows, inner), (inner, cols)])
    c, block = output((rows, cols), np.float32), local((tile, tile), np.float32)
    grid = cols + -cols % tile, rows + -rows % tile
    matmul(a, b, c, rows, inner, cols, block, block, global_size=grid, local_size=(tile, tile), defines={"TILE": tile})
    validate(c, tracked(a) @ b)
