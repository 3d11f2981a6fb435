"""A suite for test_compare.py. The cases of `Right` pass under any condition, and those of `Wrong` must not."""

import copy
import functools

import numpy as np
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn

from kerncheck.backends.pytorch import backend, compare
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, test_suite

types = make("Type", ["float32", "bfloat16", "float16"])


def drawn(*shape, dtype="float32", grad=True):
    backend.require_device()
    return torch.randn(shape, dtype=getattr(torch, dtype), device=backend.torch_device).requires_grad_(grad)


def in_float64(function):
    """A candidate that is right, and has other bits than the reference."""

    def candidate(*tensors):
        result = function(*(each.double() if each.is_floating_point() else each for each in tensors))
        return result.to(tensors[0].dtype)

    return candidate


def rms_norm(x, w):
    return (x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * w


def attention(q, k, v):
    return (q @ k.mT / 8).softmax(-1) @ v


def network():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten())


def cut(x):
    """To the 10 bits of TF32."""
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)


@triton.jit
def triple_kernel(x, y, read, written):
    at = tl.arange(0, 128)
    tl.store(y + at, 3 * tl.load(x + at, mask=at < read), mask=at < written)


def tripled(x, more_read=0, more_written=0, is_dense=True, y=None):
    x = x.contiguous() if is_dense else x
    y = x.new_empty(x.shape) if y is None else y
    triple_kernel[(1,)](x, y, x.numel() + more_read, x.numel() + more_written)
    return y


class Tripling(torch.autograd.Function):
    @staticmethod
    def forward(context, x, backward):
        context.backward = backward
        return tripled(x)

    @staticmethod
    def backward(context, gradient):
        return context.backward(gradient), None


def check_tripling(forward=None, **backward):
    candidate = forward or (lambda x: Tripling.apply(x, functools.partial(tripled, **backward)))
    compare(candidate, lambda x: 3 * x, [drawn(4, 25, grad=not forward)])


def check_backward(backward):
    compare(lambda x: Tripling.apply(x, backward), lambda x: 3 * x, [drawn(4, 25)])


class Flash(torch.autograd.Function):
    """It rounds where fast kernels do, and its backward pass starts from its rounded result."""

    @staticmethod
    def forward(context, q, k, v):
        weights = (q.float() @ k.float().mT / 8).softmax(-1)
        result = weights.to(v.dtype) @ v
        context.save_for_backward(q, k, v, weights, result)
        return result

    @staticmethod
    def backward(context, gradient):
        q, k, v, weights, result = context.saved_tensors
        sums = (gradient.float() * result.float()).sum(-1, keepdim=True)
        of_scores = (weights * (gradient.float() @ v.float().mT - sums) / 8).to(q.dtype)
        return of_scores @ k, of_scores.mT @ q, weights.mT.to(v.dtype) @ gradient


class Scaling(nn.Module):
    def __init__(self, name="weight", act=lambda module: None):
        super().__init__()
        self.register_parameter(name, nn.Parameter(torch.linspace(1, 2, 25)))
        self.register_buffer("calls", torch.zeros(()))
        self.act = act

    def forward(self, x):
        self.calls = self.calls + 1
        y = x * next(self.parameters()).clone()
        self.act(self)
        return y


