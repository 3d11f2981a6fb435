"""A suite for test_cuda_on_gpu.py."""

import ml_dtypes
import numpy as np

from kerncheck.backends.cuda import Kernel, output, padded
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


with test_suite("Wrong"):
    test_case("WritesPastTheEnd")(lambda rng: check_twice(rng, written=SIZE + 1))
    test_case("LeavesTail")(lambda rng: check_twice(rng, written=SIZE - 1))
    test_case("ReadsPastTheEnd")(lambda rng: check_twice(rng, read=SIZE + 1))
    test_case("ChangesInput")(lambda rng: check_twice(rng, spoils=True))
    test_case("LacksBarrier")(lambda rng: check_reverse(rng, waits=False))
    test_case("UsesIllegalAddress")(lambda: Kernel("faulty.cu", "far_away")(output(1, np.float32), global_size=1))

    @test_case("ReadsUnsetSharedMemory")
    def _(rng):
        x, y = uniform(rng, SIZE, np.float32), output(SIZE, np.float32)
        Kernel("faulty.cu", "at_least")(x, y, global_size=SIZE)
        validate(y, x)


with test_suite("Right"):
    test_case("Twice")(lambda rng: check_twice(rng))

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
