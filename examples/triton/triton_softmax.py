import torch
import triton
import triton.language as tl

from kerncheck.backends.pytorch import Function
from kerncheck.suites import contracts


@triton.jit
def softmax_kernel(x, y, cols, block: tl.constexpr):
    col = tl.arange(0, block)
    at = tl.program_id(0).to(tl.int64) * cols + col
    values = tl.load(x + at, mask=col < cols, other=-float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(y + at, weights / tl.sum(weights), mask=col < cols)


def softmax(x):
    x, cols = x.contiguous(), x.shape[-1]
    y = torch.empty_like(x)
    softmax_kernel[(x.numel() // cols,)](x, y, cols, block=triton.next_power_of_2(cols))
    return y


contracts.softmax("TritonSoftmax")(Function(softmax))
