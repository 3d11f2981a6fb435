"""One pure NumPy function for each operator, on NCHW arrays. None shares code with the operator that it judges."""

from .col2im_reference import col2im
from .pooling_layer_reference import pooling_layer
from .prior_box_layer_reference import prior_box_layer
from .quantizing import dequantize, quantize
from .roi_pooling_layer_reference import roi_pooling_layer
from .scale_reference import scale, scale_valid_region

__all__ = [
    "col2im",
    "dequantize",
    "pooling_layer",
    "prior_box_layer",
    "quantize",
    "roi_pooling_layer",
    "scale",
    "scale_valid_region",
]
