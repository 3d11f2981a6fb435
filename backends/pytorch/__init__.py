"""Any callable on PyTorch's tensors, such as a Triton kernel's wrapper. Importing this imports neither library."""

from ..device.arrays import inout, output, padded, scratch
from .backend import backend
from .comparing import compare
from .function import Function

__all__ = ["Function", "backend", "compare", "inout", "output", "padded", "scratch"]
