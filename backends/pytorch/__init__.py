"""Any callable on PyTorch's tensors, such as a Triton kernel's wrapper. Importing this imports neither library."""

from ..device.arrays import inout, output, padded, scratch
from .function import Function
from .pytorch_backend import backend

__all__ = ["Function", "backend", "inout", "output", "padded", "scratch"]
