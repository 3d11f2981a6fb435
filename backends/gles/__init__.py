"""OpenGL ES compute shaders, in a headless EGL context. Importing this opens no device."""

from ..device.arrays import inout, output, padded, scratch
from ..device.images import image, sampler
from ..operators.pooling_layer.gles import GCPoolingLayer
from .backend import Kernel, backend

__all__ = ["GCPoolingLayer", "Kernel", "backend", "image", "inout", "output", "padded", "sampler", "scratch"]
