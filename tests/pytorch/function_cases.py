"""A suite for test_function.py. The cases of `Right` pass under any condition, and those of `Wrong` must not."""

import ml_dtypes
import numpy as np
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.tools.tensor_descriptor import TensorDescriptor

from kerncheck.backends.pytorch import Function, backend, inout, output, padded
from kerncheck.fixtures import uniform
from kerncheck.framework import (
    DatasetMode,
    UsageError,
    expect,
    expect_equal,
    expect_raises,
    make,
    test_case,
    test_suite,
    validate,
)

SIZE = 100


@triton.jit
def double_kernel(x, y, read, written, step, spoils: tl.constexpr = False):
    at = tl.arange(0, 128)
    values = tl.load(x + at * step, mask=at < read)
    tl.store(y + at, 2 * values, mask=at < written)
    if spoils:
        tl.store(x + 3, 7)


@triton.autotune([triton.Config({"block": 32}), triton.Config({"block": 64})], key=["size"], cache_results=True)
@triton.heuristics({"is_whole": lambda named: named["size"] % named["block"] == 0})
@triton.jit
def tuned_kernel(x, y, size, block: tl.constexpr, is_whole: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + at, mask=at < size)
    tl.store(y + at, values + values.abs() * 0 + at.to(tl.float32).sum() * 0, mask=at < size)


@triton.jit
def repeat_kernel(y, count, narrow, wide: tl.float64):
    for at in range(count):
        tl.store(y + at, narrow.to(tl.float64) + wide)


@triton.jit
def large_kernel(y, narrow, wide: tl.float64, constant: tl.constexpr):
    tl.store(y, tl.minimum(narrow.to(tl.float64), wide) if constant > 0 else wide)


@triton.jit
def broken_kernel(y):
    tl.store(y + tl.arange(0, 3), 1.0)


