"""A suite for test_offsets.py. `Narrow` is read after the interpreter has run Triton's own helpers for `Wide`."""

import numpy as np
import triton
import triton.language as tl

from kerncheck.backends.pytorch import Function
from kerncheck.fixtures import uniform
from kerncheck.framework import test_case, validate


@triton.jit
def largest_kernel(table, slots, y, stride, cols, is_wide: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, 16)
    slot = tl.load(slots + row)
    if is_wide:
        slot = slot.to(tl.int64)
    values = tl.load(table + slot * stride + col, mask=col < cols)
    tl.store(y + row, tl.where(col < cols, values, -float("inf")).max())


@Function
def largest(table, slots, is_wide):
    table, y = table.contiguous(), table.new_empty(len(slots))
    largest_kernel[(len(slots),)](table, slots.contiguous(), y, table.stride(0), table.shape[1], is_wide)
    return y


def check(rng, is_wide):
    table, slots = uniform(rng, (20, 9), np.float32, -1, 1), uniform(rng, 3, np.int32, 0, 19)
    validate(largest(table, slots, is_wide), table[slots].max(1))


test_case("Wide")(lambda rng: check(rng, True))
test_case("Narrow")(lambda rng: check(rng, False))
