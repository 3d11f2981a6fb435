import torch
from swiglu import swiglu

from kerncheck.backends.pytorch import compare

device = "cuda" if torch.cuda.is_available() else "cpu"


def test_swiglu():
    gate, up = (torch.randn(7, 300, device=device, requires_grad=True) for _ in range(2))
    compare(swiglu, lambda gate, up: torch.nn.functional.silu(gate) * up, [gate, up])
