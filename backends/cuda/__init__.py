"""CUDA C++, through NVIDIA's own bindings. Importing this imports none of them."""

from ..device.arrays import inout, output, padded
from .cuda_backend import Kernel, backend
from .tensor_maps import tensor_map

__all__ = ["Kernel", "backend", "inout", "output", "padded", "tensor_map"]
