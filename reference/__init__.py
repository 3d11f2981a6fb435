"""One pure NumPy function for each operator. None shares code with the operator that it judges.

Those of the contracts take plain or tracked arrays. Their `stored_as` is the type of a kernel's arrays, to which it may
round some steps.
"""

from .activation import activation
from .attention import attention
from .binary import binary
from .col2im import col2im
from .conv2d import conv2d
from .gemm import gemm
from .linear_quantization import dequantize_linear, quantize_linear
from .norm import layer_norm, rms_norm
from .pooling_layer import pooling_layer
from .prior_box_layer import prior_box_layer
from .quantizing import dequantize, quantize
from .reduction import reduction
from .roi_pooling_layer import roi_pooling_layer
from .scale import scale, scale_valid_region
from .softmax import log_softmax, softmax
from .transpose import transpose

__all__ = [
    "activation",
    "attention",
    "binary",
    "col2im",
    "conv2d",
    "dequantize",
    "dequantize_linear",
    "gemm",
    "layer_norm",
    "log_softmax",
    "pooling_layer",
    "prior_box_layer",
    "quantize",
    "quantize_linear",
    "reduction",
    "rms_norm",
    "roi_pooling_layer",
    "scale",
    "scale_valid_region",
    "softmax",
    "transpose",
]
