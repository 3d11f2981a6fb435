"""Finished suites for common operators. Each decorates a function from arrays to the operator's result."""

from kerncheck.fixtures.data_kinds import Data, Mask

from .activation import activation
from .attention import attention
from .binary import binary
from .contract import Contract
from .conv2d import conv2d
from .gemm import gemm
from .norm import layer_norm, rms_norm
from .quantization import dequantize, quantize
from .reduction import reduction
from .softmax import log_softmax, softmax
from .transpose import transpose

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
