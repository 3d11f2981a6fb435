"""CUDA C++, through NVIDIA's own bindings. Importing this imports none of them."""

from ..device.arrays import inout, output, padded, scratch
from .cuda_backend import Kernel, backend
from .tensor_maps import tensor_map

__all__ = ["Kernel", "backend", "inout", "output", "padded", "scratch", "tensor_map"]
