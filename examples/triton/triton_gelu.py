"""Needs an NVIDIA GPU, PyTorch and Triton."""

import torch
import triton
import triton.language as tl

from kerncheck.datasets import work_group_sizes
from kerncheck.framework import AbsoluteTolerance, DatasetMode, UlpTolerance, make, test_case, validate


@triton.jit
def gelu(x, y, size, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + at, at < size).to(tl.float32)
    tl.store(y + at, values * (1 + tl.erf(values * 0.5**0.5)) / 2, at < size)


@test_case("Gelu", DatasetMode.ALL, make("Dtype", [torch.float32, torch.bfloat16]) * work_group_sizes)
def _(dtype, size, rng):
    x = torch.tensor(rng.uniform(-3, 3, size), dtype=dtype, device="cuda")
    y = torch.full_like(x, torch.nan)
    gelu[(triton.cdiv(size, 256),)](x, y, size, block=256)
    # Below 0, 1 + erf cancels, so the error follows 1 and not the result.
    validate(y, torch.nn.functional.gelu(x.double()).to(dtype), UlpTolerance(2) | AbsoluteTolerance(5e-7))
