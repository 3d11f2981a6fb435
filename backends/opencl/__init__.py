"""OpenCL, through pyopencl. Importing this opens no device."""

from ..arrays import inout, local, output
from .operators import CLCol2Im, CLPoolingLayer, CLPriorBoxLayer, CLROIPoolingLayer, CLScale
from .runtime import Kernel, backend

__all__ = [
    "CLCol2Im",
    "CLPoolingLayer",
    "CLPriorBoxLayer",
    "CLROIPoolingLayer",
    "CLScale",
    "Kernel",
    "backend",
    "inout",
    "local",
    "output",
]
