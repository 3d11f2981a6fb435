from kerncheck.backends.opencl import Kernel, local, output
from kerncheck.suites import contracts

kernel = Kernel("../matmul/matmul.cl", "matmul", defines={"TILE": 8})


@contracts.gemm("MyGemm", data_types=["float32"])
def _(a, b):
    (rows, inner), cols = a.shape, b.shape[1]
    c, block = output((rows, cols), a.dtype), local((8, 8), a.dtype)
    grid = cols + -cols % 8, rows + -rows % 8
    kernel(a, b, c, rows, inner, cols, block, block, global_size=grid, local_size=(8, 8))
    return c
