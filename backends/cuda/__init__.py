"""CUDA C++, through NVIDIA's own bindings. Importing this imports none of them."""

from ..device.arrays import inout, output, padded, scratch
from .backend import Kernel, backend, tensor_map

__all__ = ["Kernel", "backend", "inout", "output", "padded", "scratch", "tensor_map"]
