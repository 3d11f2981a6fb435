"""OpenCL, through pyopencl. Importing this opens no device."""

from ..device.arrays import inout, output, padded, scratch
from ..device.images import image, sampler
from .cl_col2im import CLCol2Im
from .cl_pooling_layer import CLPoolingLayer
from .cl_prior_box_layer import CLPriorBoxLayer
from .cl_roi_pooling_layer import CLROIPoolingLayer
from .cl_scale import CLScale
from .local_memory import local
from .opencl_backend import Kernel, backend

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
