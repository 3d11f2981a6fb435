"""Compile a compute shader, and dispatch it. Drivers keep their own disk caches."""

import re
from collections.abc import Sequence

import numpy as np
from OpenGL import GLES3 as gl

from kerncheck.framework import skip
from kerncheck.framework.errors import BuildError, UsageError
from kerncheck.framework.places import located

from ..device.launch import Launch, Program
from ..device.source import Fragment, Source
from .binding_points import BindingPoints
from .declarations import interface_of
from .egl import Context
from .pasting import pasted_lines

_DEFAULT_VERSION = Fragment("<version>", 1, "#version 310 es")  # some projects add that line when they load a file
_VERSION = re.compile(r"\s*#\s*version\b")
_LOG_PLACE = r"^0(?::(\d+)|\((\d+)\))"  # Mesa writes line 7 as `0:7`, and NVIDIA as `0(7)`


class ShaderProgram(Program):
    flushes_subnormals = True  # GLSL ES allows that anywhere

    def __init__(self, context: Context, source: Source) -> None:
        self._context = context
        pasted = pasted_lines(source)
        version = next((line for line in pasted if _VERSION.match(line.text)), _DEFAULT_VERSION)
        lines = [version, *(line for line in pasted if not _VERSION.match(line.text))]
        self._program = _compile(lines)
        interface = interface_of("".join(f"{line.text}\n" for line in lines), context.extensions)
        self._points = BindingPoints(context, self._program, interface)
        self.parameters = self._points.parameters
        size = np.zeros(3, np.int32)
        gl.glGetProgramiv(self._program, gl.GL_COMPUTE_WORK_GROUP_SIZE, size)
        self._group = tuple(size.tolist())

    def run(self, launch: Launch) -> None:
        if launch.local_size and (*launch.local_size, 1, 1)[:3] != self._group:
            raise UsageError(f"The shader fixes its local size at {self._group}. Leave local_size out.")
        groups = [-(-extent // group) for extent, group in zip((*launch.global_size, 1, 1), self._group, strict=False)]
        if any(count > most for count, most in zip(groups, self._context.most_groups, strict=True)):
            skip(f"The OpenGL ES device dispatches at most {self._context.most_groups} work groups.")
        gl.glUseProgram(self._program)
        has_run = False
        try:
            for setter, argument in zip(self._points.setters, launch.arguments, strict=True):
                setter(argument)
            self._points.flush()
            gl.glDispatchCompute(*groups)
            gl.glMemoryBarrier(gl.GL_ALL_BARRIER_BITS)
            gl.glFinish()
            has_run = True
        finally:
            self._points.finish(has_run)


def _compile(lines: Sequence[Fragment]) -> int:
    shader = gl.glCreateShader(gl.GL_COMPUTE_SHADER)
    gl.glShaderSource(shader, "".join(f"{line.text}\n" for line in lines))
    gl.glCompileShader(shader)
    if not gl.glGetShaderiv(shader, gl.GL_COMPILE_STATUS):
        raise BuildError(_with_origins(gl.glGetShaderInfoLog(shader).decode(errors="replace"), lines))
    program = int(gl.glCreateProgram())
    gl.glAttachShader(program, shader)
    gl.glLinkProgram(program)
    gl.glDeleteShader(shader)
    if not gl.glGetProgramiv(program, gl.GL_LINK_STATUS):
        raise BuildError(gl.glGetProgramInfoLog(program).decode(errors="replace"))
    return program


def _with_origins(log: str, lines: Sequence[Fragment]) -> str:
    def origin(found: re.Match[str]) -> str:
        line = lines[min(int(found[1] or found[2]), len(lines)) - 1]
        return located(line.file, line.line)

    return re.sub(_LOG_PLACE, origin, log.strip(), flags=re.MULTILINE)
