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

from kerncheck.framework.backend import Device
from kerncheck.framework.checks.elements import Array

from ..device.memory import Memory

_MAX_DEVICES = 32


@functools.cache
def list_devices() -> list[Device]:
    """Only a context knows its device's name, so each device gets one here. A broken one's handle is its error."""
    handles, count = (ctypes.c_void_p * _MAX_DEVICES)(), EGL.EGLint()
    with contextlib.suppress(Error):  # libEGL is there, but no driver behind it
        eglQueryDevicesEXT(_MAX_DEVICES, ctypes.cast(handles, ctypes.POINTER(EGL.EGLDeviceEXT)), ctypes.byref(count))
    devices, broken = [], []
    for number, address in enumerate(handles[: count.value]):
        handle = ctypes.cast(address or 0, EGL.EGLDeviceEXT)
        try:
            context = Context(eglGetPlatformDisplayEXT(EGL_PLATFORM_DEVICE_EXT, handle, None))
            is_gpu = b"EGL_MESA_device_software" not in eglQueryDeviceStringEXT(handle, EGL.EGL_EXTENSIONS)
            devices.append(Device(context.name, is_gpu, context))
        except Error as error:
            broken.append(Device(f"EGL device {number}", handle=error))
    # Mesa also lists cards that only another vendor's driver can open, so those count only if nothing else works.
    return devices or _default_display() or broken


def _default_display() -> list[Device]:
    """For a driver that cannot list its devices, such as Mali's."""
    with contextlib.suppress(Error):
        context = Context(EGL.eglGetDisplay(EGL.EGL_DEFAULT_DISPLAY))
        return [Device(context.name, "llvmpipe" not in context.name, context)]
    return []


class Context:
    def __init__(self, display: Any) -> None:
        self._display = display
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
        self._alignment = _limit(gl.glGetIntegerv, np.int32, gl.GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT)
        self.extensions = gl.glGetString(gl.GL_EXTENSIONS).decode().split()
        self.has_version_3_2 = _limit(gl.glGetIntegerv, np.int32, gl.GL_MINOR_VERSION) >= 2
        self._unused_buffers: list[int] = []

    def largest_texture(self, target: int) -> tuple[int, ...]:
        if target == gl.GL_TEXTURE_3D:
            return (_limit(gl.glGetIntegerv, np.int32, gl.GL_MAX_3D_TEXTURE_SIZE),) * 3
        side = _limit(gl.glGetIntegerv, np.int32, gl.GL_MAX_TEXTURE_SIZE)
        return side, side, _limit(gl.glGetIntegerv, np.int32, gl.GL_MAX_ARRAY_TEXTURE_LAYERS)

    def make_current(self) -> None:
        EGL.eglMakeCurrent(self._display, EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, self._context)

    def allocate(self, size: int) -> "StorageBuffer":
        unused = [self._unused_buffers.pop() for _ in range(len(self._unused_buffers))]
        if unused:
            gl.glDeleteBuffers(len(unused), np.array(unused, np.uint32))
        return StorageBuffer(size, self._alignment, self._unused_buffers)


class StorageBuffer(Memory):
    def __init__(self, size: int, alignment: int, unused: list[int]) -> None:
        self.size, self.alignment = size, alignment
        self._name = int(gl.glGenBuffers(1))
        self._unused = unused
        gl.glBindBuffer(gl.GL_SHADER_STORAGE_BUFFER, self._name)
        gl.glBufferData(gl.GL_SHADER_STORAGE_BUFFER, size, None, gl.GL_DYNAMIC_READ)

    def __del__(self) -> None:
        self._unused.append(self._name)  # the collector may run where no context is current

    def write(self, start: int, data: Array) -> None:
        gl.glBindBuffer(gl.GL_SHADER_STORAGE_BUFFER, self._name)
        gl.glBufferSubData(gl.GL_SHADER_STORAGE_BUFFER, start, data.size, data)

    def read(self, start: int, size: int) -> Array:
        gl.glBindBuffer(gl.GL_SHADER_STORAGE_BUFFER, self._name)
        address: Any = gl.glMapBufferRange(gl.GL_SHADER_STORAGE_BUFFER, start, size, gl.GL_MAP_READ_BIT)
        data = np.empty(size, np.uint8)
        ctypes.memmove(data.ctypes.data, address, size)
        gl.glUnmapBuffer(gl.GL_SHADER_STORAGE_BUFFER)
        return data

    def bind(self, binding: int, start: int, size: int, target: int = gl.GL_SHADER_STORAGE_BUFFER) -> None:
        gl.glBindBufferRange(target, binding, self._name, start, size)


def _attributes(*pairs: int) -> Any:
    return (EGL.EGLint * (len(pairs) + 1))(*pairs, EGL.EGL_NONE)


def _limit(query: Any, dtype: Any, *arguments: int) -> int:
    value = np.zeros(1, dtype)
    query(*arguments, value)
    return int(value[0])
