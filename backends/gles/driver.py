"""EGL devices, their contexts and their memory."""

import contextlib
import ctypes
import functools
from typing import Any

import numpy as np
from OpenGL import EGL
from OpenGL import GLES3 as gl
from OpenGL.EGL.EXT.device_base import eglQueryDevicesEXT, eglQueryDeviceStringEXT
from OpenGL.EGL.EXT.platform_base import eglGetPlatformDisplayEXT
from OpenGL.EGL.EXT.platform_device import EGL_PLATFORM_DEVICE_EXT
from OpenGL.error import Error

from kerncheck.framework import skip
from kerncheck.framework.backend import Device
from kerncheck.framework.checks.elements import Array

from ..backend import Buffer

_MAX_DEVICES = 32


@functools.cache
def list_devices() -> list[Device]:
    """Only a context knows its device's name, so each device gets one here."""
    handles, count = (ctypes.c_void_p * _MAX_DEVICES)(), EGL.EGLint()
    with contextlib.suppress(Error):  # libEGL is there, but no driver behind it
        eglQueryDevicesEXT(_MAX_DEVICES, ctypes.cast(handles, ctypes.POINTER(EGL.EGLDeviceEXT)), ctypes.byref(count))
    devices = []
    for address in handles[: count.value]:
        handle = ctypes.cast(address or 0, EGL.EGLDeviceEXT)
        with contextlib.suppress(Error):  # Mesa also lists cards that only another vendor's driver can open
            context = Context(handle)
            is_gpu = b"EGL_MESA_device_software" not in eglQueryDeviceStringEXT(handle, EGL.EGL_EXTENSIONS)
            devices.append(Device(context.name, is_gpu, context))
    return devices


class Context:
    def __init__(self, device: Any) -> None:
        self._display = eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, device, None)
        EGL.eglInitialize(self._display, None, None)
        EGL.eglBindAPI(EGL.EGL_OPENGL_ES_API)
        config, count = EGL.EGLConfig(), EGL.EGLint()
        wanted = _attributes(EGL.EGL_SURFACE_TYPE, EGL.EGL_PBUFFER_BIT, EGL.EGL_RENDERABLE_TYPE, EGL.EGL_OPENGL_ES3_BIT)
        EGL.eglChooseConfig(self._display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
        version = _attributes(EGL.EGL_CONTEXT_MAJOR_VERSION, 3, EGL.EGL_CONTEXT_MINOR_VERSION, 1)
        self._context = EGL.eglCreateContext(self._display, config, EGL.EGL_NO_CONTEXT, version)
        self.make_current()
        self.name = f"{gl.glGetString(gl.GL_RENDERER).decode()} ({gl.glGetString(gl.GL_VERSION).decode()})"
        self.largest_block = _limit(gl.glGetInteger64v, np.int64, gl.GL_MAX_SHADER_STORAGE_BLOCK_SIZE)
        self.most_groups = [
            _limit(gl.glGetIntegeri_v, np.int32, gl.GL_MAX_COMPUTE_WORK_GROUP_COUNT, i) for i in range(3)
        ]
        self._unused_buffers: list[int] = []

    def make_current(self) -> None:
        EGL.eglMakeCurrent(self._display, EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, self._context)

    def upload(self, image: Array, guard_bytes: int) -> "StorageBuffer":
        if image.size - 2 * guard_bytes > self.largest_block:
            skip(f"The OpenGL ES device takes storage blocks of at most {self.largest_block:,} bytes.")
        if self._unused_buffers:
            gl.glDeleteBuffers(len(self._unused_buffers), np.array(self._unused_buffers, np.uint32))
            self._unused_buffers.clear()
        return StorageBuffer(image, guard_bytes, self._unused_buffers)


class StorageBuffer(Buffer):
    def __init__(self, image: Array, guard_bytes: int, unused: list[int]) -> None:
        self._name = int(gl.glGenBuffers(1))
        self._unused = unused
        self._size = image.size
        self._guard_bytes = guard_bytes
        gl.glBindBuffer(gl.GL_SHADER_STORAGE_BUFFER, self._name)
        gl.glBufferData(gl.GL_SHADER_STORAGE_BUFFER, image.size, image, gl.GL_DYNAMIC_READ)

    def __del__(self) -> None:
        self._unused.append(self._name)  # the collector may run where no context is current

    def bind(self, binding: int, with_guard: bool) -> None:
        """Drivers may drop a write outside the bound range, so a stray one shows only if the guard is inside it."""
        size = self._size - self._guard_bytes * (1 if with_guard else 2)
        whole_words = max(size + -size % 4, 4) if not with_guard else size - size % 4
        gl.glBindBufferRange(gl.GL_SHADER_STORAGE_BUFFER, binding, self._name, self._guard_bytes, whole_words)

    def download(self) -> Array:
        gl.glBindBuffer(gl.GL_SHADER_STORAGE_BUFFER, self._name)
        address: Any = gl.glMapBufferRange(gl.GL_SHADER_STORAGE_BUFFER, 0, self._size, gl.GL_MAP_READ_BIT)
        image = np.empty(self._size, np.uint8)
        ctypes.memmove(image.ctypes.data, address, self._size)
        gl.glUnmapBuffer(gl.GL_SHADER_STORAGE_BUFFER)
        return image


def _attributes(*pairs: int) -> Any:
    return (EGL.EGLint * (len(pairs) + 1))(*pairs, EGL.EGL_NONE)


def _limit(query: Any, dtype: Any, *arguments: int) -> int:
    value = np.zeros(1, dtype)
    query(*arguments, value)
    return int(value[0])
