import triton
import triton.language as tl

from kerncheck.backends.pytorch import Function
from kerncheck.suites import contracts


@triton.jit
def load_tile(matrix, strides, row, col, rows, cols):
    at = row[:, None] * strides[0] + col[None, :] * strides[1]
    return tl.load(matrix + at, mask=(row[:, None] < rows) & (col[None, :] < cols), other=0)


@triton.jit
def matmul_kernel(a, b, c, m, n, k, a_strides, b_strides, tile: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * tile + tl.arange(0, tile)
    col = tl.program_id(1).to(tl.int64) * tile + tl.arange(0, tile)
    total = tl.zeros([tile, tile], tl.float32)
    for start in range(0, k, tile):
        inner = start + tl.arange(0, tile).to(tl.int64)
        left, right = load_tile(a, a_strides, row, inner, m, k), load_tile(b, b_strides, inner, col, k, n)
        total += tl.dot(left, right, input_precision="ieee")  # by default, float32 would be cut to TF32
    tl.store(c + row[:, None] * n + col[None, :], total, mask=(row[:, None] < m) & (col[None, :] < n))


@contracts.gemm("TritonMatmul")
@Function
def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    matmul_kernel[triton.cdiv(m, 32), triton.cdiv(n, 32)](a, b, c, m, n, k, a.stride(), b.stride(), tile=32)
    return c