@torch.library.custom_op("cases::double_but_last", mutates_args=())
def double_but_last(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    y[:-1] = 2 * x[:-1]
    return y


def doubled(x, more_read=0, more_written=0, spoils=False, allocate=torch.empty):
    y = allocate(SIZE, dtype=x.dtype, device=x.device)
    double_kernel[(1,)](x, y, SIZE + more_read, SIZE + more_written, x.stride(0), spoils)
    return y


def check_doubling(function, rng, dtype=np.float32, **named):
    x = uniform(rng, SIZE, dtype, -50, 50)
    validate(Function(function)(x, **named), 2 * x)


def doubled_into(x, y, x_step=None, y_step=None):
    """For matrices. A step that is given takes the place of that tensor's own step between rows."""
    steps = x_step or x.stride(0), y_step or y.stride(0)
    rows_kernel[(len(x),)](x, y, *steps, x.shape[1])


@triton.jit
def rows_kernel(x, y, x_step, y_step, cols):
    row, at = tl.program_id(0), tl.arange(0, 8)
    tl.store(y + row * y_step + at, 2 * tl.load(x + row * x_step + at, mask=at < cols), mask=at < cols)


def check_rows(rng, promises, **steps):
    x, y = uniform(rng, (3, 5), np.float32), output((3, 5), np.float32)
    Function(doubled_into, **promises)(x, y, **steps)
    validate(y, 2 * x)


class Scale(torch.nn.Module):
    """It multiplies by its weight, and then does what `afterwards` says."""

    def __init__(self, afterwards=lambda self: None):
        super().__init__()
        self.weight, self.afterwards = torch.nn.Parameter(torch.full((SIZE,), 2.0)), afterwards

    def forward(self, x):
        y = x * self.weight
        self.afterwards(self)
        return y


with test_suite("Wrong"):

    @test_case("IgnoresRowStep")
    def _(rng):
        check_rows(rng, {"dense_rows": True}, x_step=5)

    @test_case("IgnoresStepOfOutput")
    def _(rng):
        check_rows(rng, {"dense_rows": True}, y_step=5)

    @test_case("IgnoresLastStrides")
    def _(rng):
        check_rows(rng, {})

    @test_case("IgnoresStrideOfZero")
    def _():
        def doubled_gradient(dy):
            y = torch.empty(SIZE, device=dy.device)
            double_kernel[(1,)](dy, y, SIZE, SIZE, max(dy.stride(0), 1))
            return y

        validate(Function(doubled_gradient)(np.ones(SIZE, np.float32)), np.full(SIZE, 2, np.float32))

    @test_case("PromisesUnknownName")
    def _(rng):
        check_rows(rng, {"contiguous": ["z"]})

    @test_case("ZeroesItsWeight")
    def _(rng):
        check_doubling(Scale(lambda self: self.weight.data.zero_()), rng)

    @test_case("ReplacesItsWeight")
    def _(rng):
        check_doubling(Scale(lambda self: setattr(self.weight, "data", torch.zeros_like(self.weight))), rng)

    @test_case("ReadsPastItsWeight")
    def _(rng):
        check_doubling(Scale(lambda self: doubled(self.weight, more_read=30)), rng)

    @test_case("WritesPastTheEnd")
    def _(rng):
        check_doubling(doubled, rng, more_written=1)

    @test_case("WritesPastZeros")
    def _(rng):
        check_doubling(doubled, rng, more_written=1, allocate=torch.zeros)

    @test_case("WritesPastResized")
    def _(rng):
        check_doubling(
            doubled, rng, more_written=1, allocate=lambda size, **named: torch.empty(0, **named).resize_(size)
        )

    @test_case("WritesPastConvertedInInference")
    def _(rng):
        def converted(size, dtype, device):
            return torch.arange(size, device=device).to(dtype)

        check_doubling(torch.inference_mode()(doubled), rng, more_written=1, allocate=converted)

    @test_case("LeavesTail")
    def _(rng):
        check_doubling(doubled, rng, more_written=-1)

    @test_case("LeavesSecondResult")
    def _():
        y, _ = Function(lambda x: (2 * x, torch.empty_like(x)))(np.ones(4, np.float32))
        validate(y, np.full(4, 2, np.float32))

    @test_case("LeavesTailOfIntegers")
    def _(rng):
        check_doubling(doubled, rng, np.int32, more_written=-4)

    @test_case("LeavesTailInCustomOperator")
    def _(rng):
        check_doubling(double_but_last, rng)

    @test_case("ReadsPastTheEnd")
    def _(rng):
        check_doubling(doubled, rng, more_read=1)

    @test_case("ChangesInput")
    def _(rng):
        check_doubling(doubled, rng, spoils=True)

    @test_case("ChangesInputInList")
    def _():
        Function(lambda pair: pair[1][0, 1].zero_())([torch.ones(2), torch.ones(3, 2).T])
        expect(True)

    @test_case("IgnoresStride")
    def _(rng):
        def ignoring(x):
            y = torch.empty(SIZE, device=x.device)
            double_kernel[(1,)](x, y, SIZE, SIZE, 1)
            return y

        check_doubling(ignoring, rng)

    @test_case("WritesIntoGap")
    def _():
        y = output((2, 6), np.float32)
        Function(lambda y: y.as_strided((2, 3), (6, 1)).fill_(1))(y[:, ::2])
        expect(True)

    @test_case("ReadsUnsetMemory")
    def _(rng):
        check_doubling(lambda x: torch.fmax(2 * x, torch.empty_like(x)), rng)

    @test_case("ReadsUnsetNarrowFloats")
    def _():
        x, y = np.ones(4, ml_dtypes.float8_e4m3fn), output(4, ml_dtypes.float8_e4m3fn)
        Function(lambda x, y: y.copy_(torch.fmax(x.float(), y.float())))(x, y)
        validate(y, x)

    @test_case("LeavesBooleans")
    def _():
        validate(Function(torch.empty_like)(np.ones(4, bool)), np.ones(4, bool))

    @test_case("KeepsState", under=["again"], not_under={"fenced": "one is enough"})
    def _():
        calls = []
        y = Function(lambda x: (calls.append(1), x * len(calls))[1])(np.ones(3, np.float32))
        expect(y[0] > 0)

    @test_case("OverflowsFloat")
    def _():
        Function(lambda y: large_kernel[(1,)](y, 1e39, 1.0, 1.0))(output(1, np.float64))

    @test_case("DoesNotBuild")
    def _():
        Function(lambda y: broken_kernel[(1,)](y))(output(3, np.float32))

    @test_case("WritesAstrayAndRaises")
    def _(rng):
        with expect_raises(ZeroDivisionError):
            check_doubling(lambda x: doubled(x, more_written=1).numel() / 0, rng)


with test_suite("Right"):

    @test_case("Doubles")
    def _(rng):
        check_doubling(doubled, rng)

    @test_case("KeepsPromises", DatasetMode.ALL, make("Promises", ["rows", "named", "all"]))
    def _(promises, rng):
        if promises == "rows":
            check_rows(rng, {"dense_rows": ["x", "y"]})
        else:
            check_rows(rng, {"contiguous": promises == "all" or ["x", "y"]}, x_step=5, y_step=5)

    @test_case("TakesLabelsAsContiguous")
    def _(rng):
        def ignoring(x):
            y = torch.empty_like(x)
            double_kernel[(1,)](x, y, SIZE, SIZE, 1)
            return y

        check_doubling(ignoring, rng, np.int32)

    @test_case("TakesExpandedGradient")
    def _():
        validate(Function(doubled)(np.ones(SIZE, np.float32)), np.full(SIZE, 2, np.float32))

    @test_case("TakesOneOutputTwice")
    def _(rng):
        x = uniform(rng, (3, 4), np.float32)
        y = inout(x)
        Function(lambda x, y: torch.mul(x, 2, out=y))(y, y)
        validate(y, 2 * x)

    @test_case("RepacksItsWeight")
    def _(rng):
        check_doubling(Scale(lambda self: setattr(self.weight, "data", self.weight.data.clone())), rng)

    @test_case("LeavesModuleAsItWas", under=["again"])
    def _(rng):
        module, x = torch.nn.BatchNorm1d(3), uniform(rng, (8, 3), np.float32, -1, 1)
        weight = module.weight
        expected = torch.nn.functional.batch_norm(torch.from_numpy(x), None, None, training=True)
        np.testing.assert_allclose(Function(module)(x), expected, atol=1e-5)
        expect(module.weight is weight and weight.device.type == "cpu")
        expect(not module.running_mean.any() and module.num_batches_tracked == 0)

    @test_case("RefusesStrides")
    def _(rng):
        def picky(x):
            if not x.is_contiguous():
                raise ValueError("x must be contiguous")
            return doubled(x)

        check_doubling(picky, rng)

    @test_case("IsTuned")
    def _(rng):
        def copied(x):
            x = x.contiguous()
            y = torch.empty_like(x)
            tuned_kernel[lambda named: (triton.cdiv(SIZE, named["block"]),)](x, y, SIZE)
            return y

        x = uniform(rng, SIZE, np.float32, -1, 1)
        validate(Function(copied)(x), x)

    @test_case("LoopsAndTakesFloats")
    def _():
        y = output(3, np.float64)
        Function(lambda y: repeat_kernel[(1,)](y, 3, 0.1, wide=0.2), contiguous=True)(y)
        validate(y, np.full(3, float(np.float32(0.1)) + 0.2))

    @test_case("TakesLargeFloatsThatFit")
    def _():
        y = output(1, np.float64)
        Function(lambda y: large_kernel[(1,)](y, float("inf"), 1e39, 1e39))(y)
        validate(y, np.array([1e39]))

    @test_case("TakesListAsGridAndLeavesBFloat16Unread")
    def _():
        y = output(SIZE, np.float32)
        Function(lambda x, y: ones_kernel[lambda _: [SIZE]](x, y), contiguous=True)(np.ones(4, ml_dtypes.bfloat16), y)
        validate(y, np.ones(SIZE, np.float32))

    @test_case("GivesSeveralResults")
    def _(rng):
        x = uniform(rng, (3, 5), np.float32, -1, 1)
        found = Function(lambda x: {"top": x.max(1), "copy": x.clone()[1:].T, "count": 3})(x)
        validate(found["top"].values, x.max(1))
        validate(found["copy"], x[1:].T)
        expect_equal(found["count"], 3)

    FLOATS = sorted(
        {each for each in vars(torch).values() if isinstance(each, torch.dtype) and each.is_floating_point}
        | {torch.complex32, torch.complex64, torch.complex128},
        key=str,
    )

    @test_case("TakesEachFloatType", DatasetMode.ALL, make("Dtype", FLOATS), not_under={"strided": "it views bytes"})
    def _(dtype):
        def copied(x):
            y = torch.empty_like(x)
            y.view(torch.uint8).copy_(x.view(torch.uint8))
            return y, x.dtype

        data = torch.arange(1, 33, dtype=torch.uint8)
        y, seen = Function(copied)(data.view(dtype))
        expect_equal(seen, dtype)
        validate(y.view(np.uint8), data.numpy())

    @test_case("TakesNarrowArrays", DatasetMode.ALL, make("Dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]))
    def _(dtype):
        x = np.array([1, -2, 0.5], dtype)
        validate(Function(lambda x: (2 * x.float()).to(x.dtype))(x), (2 * x.astype(np.float32)).astype(dtype))

    VIEWS = {
        "transposed": lambda x: x.permute(2, 0, 1),
        "sliced": lambda x: x[1:, ::2, ::3],
        "expanded": lambda x: x[:, :1].expand(4, 6, 7),
        "overlapping": lambda x: x.flatten().unfold(0, 5, 2),
        "empty": lambda x: x[:0],
        "scalar": lambda x: x[1, 2, 3],
    }

    @test_case("KeepsStrides", DatasetMode.ALL, make("View", list(VIEWS)), not_under={"strided": "it looks at them"})
    def _(view):
        x = VIEWS[view](torch.arange(140.0, device=backend.torch_device).reshape(4, 5, 7))
        y, strides, device = Function(lambda x: (x + 1, x.stride(), x.device))(x)
        expect_equal((strides, device), (x.stride(), backend.torch_device))
        validate(y, x + 1) if x.numel() else expect_equal(y.shape, tuple(x.shape))

    @test_case("WritesOutputs")
    def _(rng):
        x = uniform(rng, (3, 4), np.float32, -1, 1)
        y, z, total = padded(output((3, 4), np.float32), 3, offset=2), output((4, 6), np.float32), inout(x)
        Function(lambda x, y, z, total: (y.copy_(x), z.copy_(x), total.add_(x)))(x, y, z[:, ::2].T, total=total)
        validate(y, x)
        validate(z[:, ::2].T, x)
        validate(total, x + x)

    @test_case("ResizesAndKeeps")
    def _(rng, kept=[]):  # noqa: B006
        def grown(x):
            kept.append(torch.ones(SIZE, device=x.device))
            return torch.mul(x, 2, out=torch.empty(3, device=x.device).resize_(SIZE)) * kept[0]

        check_doubling(grown, rng)
        check_doubling(grown, rng)

    @test_case("GrowsAWorkspace")
    def _():
        def grown(size):
            if not kept:
                kept.append(torch.full((2,), 7.0, device=backend.torch_device))
            return kept[0].resize_(size)[:2] + 0

        kept = []
        for size in 2, 50, 3, 5000:
            validate(Function(grown)(size), np.full(2, 7, np.float32))

    @test_case("TakesTypesOfPyTorch")
    def _(rng):
        x, y = uniform(rng, 5, torch.bfloat16), output(5, torch.float32)
        Function(lambda x, y: y.copy_(x))(x, y)
        expect_equal(x.dtype, ml_dtypes.bfloat16)
        validate(y, x.astype(np.float32))

    @test_case("Differentiates")
    def _():
        x = torch.tensor([1.0, -3.0], requires_grad=True)
        validate(Function(lambda x: torch.autograd.grad(x.clone().square().sum(), x)[0])(x), 2 * x)

    @test_case("TakesScalars")
    def _():
        kinds = Function(lambda *numbers: [getattr(each, "dtype", type(each)) for each in numbers])
        expect_equal(kinds(1.5, np.float64(1), np.int64(1), np.int8(1)), [float, float, int, torch.int8])

    @test_case("RefusesBadInput")
    def _():
        with expect_raises(UsageError, match="launches a Triton kernel"):
            Function(double_kernel)
        with expect_raises(UsageError, match=r"`x` of doubled has the type datetime64\[s\], which PyTorch lacks"):
            Function(doubled)(np.zeros(3, "M8[s]"))
        with expect_raises(UsageError, match="dense_rows is True, or a list of the names"):
            Function(doubled, dense_rows="x")
        with expect_raises(UsageError, match="is sparse"):
            Function(doubled)(torch.eye(2).to_sparse())


with test_suite("Gpu"):

    @test_case("LeavesWorkOnAStream")
    def _(rng):
        def late(x):
            y, stream = torch.empty_like(x), torch.cuda.Stream()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(20_000_000)
                torch.mul(x, 2, out=y)
            return y

        x = uniform(rng, SIZE, np.float32, -1, 1)
        validate(Function(late, needs_cuda=True)(x), 2 * x)

    @test_case("TakesBFloat16")
    def _(rng):
        check_doubling(doubled, rng, ml_dtypes.bfloat16)

    @test_case("UsesLibdevice")
    def _():
        y = output(1, np.float32)
        Function(lambda y: cube_root_kernel[(1,)](y, 1.0))(y)
        validate(y, np.ones(1, np.float32))

    def check_launch(launch, dtype=np.float32):
        """Of a kernel that doubles 128 elements, which are exact in any float type."""
        x, y = np.tile(np.array([1, -2, 0.5, 3], dtype), 32), output(128, dtype)
        Function(lambda x, y: launch(x, y), contiguous=True)(x, y)
        validate(y, x + x)

    @test_case("MakesBFloat16")
    def _():
        check_launch(lambda x, y: through_kernel[(1,)](x, y, tl.bfloat16))

    @test_case("MakesFloat8")
    def _():
        check_launch(lambda x, y: through_kernel[(1,)](x, y, tl.float8e5))

    @test_case("TakesBFloat16InTuple")
    def _():
        check_launch(lambda x, y: pair_kernel[(1,)]((x, y)), ml_dtypes.bfloat16)

    @test_case("TakesBFloat16InDescriptor")
    def _():
        def launch(*tensors):
            descriptor_kernel[(1,)](*(TensorDescriptor.from_tensor(each.view(8, 16), [8, 16]) for each in tensors))

        check_launch(launch, ml_dtypes.bfloat16)

    @test_case("UsesGluon")
    def _():
        check_launch(lambda x, y: gluon_kernel[(1,)](x, y))

    @test_case("RecoversFromLackOfMemory")
    def _(rng):
        def modest(x):
            try:
                torch.empty(2**45, device=x.device)
            except torch.OutOfMemoryError:
                return doubled(x)

        x = uniform(rng, SIZE, np.float32, -1, 1)
        validate(Function(modest, needs_cuda=True)(x), 2 * x)


@triton.jit
def ones_kernel(x, y):
    tl.store(y + tl.program_id(0), 1.0)


@triton.jit
def through_kernel(x, y, dtype: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(y + at, 2 * tl.load(x + at).to(dtype).to(tl.float32))


@triton.jit
def pair_kernel(pair):
    at = tl.arange(0, 128)
    tl.store(pair[1] + at, tl.load(pair[0] + at) + tl.load(pair[0] + at))


@triton.jit
def descriptor_kernel(x, y):
    y.store([0, 0], x.load([0, 0]) + x.load([0, 0]))


@gluon.jit
def gluon_kernel(x, y):
    at = gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(y + at, 2 * gl.load(x + at))


@triton.jit
def cube_root_kernel(y, x):
    tl.store(y, tl.extra.libdevice.cbrt(x) * 1)
