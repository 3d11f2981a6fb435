"""Images as textures, for the time of one launch."""

import ctypes
from typing import Any

import numpy as np
from OpenGL import GLES3 as gl
from OpenGL.GLES2.ES.VERSION_3_2 import GL_CLAMP_TO_BORDER, glCopyImageSubData

# PyOpenGL's wrappers of these would convert the data.
from OpenGL.raw.GLES2.VERSION.GLES2_2_0 import glReadPixels, glTexSubImage2D
from OpenGL.raw.GLES3.VERSION.GLES3_3_0 import glTexSubImage3D

from kerncheck.framework import UsageError, skip

from ..device.images import Texels
from .egl import Context

# By the end of a sampler's or an image's type: the array's dimensions besides the channels, and the target.
TARGETS = {"2D": (2, gl.GL_TEXTURE_2D), "3D": (3, gl.GL_TEXTURE_3D), "2DArray": (3, gl.GL_TEXTURE_2D_ARRAY)}

_CHANNELS = {1: ("R", "RED"), 2: ("RG", "RG"), 4: ("RGBA", "RGBA")}
_ELEMENTS = {
    "float32": gl.GL_FLOAT,
    "float16": gl.GL_HALF_FLOAT,
    "int8": gl.GL_BYTE,
    "uint8": gl.GL_UNSIGNED_BYTE,
    "int16": gl.GL_SHORT,
    "uint16": gl.GL_UNSIGNED_SHORT,
    "int32": gl.GL_INT,
    "uint32": gl.GL_UNSIGNED_INT,
}
_WRAPS = {
    "clamp_to_edge": gl.GL_CLAMP_TO_EDGE,
    "none": gl.GL_CLAMP_TO_EDGE,
    "clamp": GL_CLAMP_TO_BORDER,
    "repeat": gl.GL_REPEAT,
    "mirrored_repeat": gl.GL_MIRRORED_REPEAT,
}
_PLAIN_BITS = {4: gl.GL_R32UI, 8: gl.GL_RG32UI, 16: gl.GL_RGBA32UI}  # by the bytes of a texel


def format_of(texels: Texels) -> str:
    """As a layout qualifier spells it."""
    kind = texels.dtype.kind
    suffix = {"u": "", "i": "_snorm"}[kind] if texels.normalized else {"f": "f", "i": "i", "u": "ui"}[kind]
    return f"{_CHANNELS[texels.channels][0].lower()}{8 * texels.dtype.itemsize}{suffix}"


class Texture:
    def __init__(self, context: Context, texels: Texels, target: int) -> None:
        self._context, self._texels, self._target = context, texels, target
        if texels.normalized and texels.dtype.itemsize > 1:
            raise UsageError("OpenGL ES has normalized images only of 8 bits.")
        if any(extent > most for extent, most in zip(texels.extents, context.largest_texture(target), strict=False)):
            skip(f"The OpenGL ES device has such textures of at most {context.largest_texture(target)}.")
        self._format = getattr(gl, f"GL_{format_of(texels).upper()}")
        self._name = _allocated(target, self._format, texels.extents)
        is_integer = texels.dtype.kind != "f" and not texels.normalized
        order = getattr(gl, f"GL_{_CHANNELS[texels.channels][1]}{'_INTEGER' if is_integer else ''}")
        data, origin = texels.view.snapshot(), (0,) * len(texels.extents)
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)
        upload: Any = glTexSubImage2D if target == gl.GL_TEXTURE_2D else glTexSubImage3D
        upload(target, 0, *origin, *texels.extents, order, _ELEMENTS[texels.dtype.name], _pointer(data))
        self._set_sampler(is_integer)

    def bind_for_sampling(self, unit: int) -> None:
        gl.glActiveTexture(gl.GL_TEXTURE0 + unit)
        gl.glBindTexture(self._target, self._name)
        gl.glActiveTexture(gl.GL_TEXTURE0)  # on which new ones are made, and which no sampler gets

    def bind_as_image(self, unit: int) -> None:
        gl.glBindImageTexture(unit, self._name, 0, True, 0, gl.GL_READ_WRITE, self._format)

    def copy_back(self) -> None:
        """Through a texture of integers: every driver can read those, and none changes a NaN's bits on the way."""
        if not self._context.has_version_3_2:
            skip("The OpenGL ES device lacks version 3.2, which is needed to read an image back.")
        width, height, depth = (*self._texels.extents, 1)[:3]
        size = self._texels.channels * self._texels.dtype.itemsize
        plain, frame = _allocated(gl.GL_TEXTURE_2D, _PLAIN_BITS[size], (width, height)), int(gl.glGenFramebuffers(1))
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, frame)
        gl.glFramebufferTexture2D(gl.GL_FRAMEBUFFER, gl.GL_COLOR_ATTACHMENT0, gl.GL_TEXTURE_2D, plain, 0)
        words = np.empty((depth, height, width, 4), np.uint32)
        for z, layer in enumerate(words):
            glCopyImageSubData(
                self._name, self._target, 0, 0, 0, z, plain, gl.GL_TEXTURE_2D, 0, 0, 0, 0, width, height, 1
            )
            glReadPixels(0, 0, width, height, gl.GL_RGBA_INTEGER, gl.GL_UNSIGNED_INT, _pointer(layer))
        gl.glDeleteFramebuffers(1, np.array([frame], np.uint32))
        gl.glDeleteTextures(1, np.array([plain], np.uint32))
        self._texels.view.restore(words[..., : size // 4].flatten().view(np.uint8))

    def delete(self) -> None:
        gl.glDeleteTextures(1, np.array([self._name], np.uint32))

    def _set_sampler(self, is_integer: bool) -> None:
        sampler = self._texels.sampler
        is_linear = sampler.filter == "linear"
        if is_linear and is_integer:  # such a texture would read as zeros
            raise UsageError("Integers cannot be filtered. Use image(array, normalized=True), or the nearest filter.")
        if (
            is_linear
            and self._texels.dtype == np.float32
            and "GL_OES_texture_float_linear" not in self._context.extensions
        ):
            skip("The OpenGL ES device cannot filter float32.")
        if sampler.addressing == "clamp" and not self._context.has_version_3_2:
            skip("The OpenGL ES device lacks version 3.2, which is needed to clamp to a border.")
        for name in gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER:
            gl.glTexParameteri(self._target, name, gl.GL_LINEAR if is_linear else gl.GL_NEAREST)
        for name in gl.GL_TEXTURE_WRAP_S, gl.GL_TEXTURE_WRAP_T, gl.GL_TEXTURE_WRAP_R:
            gl.glTexParameteri(self._target, name, _WRAPS[sampler.addressing])


def _allocated(target: int, internal_format: int, extents: tuple[int, ...]) -> int:
    name = int(gl.glGenTextures(1))
    gl.glBindTexture(target, name)
    (gl.glTexStorage2D if target == gl.GL_TEXTURE_2D else gl.glTexStorage3D)(target, 1, internal_format, *extents)
    return name


def _pointer(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
