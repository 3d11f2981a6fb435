"""PyTorch's operators under every contract: on the CPU, or on the device that TORCH_DEVICE names."""

import functools
import os

import numpy as np
import torch
import torch.nn.functional as F

from kerncheck.suites import contracts

FLOATS = ["float32", "float16", "bfloat16"]
DEVICE = os.environ.get("TORCH_DEVICE", "cpu")
torch.set_num_threads(1)
torch.backends.cudnn.allow_tf32 = False


def tensor(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(np.array(array).view(np.int16)).view(torch.bfloat16).to(DEVICE)
    return torch.from_numpy(np.array(array)).to(DEVICE)


def on_tensors(function):
    @functools.wraps(function)
    def call(**given):
        return function(
            **{
                name: tensor(each) if isinstance(each, np.ndarray | np.generic) else each
                for name, each in given.items()
            }
        )

    return call


for kind, function in {
    "relu": lambda x: F.relu(x),
    "leaky_relu": lambda x, alpha: F.leaky_relu(x, alpha),
    "sigmoid": lambda x: x.sigmoid(),
    "tanh": lambda x: x.tanh(),
    "silu": lambda x: F.silu(x),
    "gelu": lambda x: F.gelu(x),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softplus": lambda x: F.softplus(x),
    "hard_swish": lambda x: F.hardswish(x),
    "exp": lambda x: x.exp(),
}.items():
    contracts.activation(kind, kind, propagate_nan=True)(on_tensors(function))

for kind, function in {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "maximum": lambda a, b: torch.maximum(a, b),
}.items():
    types = [*FLOATS, "int8", "uint8", "int32", "int64"]
    contracts.binary(kind, kind, broadcast=True, propagate_nan=True, data_types=types)(on_tensors(function))

for kind, function in {
    "sum": lambda x, axis: x.sum(axis),
    "mean": lambda x, axis: x.mean(axis),
    "max": lambda x, axis: x.amax(axis),
    "argmax": lambda x, axis: x.argmax(axis),
    "cumsum": lambda x, axis: x.cumsum(axis),
}.items():
    types = FLOATS if kind == "mean" else [*FLOATS, "int32", "int64"]
    contracts.reduction(kind, kind, propagate_nan=True, data_types=types)(on_tensors(function))


def masked(function, x, axis, mask):
    return function(x.masked_fill(~mask, -torch.inf), axis).where(mask.any(axis, keepdim=True), 0)


@contracts.softmax("softmax")
@on_tensors
def _(x, axis, mask):
    return masked(torch.softmax, x, axis, mask)


@contracts.log_softmax("log_softmax")
@on_tensors
def _(x, axis, mask):
    return masked(torch.log_softmax, x, axis, mask)


@contracts.layer_norm("layer_norm")
@on_tensors
def _(x, weight, bias, epsilon):
    return F.layer_norm(x, x.shape[-1:], weight, bias, epsilon)


@contracts.rms_norm("rms_norm")
@on_tensors
def _(x, weight, epsilon):
    return F.rms_norm(x, x.shape[-1:], weight, epsilon)


@contracts.gemm("gemm")
@on_tensors
def _(a, b, c, alpha, beta):
    return torch.addmm(c, a, b, alpha=alpha, beta=beta)


@contracts.gemm("batched_gemm", batched=True)
@on_tensors
def _(a, b):
    return a @ b


@contracts.gemm("integer_gemm", data_types=["int8"])
@on_tensors
def _(a, b):
    return torch._int_mm(a, b)


@contracts.conv2d("conv2d")
@on_tensors
def _(x, weights, bias, strides, pads, dilations, groups):
    top, left, bottom, right = pads
    if (top, left) != (bottom, right):
        x, top, left = F.pad(x, (left, right, top, bottom)), 0, 0
    return F.conv2d(x, weights, bias, strides, (top, left), dilations, groups)


@contracts.attention("attention")
@on_tensors
def _(q, k, v, causal, mask):
    if mask.all():
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)
    return F.scaled_dot_product_attention(q, k, v, mask.tril() if causal else mask)


CODES = {torch.uint8: torch.quint8, torch.int8: torch.qint8}


@contracts.quantize("quantize", rounding="half_even_code", data_types=["float32"])
@on_tensors
def _(x, scale, offset):
    return torch.quantize_per_tensor(x, float(scale), int(offset), CODES[offset.dtype]).int_repr()


@contracts.quantize("quantize_channels", rounding="half_even_code", data_types=["float32"])
@on_tensors
def _(x, scale, offset, axis):
    return torch.quantize_per_channel(x, scale.double(), offset.long(), axis, CODES[offset.dtype]).int_repr()


@contracts.dequantize("dequantize", data_types=["float32"])
@on_tensors
def _(x, scale, offset):
    return torch._make_per_tensor_quantized_tensor(x, float(scale), int(offset)).dequantize()


@contracts.transpose("transpose", data_types=[*FLOATS, "int8", "int64"])
@on_tensors
def _(x, axes):
    return x.permute(axes).contiguous()
