"""Finished suites for common operators. Each decorates a function from arrays to the operator's result."""

from kerncheck.fixtures.data_kinds import Data, Mask

from .activation_contract import activation
from .attention_contract import attention
from .binary_contract import binary
from .contract import Contract
from .conv2d_contract import conv2d
from .gemm_contract import gemm
from .norm_contract import layer_norm, rms_norm
from .quantization_contract import dequantize, quantize
from .reduction_contract import reduction
from .softmax_contract import log_softmax, softmax
from .transpose_contract import transpose

__all__ = [
    "Contract",
    "Data",
    "Mask",
    "activation",
    "attention",
    "binary",
    "conv2d",
    "dequantize",
    "gemm",
    "layer_norm",
    "log_softmax",
    "quantize",
    "reduction",
    "rms_norm",
    "softmax",
    "transpose",
]