with test_suite("Right"):

    @test_case("Triton")
    def _():
        check_tripling()

    @test_case("Norm", DatasetMode.ALL, types)
    def _(type):
        compare(
            lambda x, w: F.rms_norm(x, [256], w, 1e-6), rms_norm, [drawn(32, 256, dtype=type), drawn(256, dtype=type)]
        )

    @test_case("Attention", DatasetMode.ALL, types)
    def _(type):
        compare(attention, F.scaled_dot_product_attention, [drawn(1, 2, 96, 64, dtype=type) for _ in range(3)])

    @test_case("FlashAttention")
    def _():
        q, k, v = (drawn(64, 3, 64, dtype="bfloat16") for _ in range(3))
        compare(Flash.apply, attention, [q, k, v + 4])

    @test_case("LongSumInTurn")
    def _():
        def in_turn(x):
            return torch.as_tensor(np.cumsum(x.cpu().numpy(), -1)[:, -1], device=x.device)

        compare(in_turn, lambda x: x.sum(-1), [drawn(8, 50_000, grad=False).abs()])

    @test_case("Loss", DatasetMode.ALL, types)
    def _(type):
        logits = drawn(16, 1000, dtype=type)
        labels = torch.randint(1000, [16], device=logits.device)
        compare(in_float64(F.cross_entropy), F.cross_entropy, [logits, labels])

    @test_case("Network")
    def _():
        reference = network()
        before = copy.deepcopy(reference.state_dict())
        compare(network().to(memory_format=torch.channels_last), reference, [drawn(4, 3, 12, 12)])
        assert all(torch.equal(tensor, before[name]) for name, tensor in reference.state_dict().items())

    @test_case("Recurrent", DatasetMode.ALL, make("Layer", ["GRU", "LSTM"]))
    def _(layer):
        reference = getattr(nn, layer)(8, 16)
        compare(lambda x: reference(x.double().mul(3).float() / 3), reference, [drawn(5, 2, 8)])

    @test_case("ParameterOfAnotherName")
    def _():
        compare(Scaling("gamma"), Scaling(), [drawn(4, 25)])

    @test_case("ParameterThroughAClosure")
    def _():
        layer = nn.Linear(25, 8)
        compare(lambda x: (x[:, None] * layer.weight).sum(-1) + layer.bias, layer, [drawn(4, 25)])

    @test_case("TopKWithTies")
    def _():
        def from_the_back(x):
            values, indices = x.flip(-1).sort(descending=True, stable=True)
            return values[:, :20], 99 - indices[:, :20]

        compare(from_the_back, lambda x: x.topk(20), [drawn(8, 100, grad=False).round()])

    @test_case("TopKInAnyOrder")
    def _():
        x = drawn(8, 100, grad=False)
        compare(lambda x: [each.flip(-1) for each in x.topk(9)], lambda x: x.topk(9, sorted=False), [x])

    @test_case("ArgmaxOfRoundedValues")
    def _():
        x, w = (drawn(*shape, dtype="bfloat16", grad=False) for shape in [(512, 32), (32, 300)])
        compare(lambda x, w: (x.float() @ w.float()).argmax(-1).int(), lambda x, w: (x @ w).argmax(-1).int(), [x, w])

    @test_case("Quantizing")
    def _():
        x = (drawn(4000, grad=False) * 40).round() * 0.35
        compare(lambda x: (x.double() / 0.7).round().char(), lambda x: (x / 0.7).round().char(), [x])

    @test_case("InPlace")
    def _():
        compare(lambda x, y: x.copy_(x.double() + 0.1 * y), lambda x, y: x.add_(0.1 * y), [drawn(99), drawn(99)])

    @test_case("Dictionary")
    def _():
        def reference(pair, *, scale):
            return {"sum": scale * (pair[0] + pair[1]), "count": 2, "nothing": None}

        def candidate(pair, *, scale):
            return {"nothing": None, "sum": scale * pair[0] + scale * pair[1], "count": 2}

        compare(candidate, reference, [(drawn(99), drawn(99))], kwargs={"scale": 0.3})

    @test_case("SameDraws")
    def _():
        compare(lambda x: F.dropout(x, 0.3) * 0.1 * 3, lambda x: F.dropout(0.3 * x, 0.3), [drawn(999)], contiguous=True)

    @test_case("NumberTakenOut")
    def _():
        x = drawn(999, dtype="bfloat16", grad=False)
        compare(lambda x: (x.float() / x.float().std()).bfloat16(), lambda x: x / x.std().item(), [x])

    @test_case("Complex")
    def _():
        compare(lambda x: torch.fft.rfft(x.double()).to(torch.complex64), torch.fft.rfft, [drawn(4, 60)])

    @test_case("DeclaredTf32")
    def _():
        inputs = [drawn(32, 64, grad=False), drawn(64, 32, grad=False)]
        compare(lambda a, b: cut(a) @ cut(b), torch.mm, inputs, precision="tf32")

    @test_case("PromisedContiguous")
    def _():
        compare(
            functools.partial(tripled, is_dense=False), lambda x: 3 * x, [drawn(4, 25, grad=False)], contiguous=["x"]
        )

    @test_case("Arrays")
    def _(rng):
        compare(in_float64(lambda x: x.softmax(-1)), lambda x: x.softmax(-1), [uniform(rng, (4, 50), np.float32)])

    @test_case("InterleavedViews")
    def _():
        q, k = drawn(9, 2, grad=False).unbind(-1)
        compare(lambda q, k: q.copy_(q.double() * k), lambda q, k: q.mul_(k), [q, k])

    @test_case("InferenceMode")
    def _():
        with torch.inference_mode():
            layer = nn.Linear(25, 8)
            compare(lambda x: (x[:, None] * layer.weight).sum(-1) + layer.bias, layer, [drawn(4, 25, grad=False)])

    @test_case("Generator")
    def _():
        def noisy(x, generator):
            return x + torch.rand(x.shape, generator=generator).to(x.device)

        compare(functools.partial(noisy), noisy, [drawn(9), torch.Generator()])

    @test_case("NoGradientForWhatCancels")
    def _():
        def centred(x):
            return x - x.mean(0)

        compare(lambda x, bias: centred(x), lambda x, bias: centred(x + bias), [drawn(50, 20), drawn(20)])

    @test_case("NamesOfAnAutogradFunction")
    def _():
        compare(Tripling.apply, lambda *given, **named: 3 * given[0], [drawn(9).detach(), None], contiguous=["x"])

    @test_case("Loose")
    def _():
        x = drawn(4, 1024, grad=False)
        compare(lambda x: 1.1 * x.softmax(-1), lambda x: x.softmax(-1), [x], precision="bfloat16")

    @test_case("Empty")
    def _():
        compare(in_float64(torch.exp), torch.exp, [drawn(0, 4)])


