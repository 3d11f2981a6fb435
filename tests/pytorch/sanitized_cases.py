"""A suite for test_sanitized.py: a wrong barrier, and PyTorch's own kernels, which must raise no alarm."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch.nn import functional

from kerncheck.backends.pytorch import Function
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, expect, make, test_case, validate


@triton.jit
def syncing_kernel(x, y, lanes):
    at = tl.arange(0, 32)
    tl.inline_asm_elementwise("bar.warp.sync $1; mov.b32 $0, 0;", "=r,r", [lanes], tl.int32, is_pure=False, pack=1)
    tl.store(y + at, tl.load(x + at))


@Function
def copy(x, lanes):
    y = torch.empty_like(x)
    syncing_kernel[(1,)](x, y, lanes, num_warps=1)
    return y


def check_copy(rng, lanes):
    x = uniform(rng, 32, np.float32)
    validate(copy(x, lanes), x)


test_case("Wrong/SyncsOutsideMask")(lambda rng: check_copy(rng, lanes=0xFFFF))
test_case("Right/SyncsWarp")(lambda rng: check_copy(rng, lanes=-1))


@triton.jit
def product_kernel(a, b, c, size: tl.constexpr):
    row = tl.arange(0, 128)
    total = tl.zeros([128, 128], tl.float32)
    for start in range(0, size, 64):
        inner = start + tl.arange(0, 64)
        left = tl.load(a + row[:, None] * size + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * size + row[None, :]))
    tl.store(c + row[:, None] * 128 + row[None, :], total)


def product(x):
    y = x.new_empty(128, 128)
    product_kernel[(1,)](x + 1, x - 1, y, len(x))
    return y


OPERATORS = {
    "triton": product,
    "matmul": lambda x: x @ x,
    "conv": lambda x: functional.conv2d(x.view(1, 16, 64, 64), x[:16, :144].reshape(16, 16, 3, 3)),
    "attention": lambda x: functional.scaled_dot_product_attention(*[x.view(1, 4, 256, 64)] * 3, is_causal=True),
    "norm": lambda x: functional.layer_norm(x, [256]).softmax(0).sum(),
    "sort": lambda x: x.flatten().sort().values.cumsum(0).topk(5).values,
    "select": lambda x: x[x > 0],
}


@test_case("Right/Operator", DatasetMode.ALL, make("Name", list(OPERATORS)) * make("Dtype", [np.float16, np.float32]))
def _(name, dtype, rng):
    y = Function(lambda x: OPERATORS[name](x).float() + 1)(uniform(rng, (256, 256), dtype))
    expect(np.isfinite(y).all())
