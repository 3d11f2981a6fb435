"""Take apart the operators that round more than once, so that each step gets its own noise.

Most have a decomposition in PyTorch. Like their kernels, those compute in float32 if the tensors are narrower, and
round the result once.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from ..patching import switched_off
from .graph import Recorder
from .operators import name_of

_aten = torch.ops.aten

_DECOMPOSED = """
    _softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data logsumexp logaddexp
    native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training
    _batch_norm_no_update _batch_norm_with_update cudnn_batch_norm linalg_vector_norm _weight_norm_interface
    native_layer_norm_backward native_group_norm_backward native_batch_norm_backward batch_norm_backward
    cudnn_batch_norm_backward _fused_rms_norm _fused_rms_norm_backward
    gelu silu mish elu celu glu softplus hardswish hardsigmoid hardshrink softshrink leaky_relu threshold logit
    log_sigmoid_forward _prelu_kernel gelu_backward silu_backward mish_backward elu_backward glu_backward
    softplus_backward hardswish_backward hardsigmoid_backward hardtanh_backward leaky_relu_backward threshold_backward
    log_sigmoid_backward _prelu_kernel_backward sigmoid_backward tanh_backward logit_backward native_dropout_backward
    nll_loss_forward nll_loss2d_forward mse_loss huber_loss smooth_l1_loss binary_cross_entropy
    binary_cross_entropy_with_logits nll_loss_backward nll_loss2d_backward mse_loss_backward huber_loss_backward
    smooth_l1_loss_backward binary_cross_entropy_backward
    addcmul addcdiv addr addmv lerp xlogy nansum _euclidean_dist upsample_linear1d upsample_bilinear2d
    upsample_trilinear3d upsample_bicubic2d grid_sampler_2d
""".split()  # noqa: SIM905


def taken_apart(operator: Any, arguments: Sequence[Any], named: Mapping[str, Any], recorder: Recorder) -> Any:
    """The operator's result by way of simpler ones, or NotImplemented."""
    if operator is _aten._softmax_backward_data.default and (factors := _factors_of(arguments[0], recorder)):  # noqa: SLF001
        return _softmax_backward_in_attention(*arguments, factors=factors)
    if operator in _OURS:
        return _OURS[operator](*arguments, **named)
    if name_of(operator) in _DECOMPOSED and operator in decomposition_table:
        return decomposition_table[operator](*arguments, **named)
    return operator.decompose(*arguments, **named)


@contextmanager
def layers_in_steps() -> Iterator[None]:
    """PyTorch chooses a fused kernel for attention and for recurrent layers before any operator is called.

    The steps of attention get the inputs' type, since fast kernels round there too.
    """
    was_allowed = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH), _WithoutLibraries():
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(was_allowed)


class _WithoutLibraries(TorchFunctionMode):  # type: ignore[misc]
    """Recurrent layers do without cuDNN and oneDNN. Any such mode also keeps transformer layers off their fast path."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        if function not in (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu):
            return function(*arguments, **(named or {}))
        with switched_off([(torch.backends.cudnn, "enabled"), (torch.backends.mkldnn, "enabled")]):
            return function(*arguments, **(named or {}))


def _factors_of(tensor: Any, recorder: Recorder) -> Sequence[Any]:
    """Of the product in 16 bits that the tensor is, perhaps widened. Empty if it is none."""
    maker = recorder.graph.maker_of(recorder.slot_of(tensor))
    if maker and maker.name == "_to_copy":
        maker = recorder.graph.maker_of(maker.operands[0])
    is_product = maker and maker.name in ("mm", "bmm") and maker.outputs[0].dtype.itemsize == 2
    if not (maker and is_product and maker.outputs[0].shape[-1:] == tensor.shape[-1:]):
        return []
    factors = [recorder.tensor_at(slot) for slot in maker.operands]
    return [] if any(factor is None for factor in factors) else factors


def _softmax_backward_in_attention(gradient: Any, y: Any, axis: int, dtype: Any, *, factors: Sequence[Any]) -> Any:
    """Fast kernels get each row's sum of `gradient * y` from the other end: from the rounded result of the attention.

    So that rounding is added to the sum. In exact arithmetic it is 0.
    """
    incoming, values = factors[0], _widened(factors[1]).mT
    gradient, y = _widened(gradient), _widened(y)
    sums = (gradient * y).sum(axis, keepdim=True)
    if axis % y.ndim == y.ndim - 1:
        result = y.reshape(*incoming.shape[:-1], -1) @ values
        rounding = _widened(result.to(incoming.dtype)) - result
        sums = sums + (_widened(incoming) * rounding).sum(-1).reshape(sums.shape)
    return (y * (gradient - sums)).to(dtype)


def _widened(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _count(x: Any, axes: Sequence[int] | None) -> int:
    return math.prod(x.shape[axis] for axis in axes) if axes and x.ndim else int(x.numel())


def _mean(x: Any, axes: Sequence[int] | None = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    x = x.to(dtype or x.dtype)
    return (_widened(x).sum(axes, keepdim) / _count(x, axes)).to(x.dtype)


def _var_mean(x: Any, axes: Sequence[int] | None = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    """In float32 at least."""
    mean = _mean(_widened(x), axes, keepdim=True)
    deviations = (_widened(x) - mean).abs()
    freedom = max(_count(x, axes) - (1 if correction is None else correction), 0)
    variance = (deviations * deviations).sum(axes, keepdim) / freedom
    return variance, mean.reshape(variance.shape)


def _spread(*, is_root: bool, with_mean: bool) -> Callable[..., Any]:
    def spread(x: Any, *arguments: Any, **named: Any) -> Any:
        variance, mean = _var_mean(x, *arguments, **named)
        result = (variance.sqrt() if is_root else variance).to(x.real.dtype)
        return (result, mean.to(x.dtype)) if with_mean else result

    return spread


def _with_product(multiply: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """PyTorch's own kernels may round the product before they add to it."""

    def add(addend: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
        product = multiply(a, b) if alpha == 1 else alpha * multiply(a, b)
        return torch.add(product, addend, alpha=beta) if beta else product

    return add


def _convolution(x: Any, weights: Any, bias: Any, *geometry: Any) -> Any:
    if bias is None:
        return NotImplemented
    sums = _aten.convolution(x, weights, None, *geometry)
    return sums + bias.reshape(-1, *[1] * (sums.ndim - 2))


_OURS: dict[Any, Callable[..., Any]] = {
    _aten._efficientzerotensor.default: _aten.zeros.default,  # noqa: SLF001 - it has no memory
    _aten.mean.default: _mean,
    _aten.mean.dim: _mean,
    _aten.var.correction: _spread(is_root=False, with_mean=False),
    _aten.std.correction: _spread(is_root=True, with_mean=False),
    _aten.var_mean.correction: _spread(is_root=False, with_mean=True),
    _aten.std_mean.correction: _spread(is_root=True, with_mean=True),
    _aten.addmm.default: _with_product(torch.mm),
    _aten.baddbmm.default: _with_product(torch.bmm),
    _aten.convolution.default: _convolution,
}
