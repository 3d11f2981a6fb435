"""One pure NumPy function for each operator. None shares code with the operator that it judges.

Those of the contracts take plain or tracked arrays. Their `stored_as` is the type of a kernel's arrays, to which it may
round some steps.
"""

from .activation_reference import activation
from .attention_reference import attention
from .binary_reference import binary
from .col2im_reference import col2im
from .conv2d_reference import conv2d
from .gemm_reference import gemm
from .linear_quantization_reference import dequantize_linear, quantize_linear
from .norm_reference import layer_norm, rms_norm
from .pooling_layer_reference import pooling_layer
from .prior_box_layer_reference import prior_box_layer
from .quantizing import dequantize, quantize
from .reduction_reference import reduction
from .roi_pooling_layer_reference import roi_pooling_layer
from .scale_reference import scale, scale_valid_region
from .softmax_reference import log_softmax, softmax
from .transpose_reference import transpose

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
