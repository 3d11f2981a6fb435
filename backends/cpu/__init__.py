"""C functions, built by the system's compiler and run in this process. Importing this starts no compiler."""

from ..arrays import inout, output
from .operators import NEScale
from .runtime import Kernel, backend

__all__ = ["Kernel", "NEScale", "backend", "inout", "output"]
