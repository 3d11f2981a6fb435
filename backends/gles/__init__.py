"""OpenGL ES compute shaders, in a headless EGL context. Importing this opens no device."""

from ..arrays import inout, output
from .operators import GCPoolingLayer
from .runtime import Kernel, backend

__all__ = ["GCPoolingLayer", "Kernel", "backend", "inout", "output"]
