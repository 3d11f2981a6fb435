"""Compile a compute shader, work out its signature, and dispatch it. Drivers keep their own disk caches."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from OpenGL import GLES3 as gl

from kerncheck.framework import skip
from kerncheck.framework.errors import BuildError, UsageError
from kerncheck.framework.places import located

from ..device.buffer import View
from ..device.launch import Launch, Program
from ..device.signatures import BUFFER, VALUE, Parameter
from ..device.source import Fragment, Source
from .egl import Context, StorageBuffer
from .pasting import pasted_lines

Setter = Callable[[Any], None]

# For each scalar type: the prefix of its vectors, its NumPy type, its name in GL's constants and in glUniform*.
_SCALARS = {
    "float": ("vec", "float32", "FLOAT", "f"),
    "int": ("ivec", "int32", "INT", "i"),
    "uint": ("uvec", "uint32", "UNSIGNED_INT", "ui"),
    "bool": ("bvec", "int32", "BOOL", "i"),
}
_TYPES = {
    (f"{vector}{lanes}" if lanes > 1 else scalar): (element, lanes, f"glUniform{lanes}{suffix}v")
    for scalar, (vector, element, _, suffix) in _SCALARS.items()
    for lanes in range(1, 5)
}
_TYPE_NAMES = {
    int(getattr(gl, f"GL_{constant}_VEC{lanes}" if lanes > 1 else f"GL_{constant}")): f"{vector}{lanes}"
    if lanes > 1
    else scalar
    for scalar, (vector, _, constant, _) in _SCALARS.items()
    for lanes in range(1, 5)
}
_LOG_PLACE = r"^0(?::(\d+)|\((\d+)\))"  # Mesa writes line 7 as `0:7`, and NVIDIA as `0(7)`
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DECLARATION = re.compile(
    r"(?P<qualifiers>(?:\w+\s+)*)buffer\s+(?P<block>\w+)\s*\{(?P<members>[^}]*)\}"
    r"|\buniform\s+(?:(?:high|medium|low)p\s+)?(?P<type>\w+)\s*(?P<names>[^;]*);"
)


class ShaderProgram(Program):
    flushes_subnormals = True  # GLSL ES allows that anywhere

    def __init__(self, context: Context, source: Source) -> None:
        self._context = context
        lines = sorted(pasted_lines(source), key=lambda line: not re.match(r"\s*#\s*version\b", line.text))
        self._program = _compile(lines)
        text = _COMMENT.sub(" ", "\n".join(line.text for line in lines))
        self._binds_guard = not re.search(r"\.\s*length\s*\(", text)  # length() must not count the guard band
        self._bindings: set[int] = set()
        # Reflection gives no order, and leaves out what the compiler has optimised away, so the source gives the list.
        declared = {parameter.name: (parameter, setter) for parameter, setter in self._declarations(text)}
        self.parameters = [parameter for parameter, _ in declared.values()]
        self._setters = [setter for _, setter in declared.values()]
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
        for setter, argument in zip(self._setters, launch.arguments, strict=True):
            setter(argument)
        gl.glDispatchCompute(*groups)
        gl.glMemoryBarrier(gl.GL_ALL_BARRIER_BITS)
        gl.glFinish()

    def _declarations(self, text: str) -> Iterator[tuple[Parameter, Setter]]:
        for found in {(found["block"], found["names"]): found for found in _DECLARATION.finditer(text)}.values():
            if found["block"]:
                yield self._block(found["block"], found["members"], "readonly" in found["qualifiers"])
            else:
                yield from (self._uniform(found["type"], name.strip()) for name in found["names"].split(","))

    def _block(self, block: str, members: str, read_only: bool) -> tuple[Parameter, Setter]:
        fields = re.findall(r"(\w+)\s+(\w+)\s*(?:\[[^\]]*\])?\s*;", members)
        type_name, name = fields[0] if len(fields) == 1 else ("struct", block)
        # GLSL has no type narrower than uint, so a block of uint takes any array.
        element = _TYPES[type_name][0] if type_name in _TYPES and type_name != "uint" else None
        parameter = Parameter(name, f"{type_name}[]", BUFFER, element, read_only=read_only)
        binding = self._property(gl.GL_SHADER_STORAGE_BLOCK, block, gl.GL_BUFFER_BINDING)
        if binding is None:
            return parameter, _ignore
        if binding in self._bindings:
            raise BuildError(f"{block} shares binding {binding} with another block. Give each layout(binding = N).")
        self._bindings.add(binding)
        return parameter, functools.partial(self._bind, binding)

    def _bind(self, binding: int, view: View) -> None:
        """Drivers may drop a write outside the bound range, so a stray one shows only if the guard is inside it."""
        assert isinstance(view.memory, StorageBuffer)
        own_words = max(math.ceil(view.size / 4), 1)
        words_with_guard = (view.memory.size - view.start) // 4
        view.memory.bind(binding, view.start, 4 * (words_with_guard if self._binds_guard else own_words))

    def _uniform(self, declared_type: str, name: str) -> tuple[Parameter, Setter]:
        type_name = _TYPE_NAMES.get(self._property(gl.GL_UNIFORM, name, gl.GL_TYPE) or 0, declared_type)
        if type_name not in _TYPES or not name.isidentifier():
            raise BuildError(f"`uniform {declared_type} {name}`: a uniform is a scalar or a vector. Use a buffer.")
        element, lanes, function = _TYPES[type_name]
        location = gl.glGetUniformLocation(self._program, name)  # -1, which GL ignores, if it is unused
        return Parameter(name, type_name, VALUE, element, lanes), functools.partial(getattr(gl, function), location, 1)

    def _property(self, interface: int, name: str, wanted: int) -> int | None:
        index = gl.glGetProgramResourceIndex(self._program, interface, name.encode())
        if index == gl.GL_INVALID_INDEX:
            return None
        length, value = np.zeros(1, np.int32), np.zeros(1, np.int32)
        gl.glGetProgramResourceiv(self._program, interface, index, 1, np.array([wanted], np.uint32), 1, length, value)
        return int(value[0])


def _ignore(argument: Any) -> None:
    """For a block that the shader never uses."""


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
