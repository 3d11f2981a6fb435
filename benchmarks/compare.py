"""What `compare` costs on causal attention with gradients, beside one plain forward and backward pass of its reference.

With a GPU the inputs are (1, 8, 2048, 128) in bfloat16. Without one they are far smaller.
"""

import time

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from kerncheck.backends.pytorch import compare

REPEATS = 3
DEVICE, SHAPE = ("cuda", (1, 8, 2048, 128)) if torch.cuda.is_available() else ("cpu", (1, 2, 256, 64))


def aligned(q, k, v):
    """PyTorch's fused attention faults on a GPU if an input is not aligned."""
    q, k, v = (each.clone(memory_format=torch.contiguous_format) for each in (q, k, v))
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def reference(q, k, v):
    is_later = torch.ones(SHAPE[2], SHAPE[2], dtype=torch.bool, device=DEVICE).triu(1)
    return (q @ k.mT * SHAPE[3] ** -0.5).masked_fill(is_later, -torch.inf).softmax(-1) @ v


def one_pass(inputs):
    torch.autograd.grad(reference(*inputs).sum(), inputs)[0].sum().item()


def failing(inputs):
    try:
        compare(lambda *given: 1.1 * aligned(*given), reference, inputs)
    except AssertionError:
        return
    raise SystemExit("A result that is 10% too large has passed.")


def main():
    inputs = [torch.randn(SHAPE, dtype=torch.bfloat16, device=DEVICE, requires_grad=True) for _ in range(3)]
    works = {
        "the reference, forward and backward": lambda: one_pass(inputs),
        "compare, with its conditions": lambda: compare(aligned, reference, inputs),
        "compare, on a result that is 10% too large": lambda: failing(inputs),
    }
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU", SHAPE)
    for name, work in works.items():
        seconds = []
        for _ in range(1 + REPEATS):
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
        print(f"{name}: {sorted(seconds[1:])[REPEATS // 2]:.3g} s warm, {seconds[0]:.3g} s at first")


if __name__ == "__main__":
    main()
