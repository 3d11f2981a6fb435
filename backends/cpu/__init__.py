"""C and C++ functions, built by the system's compiler and run in this process. Importing this starts no compiler."""

from ..device.arrays import inout, output, padded, scratch
from ..operators.scale.cpu import NEScale
from .backend import Kernel, backend

__all__ = ["Kernel", "NEScale", "backend", "inout", "output", "padded", "scratch"]
