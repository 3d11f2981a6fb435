import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, y, cols, block: tl.constexpr):
    col = tl.arange(0, block)
    at = tl.program_id(0).to(tl.int64) * cols + col
    values = tl.load(x + at, mask=col < cols, other=-float("inf"))
    weights = tl.exp(values - tl.max(values))
    tl.store(y + at, weights / tl.sum(weights), mask=col < cols)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        y, (rows, cols) = torch.empty_like(x), x.shape
        softmax_kernel[(rows,)](x, y, cols, block=triton.next_power_of_2(cols))
        return y
