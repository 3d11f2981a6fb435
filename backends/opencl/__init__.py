"""OpenCL, through pyopencl. Importing this opens no device."""

from ..device.arrays import inout, output, padded, scratch
from ..device.images import image, sampler
from ..operators.col2im import CLCol2Im
from ..operators.pooling_layer.opencl import CLPoolingLayer
from ..operators.prior_box_layer import CLPriorBoxLayer
from ..operators.roi_pooling_layer import CLROIPoolingLayer
from ..operators.scale.opencl import CLScale
from .backend import Kernel, backend
from .local_memory import local

__all__ = [
    "CLCol2Im",
    "CLPoolingLayer",
    "CLPriorBoxLayer",
    "CLROIPoolingLayer",
    "CLScale",
    "Kernel",
    "backend",
    "image",
    "inout",
    "local",
    "output",
    "padded",
    "sampler",
    "scratch",
]