with test_suite("Wrong"):

    @test_case("TooLarge")
    def _():
        compare(lambda x: x.softmax(-1) * 1.001, lambda x: x.softmax(-1), [drawn(4, 32_000, grad=False)])

    @test_case("Truncates")
    def _():
        def truncating(x):
            return (x.float().exp().view(torch.int32) & -(1 << 16)).view(torch.float32).bfloat16()

        compare(truncating, torch.exp, [drawn(4000, dtype="bfloat16", grad=False)])

    @test_case("LosesKeys")
    def _():
        inputs = [drawn(1, 2, 256, 64, dtype="bfloat16", grad=False) for _ in range(3)]
        compare(lambda q, k, v: attention(q, k[:, :, 1:], v[:, :, 1:]), F.scaled_dot_product_attention, inputs)

    @test_case("Gradient")
    def _():
        def forgetting(x, w):
            return x * torch.rsqrt(x.detach().pow(2).mean(-1, keepdim=True) + 1e-6) * w

        compare(forgetting, rms_norm, [drawn(8, 256), drawn(256)])

    @test_case("GradientOfParameter")
    def _():
        layer = nn.Linear(25, 8)
        compare(lambda x: F.linear(x, layer.weight, 2 * layer.bias - layer.bias.detach()), layer, [drawn(4, 25)])

    @test_case("NoGradient")
    def _():
        compare(lambda x, w: x * w.detach(), lambda x, w: x * w, [drawn(9), drawn(9)])

    @test_case("NoBackward")
    def _():
        compare(tripled, lambda x: 3 * x, [drawn(9)])

    @test_case("SecondResult")
    def _():
        compare(lambda x: (x.mean(), x.var(correction=0)), lambda x: (x.mean(), x.var()), [drawn(99, grad=False)])

    @test_case("Tf32")
    def _():
        compare(lambda a, b: cut(a) @ cut(b), torch.mm, [drawn(32, 64, grad=False), drawn(64, 32, grad=False)])

    @test_case("RoundsItsSteps")
    def _():
        x = drawn(999, dtype="bfloat16", grad=False)
        compare(lambda x: x.exp() - 1, lambda x: (x.float().exp() - 1).bfloat16(), [x])

    @test_case("TopKMissesTheEnd")
    def _():
        compare(lambda x: x[:, :90].topk(20).indices, lambda x: x.topk(20).indices, [drawn(8, 100, grad=False)])

    @test_case("TopKRepeatsAnIndex")
    def _():
        compare(
            lambda x: x.topk(1).indices.expand(8, 2), lambda x: x.topk(2).indices, [drawn(8, 99, grad=False).sign()]
        )

    @test_case("ArgmaxTakesTheLast")
    def _():
        compare(lambda x: 98 - x.flip(-1).argmax(-1), lambda x: x.argmax(-1), [drawn(8, 99, grad=False).sign()])

    @test_case("LargeIntegers")
    def _():
        compare(lambda x: x + 1, lambda x: x + 2, [torch.full([4], 2**60)])

    @test_case("QuantizesDownwards")
    def _():
        compare(lambda x: (x * 20).floor().char(), lambda x: (x * 20).round().char(), [drawn(999, grad=False)])

    @test_case("LosesInfinity")
    def _():
        x = drawn(99, grad=False).index_fill(0, torch.tensor(3, device=backend.torch_device), torch.inf)
        compare(lambda x: (3 * x).clip(max=1e38), lambda x: 3 * x, [x])

    @test_case("NotInPlace")
    def _():
        compare(lambda x: x * 3, lambda x: x.mul_(3), [drawn(9, grad=False)])

    @test_case("Buffer")
    def _():
        compare(nn.BatchNorm1d(4, momentum=0.2), nn.BatchNorm1d(4), [drawn(9, 4)])

    @test_case("ZeroesItsWeights")
    def _():
        compare(Scaling(act=lambda module: module.weight.data.zero_()), Scaling(), [drawn(4, 25)])

    @test_case("ReplacesItsWeights")
    def _():
        def replace(module):
            module.weight.data = module.weight.data * 0

        compare(Scaling(act=replace), Scaling(), [drawn(4, 25)])

    @test_case("OwnParameter")
    def _():
        compare(Scaling(), lambda x: x * torch.linspace(1, 2, 25).to(x.device), [drawn(4, 25)])

    @test_case("Shape")
    def _():
        compare(lambda x: x.sum(-1, keepdim=True), lambda x: x.sum(-1), [drawn(4, 25)])

    @test_case("Type")
    def _():
        compare(lambda x: x.double().exp(), torch.exp, [drawn(9)])

    @test_case("Count")
    def _():
        compare(lambda x: (x, x), lambda x: x, [drawn(9)])

    @test_case("WritesPastTheEnd")
    def _():
        check_tripling(functools.partial(tripled, more_written=1))

    @test_case("LeavesAnElement")
    def _():
        check_tripling(functools.partial(tripled, more_written=-1))

    @test_case("LeavesIntegers")
    def _():
        compare(functools.partial(tripled, more_written=-5), lambda x: 3 * x, [drawn(99, grad=False).int()])

    @test_case("ChangesInput")
    def _():
        check_tripling(lambda x: tripled(x, y=x))

    @test_case("ReadsPastTheEnd")
    def _():
        check_tripling(functools.partial(tripled, more_read=1))

    @test_case("IgnoresStrides")
    def _():
        check_tripling(functools.partial(tripled, is_dense=False))

    @test_case("ReadsUnsetMemory")
    def _():
        check_tripling(lambda x: 3 * x + torch.empty_like(x).nan_to_num())

    @test_case("KeepsState", under=["again"])
    def _():
        factors = iter([3, 3 + 3e-7])
        check_tripling(lambda x: next(factors) * x)

    @test_case("BackwardWritesPastTheEnd")
    def _():
        check_tripling(more_written=1)

    @test_case("BackwardReadsPastTheEnd")
    def _():
        check_tripling(more_read=1)

    @test_case("BackwardLeavesAnElement")
    def _():
        check_tripling(more_written=-1)

    @test_case("BackwardChangesItsGradient")
    def _():
        check_backward(lambda gradient: gradient.mul_(3))

    @test_case("BackwardIgnoresExpansion")
    def _():
        check_backward(lambda gradient: 3 * gradient if any(gradient.stride()) else gradient.clone())

    @test_case("BackwardTakesItsInput")
    def _():
        compare(lambda x: Tripling.apply(x, lambda gradient: tripled(x.detach())), lambda x: 3 * x, [drawn(4, 25)])

    @test_case("Huge")
    def _():
        x = torch.zeros(2**25 + 1, dtype=torch.uint8, device=drawn().device)
        compare(lambda x: torch.cat([x[1:], x[:1] + 7]), lambda x: x.flip(0), [x])

    @test_case("BackwardOverwritesTheResult")
    def _():
        def candidate(x):
            y = Tripling.apply(x, lambda gradient: tripled(gradient, y=y.detach()))
            return y

        compare(candidate, lambda x: 3 * x, [drawn(4, 25)])

    @test_case("OverlappingInputs")
    def _():
        x = drawn(9, grad=False)
        compare(lambda a, b: a.add_(1), lambda a, b: a.add_(1), [x[1:], x[:-1]])

    @test_case("LargeIntegersByRank")
    def _():
        inputs = [drawn(4, 9, grad=False), torch.full([9], 2**60, device=backend.torch_device)]
        compare(lambda x, ids: ids[x.exp().argmax(-1)] + 1, lambda x, ids: ids[x.exp().argmax(-1)], inputs)

    @test_case("FickleMask")
    def _():
        def halved(x, where):
            return x.index_put([where], x[where] / 2)

        x = drawn(9999, dtype="bfloat16", grad=False)
        compare(lambda x: halved(x, x.float().sigmoid() > 0.7), lambda x: halved(x, x.sigmoid() > 0.7), [x])

    @test_case("UnpairedParameter")
    def _():
        with torch.no_grad():
            compare(nn.Sequential(nn.Linear(25, 8)), nn.Linear(25, 8), [drawn(4, 25)])

    @test_case("Lazy")
    def _():
        compare(nn.LazyLinear(8), nn.Linear(25, 8), [drawn(4, 25)])

    @test_case("Itself")
    def _():
        compare(torch.exp, torch.exp, [drawn(9)])

    @test_case("NanReference")
    def _():
        compare(lambda x: x.log(), torch.log, [drawn(99, grad=False)])

    @test_case("Boundless")
    def _():
        x = drawn(99, dtype="bfloat16", grad=False)
        compare(lambda x: x * 1.1, lambda x: (x + 1000.3) - 1000.3, [x])

    @test_case("OtherDraws")
    def _():
        compare(lambda x: F.dropout(x.flip(0)).flip(0), F.dropout, [drawn(99)])

    @test_case("KernelAsReference")
    def _():
        def reference(x):
            y = torch.zeros(99)
            y.numpy()[:] = 3 * x.cpu().numpy()
            return y

        compare(lambda x: 4 * x.cpu(), reference, [drawn(99, grad=False)])

    @test_case("TooLargeForMemory")
    def _():
        compare(lambda x: x, lambda x: (x[:, None] * x).sum(-1), [drawn(2**20, grad=False)])
