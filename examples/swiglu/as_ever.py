import torch
from swiglu import swiglu

device = "cuda" if torch.cuda.is_available() else "cpu"


def test_swiglu():
    gate, up = torch.randn(2, 7, 300, device=device)
    torch.testing.assert_close(swiglu(gate, up), torch.nn.functional.silu(gate) * up)
