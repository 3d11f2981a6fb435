"""OpenGL ES compute shaders, in a headless EGL context. Importing this opens no device."""

from ..device.arrays import inout, output, padded, scratch
from ..device.images import image, sampler
from .gc_pooling_layer import GCPoolingLayer
from .gles_backend import Kernel, backend

__all__ = ["GCPoolingLayer", "Kernel", "backend", "image", "inout", "output", "padded", "sampler", "scratch"]
