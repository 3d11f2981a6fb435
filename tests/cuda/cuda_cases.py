"""A suite for test_cuda_on_gpu.py."""

import ml_dtypes
import numpy as np

from kerncheck.backends.cuda import Kernel, output, padded, tensor_map
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, UsageError, expect_raises, make, table, test_case, test_suite, validate

SIZE = 96
PAIR = np.array((2, 0.5), [("count", np.int32), ("step", np.float32)])[()]
twice, reverse = Kernel("faulty.cu", "twice"), Kernel("faulty.cu", "reverse")


def check_twice(rng, read=SIZE, written=SIZE, spoils=False):
    x, y = uniform(rng, SIZE, np.float32), output(SIZE, np.float32)
    twice(x, y, read, written, spoils=spoils, global_size=128)
    validate(y, 2 * x)


def check_reverse(rng, waits, shared_bytes=4 * SIZE):
    x, y = uniform(rng, SIZE, np.float32), output(SIZE, np.float32)
    reverse(x, y, waits, global_size=SIZE, local_size=SIZE, shared_bytes=shared_bytes)
    validate(y, x[::-1])


def check_half_warp(joining):
    y = output(1, np.float32)
    Kernel("faulty.cu", "half_warp_sum")(np.ones(32, np.float32), y, joining, 0xFFFF, global_size=32)
    validate(y, np.full(1, 16, np.float32))


def check_heap(written):
    x, y = np.ones(1, np.float32), output(1, np.float32)
    Kernel("faulty.cu", "through_heap")(x, y, written, global_size=1)
    validate(y, x)


def check_product(rng):
    a, b = (rng.integers(-4, 5, (rows, 16)).astype(np.float16) for rows in (64, 8))
    c = output((64, 8), np.float32)
    maps = tensor_map(padded(a, 8, offset=16), (64, 8)), tensor_map(b, (8, 8))
    Kernel("hopper.cu", "product")(*maps, c, global_size=128, local_size=128)
    validate(c, a.astype(np.float32) @ b.astype(np.float32).T)


def check_fill(stored):
    y = output((4, 8), np.float32)
    Kernel("hopper.cu", "fill_rows")(tensor_map(y, (1, 8)), global_size=stored, local_size=1)
    validate(y, np.ones((4, 8), np.float32))


with test_suite("Hopper"):
    test_case("Multiplies")(lambda rng: check_product(rng))
    test_case("Fills")(lambda: check_fill(4))
    test_case("LeavesRow")(lambda: check_fill(3))

    @test_case("RefusesBadMaps")
    def _():
        with expect_raises(UsageError, match="refuses the tensor map `y`.*multiples of 16 bytes"):
            Kernel("hopper.cu", "fill_rows")(tensor_map(output((4, 7), np.float32), (1, 4)), global_size=1)
        with expect_raises(UsageError, match="a box of 2 positive"):
            tensor_map(np.ones((4, 8)), (8,))


with test_suite("Wrong"):
    test_case("WritesPastTheEnd")(lambda rng: check_twice(rng, written=SIZE + 1))
    test_case("LeavesTail")(lambda rng: check_twice(rng, written=SIZE - 1))
    test_case("ReadsPastTheEnd")(lambda rng: check_twice(rng, read=SIZE + 1))
    test_case("ChangesInput")(lambda rng: check_twice(rng, spoils=True))
    test_case("LacksBarrier")(lambda rng: check_reverse(rng, waits=False))
    test_case("SyncsOutsideMask")(lambda: check_half_warp(joining=17))
    test_case("ReadsUnsetHeap")(lambda: check_heap(written=1))
    test_case("UsesIllegalAddress")(lambda: Kernel("faulty.cu", "far_away")(output(1, np.float32), global_size=1))

    @test_case("ReadsUnsetSharedMemory")
    def _(rng):
        x, y = uniform(rng, SIZE, np.float32), output(SIZE, np.float32)
        Kernel("faulty.cu", "at_least")(x, y, global_size=SIZE)
        validate(y, x)


with test_suite("Right"):
    test_case("Twice")(lambda rng: check_twice(rng))
    test_case("SyncsHalfAWarp")(lambda: check_half_warp(joining=16))
    test_case("UsesHeap")(lambda: check_heap(written=2))

    @test_case("Reverses", DatasetMode.ALL, make("Bytes", [4 * SIZE, 60_000]))
    def _(bytes, rng):
        check_reverse(rng, True, bytes)

    TYPES = [("float", np.float32), ("__half", np.float16), ("__nv_bfloat16", ml_dtypes.bfloat16)]

    @test_case("Fills", DatasetMode.ALL, table(["Element", "Dtype"], TYPES))
    def _(element, dtype):
        y = padded(output(4, dtype), 2)
        Kernel("faulty.cu", f"fill<{element}, 4>")(y, 1.5, (1, 2), PAIR, None, global_size=1)
        validate(y, np.full(4, 5.5, dtype))

    @test_case("RefusesBadCalls")
    def _():
        fill, y = Kernel("faulty.cu", "fill<float, 4>"), output(4, np.float32)
        with expect_raises(UsageError, match="`Pair pair` has 8 bytes, and its argument 4"):
            fill(y, 1.5, (1, 2), np.int32(1), None, global_size=1)
        with expect_raises(UsageError, match=r"block \(2048, 1, 1\) is too large"):
            fill(y, 1.5, (1, 2), PAIR, None, global_size=2048, local_size=2048)
        with expect_raises(UsageError, match=r"grid of \(1, 70000, 1\) blocks"):
            fill(y, 1.5, (1, 2), PAIR, None, global_size=(1, 70_000), local_size=(1, 1))
