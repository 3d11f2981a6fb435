import numpy as np
import triton
import triton.language as tl

from kerncheck.backends.pytorch import Function
from kerncheck.fixtures import uniform
from kerncheck.framework import test_case, validate


@triton.autotune([triton.Config({"block": 128}), triton.Config({"block": 32})], key=["cols"])
@triton.jit
def lookup_kernel(table, slots, y, stride, cols, block: tl.constexpr):
    row = tl.program_id(0)
    col = tl.program_id(1) * block + tl.arange(0, block)
    slot = tl.load(slots + row).to(tl.int64)
    values = tl.load(table + slot * stride + col, mask=col < cols)
    tl.store(y + row * cols + col, values, mask=col < cols)


@Function
def lookup(table, slots):
    table, rows, cols = table.contiguous(), len(slots), table.shape[1]
    y = table.new_empty(rows, cols)

    def grid(named):
        return rows, triton.cdiv(cols, named["block"])

    lookup_kernel[grid](table, slots.contiguous(), y, table.stride(0), cols)
    return y


@test_case("TritonLookup")
def _(rng):
    table, slots = uniform(rng, (20, 100), np.float32), uniform(rng, 3, np.int32, 0, 19)
    validate(lookup(table, slots), table[slots])
