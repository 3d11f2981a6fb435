"""A suite for test_tuning.py. The cases of `Right` pass under any condition, and those of `Wrong` must not."""

import time

import numpy as np
import torch
import triton
import triton.language as tl

from kerncheck.backends.pytorch import Function
from kerncheck.fixtures import uniform
from kerncheck.framework import test_case, test_suite, validate

SIZE = 200


@triton.jit
def double_kernel(x, y, size, block: tl.constexpr, factor: tl.constexpr = 2, less: tl.constexpr = 0):
    tl.static_assert(block <= 256)
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, factor * tl.load(x + at, mask=at < size), mask=at < size - less)


@triton.jit
def add_kernel(x, y, size, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.atomic_add(y + at, 2 * tl.load(x + at, mask=at < size), mask=at < size)


@triton.jit
def whole_kernel(x, y, size, block: tl.constexpr, is_whole: tl.constexpr):
    tl.static_assert(is_whole == (block == 8))
    double_kernel(x, y, size, block)


@triton.jit
def tile_kernel(x, y, size, block: tl.constexpr, step: tl.constexpr, unused: tl.constexpr):
    at = tl.program_id(0) * step + tl.arange(0, block)  # right while `step` is no larger
    tl.store(y + at, 2 * tl.load(x + at, mask=at < size), mask=at < size)


@triton.jit
def staged_kernel(x, y, size, block: tl.constexpr):
    """Its products, which it drops, take shared memory for each stage."""
    row = tl.arange(0, 64)
    total = tl.zeros([64, 64], tl.float32)
    for start in range(0, size, 64):
        at = start + row[:, None] * 64 + row[None, :]
        tile = tl.load(x + at, mask=at < size, other=0)
        total = tl.dot(tile, tl.load(x + at + 1, mask=at + 1 < size, other=0), total)
    double_kernel(x, y, size + (tl.max(total) > 1e30), block)


def tuned(kernel, *settings, **options):
    configs = [each if isinstance(each, triton.Config) else triton.Config(each) for each in settings]
    return triton.autotune(configs, key=["size"], **options)(kernel)


def declare(name, kernel, allocate=torch.empty_like):
    def double(x):
        x = x.contiguous()
        y = allocate(x)
        kernel[lambda named: (triton.cdiv(SIZE, named["block"]),)](x, y, SIZE)
        assert kernel.best_config
        return y

    @test_case(name)
    def _(rng):
        x = uniform(rng, SIZE, np.float32, -1, 1)
        validate(Function(double)(x), 2 * x)


def ever_slower(launch, quantiles):
    """A benchmark that the first configuration wins."""
    launch()
    return [time.monotonic()] * 3


def clear(named):
    named["y"].zero_()


def only_doubling(configs, arguments, **named):
    return [config for config in configs if config.kwargs["factor"] == 2 and arguments["size"] == SIZE]


FIRST_WINS = {"do_bench": ever_slower}
BLOCKS = {"block": 32}, {"block": 64}
FACTORS = [{"block": block, "factor": factor} for block, factor in [(32, 2), (64, 3), (128, 2)]]
SIZES = 16, 32, 64

with test_suite("Wrong"):
    declare("Winner", tuned(double_kernel, *FACTORS[1:], **FIRST_WINS))
    declare("Loser", tuned(double_kernel, *FACTORS, **FIRST_WINS))
    declare("LoserLeavesHole", tuned(double_kernel, {"block": 32}, {"block": 64, "less": 1}, **FIRST_WINS))
    declare("WinnerLeavesHole", tuned(double_kernel, {"block": 32, "less": 1}, {"block": 64}, **FIRST_WINS))
    declare("AddsToUnsetMemory", tuned(add_kernel, *BLOCKS, reset_to_zero=["y"]))
    declare("LoserLacksHook", tuned(add_kernel, triton.Config(BLOCKS[0], pre_hook=clear), BLOCKS[1], **FIRST_WINS))
    TILES = [{"block": block, "step": step, "unused": unused} for block in SIZES for step in SIZES for unused in SIZES]
    declare("OneOfMany", tuned(tile_kernel, *TILES, **FIRST_WINS))
    declare("NoneBuilds", tuned(double_kernel, {"block": 512}, {"block": 1024}))

with test_suite("Right"):
    declare("Doubles", tuned(double_kernel, *BLOCKS))
    declare("HasOneConfiguration", tuned(double_kernel, BLOCKS[0]))
    declare("AddsToZeros", tuned(add_kernel, *BLOCKS, reset_to_zero=["y"]), torch.zeros_like)
    declare("ClearsInHook", tuned(add_kernel, *(triton.Config(each, pre_hook=clear) for each in BLOCKS)))
    declare("Prunes", tuned(double_kernel, *FACTORS, prune_configs_by={"early_config_prune": only_doubling}))
    declare("Asserts", tuned(double_kernel, {"block": 512}, *BLOCKS))
    declare("LacksSharedMemory", tuned(staged_kernel, *(triton.Config(BLOCKS[1], num_stages=n) for n in (1, 32))))
    with_heuristics = triton.heuristics({"is_whole": lambda named: named["size"] % named["block"] == 0})(whole_kernel)
    declare("HasHeuristics", tuned(with_heuristics, {"block": 8}, *BLOCKS))
