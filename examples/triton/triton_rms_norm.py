import torch
import triton
import triton.language as tl

from kerncheck.backends.pytorch import Function
from kerncheck.suites import contracts


@triton.jit
def rms_norm_kernel(x, weight, y, cols, epsilon, block: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * cols
    squares = tl.zeros([block], tl.float32)
    for start in range(0, cols, block):
        col = start + tl.arange(0, block)
        values = tl.load(x + row + col, mask=col < cols, other=0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / cols + epsilon)
    for start in range(0, cols, block):
        col = start + tl.arange(0, block)
        values = tl.load(x + row + col, mask=col < cols).to(tl.float32)
        tl.store(y + row + col, values * scale * tl.load(weight + col, mask=col < cols), mask=col < cols)


@contracts.rms_norm("TritonRmsNorm")
@Function
def rms_norm(x, weight, epsilon):
    x, cols = x.contiguous(), x.shape[-1]
    y = torch.empty_like(x)
    rms_norm_kernel[(x.numel() // cols,)](x, weight.contiguous(), y, cols, epsilon, block=512)
    return y
