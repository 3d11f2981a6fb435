"""For each thing that a shader declares: its parameter, and how an argument reaches it."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from OpenGL import GLES3 as gl

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.expectations import skip
from kerncheck.framework.model.errors import BuildError

from ..device.images import Image, Texels
from ..device.memory import View
from ..device.signatures import BUFFER, VALUE, Parameter
from ..glsl.parameters import ArrayOrMatrix, MemberPlace, check_image, named_apart
from .declarations import Declaration, Interface
from .egl import TARGETS, EglContext, StorageBuffer, Texture
from .guards import Reach


class UniformType(NamedTuple):
    element: str
    lanes: int
    columns: int  # 1 unless it is a matrix
    setter: str  # GL's function


def _types() -> dict[str, UniformType]:
    types = {}
    for scalar, vector, element, suffix in [
        ("float", "vec", "float32", "f"),
        ("int", "ivec", "int32", "i"),
        ("uint", "uvec", "uint32", "ui"),
        ("bool", "bvec", "int32", "i"),
    ]:
        for lanes in range(1, 5):
            types[f"{vector}{lanes}" if lanes > 1 else scalar] = UniformType(
                element, lanes, 1, f"glUniform{lanes}{suffix}v"
            )
    for columns in 2, 3, 4:
        for rows in 2, 3, 4:
            size = f"{columns}" if columns == rows else f"{columns}x{rows}"
            matrix = UniformType("float32", rows, columns, f"glUniformMatrix{size}fv")
            types[f"mat{size}"] = types[f"mat{columns}x{rows}"] = matrix
    return types


TYPES = _types()


Setter = Callable[[Any], None]

_OPAQUE = re.compile(rf"[iu]?(?P<use>image|sampler)(?P<target>{'|'.join(TARGETS)})")
_FORMAT = re.compile(r"r(gba)?(8|16|32)(f|u?i|_snorm)?")
_PLACE = gl.GL_OFFSET, gl.GL_ARRAY_STRIDE, gl.GL_MATRIX_STRIDE, gl.GL_IS_ROW_MAJOR


class BindingPoints:
    """After the setters have been called, `flush` comes before the dispatch and `finish` after it."""

    def __init__(self, context: EglContext, program: int, interface: Interface, reaches: Mapping[str, Reach]) -> None:
        self._context, self._program = context, program
        self._reaches = reaches
        self._taken: set[tuple[str, int]] = set()
        self._uniform_blocks: dict[int, tuple[Array, StorageBuffer]] = {}  # by their bindings
        self._textures: list[tuple[Texture, bool]] = []  # of this launch, and whether each may be written
        self._samplers = 0
        found = [pair for declaration in interface.declarations for pair in self._for(declaration)]
        self.parameters = named_apart([parameter for parameter, _ in found])
        self.setters = [setter for _, setter in found]

    def flush(self) -> None:
        for binding, (content, memory) in self._uniform_blocks.items():
            memory.write(0, content)
            memory.bind(binding, 0, content.size, gl.GL_UNIFORM_BUFFER)

    def finish(self, has_run: bool) -> None:
        textures, self._textures = self._textures, []
        for texture, is_written in textures:
            if has_run and is_written:
                texture.copy_back()
            texture.delete()

    def stride_of(self, block: Declaration) -> int:
        """That of its last member, if that is an array without a size. Otherwise 0."""
        last = block.members[-1].name
        resource = f"{block.name}.{last}" if block.instance else last
        found = self._properties(gl.GL_BUFFER_VARIABLE, resource, gl.GL_ARRAY_SIZE, gl.GL_ARRAY_STRIDE)
        return found[1] if found and not found[0] else 0

    def free_binding(self) -> int:
        """For one more storage block."""
        return next(binding for binding in itertools.count() if ("block", binding) not in self._taken)

    def _for(self, declared: Declaration) -> Iterator[tuple[Parameter, Setter]]:
        opaque = _OPAQUE.fullmatch(declared.type_name)
        if declared.dimensions and (declared.members or opaque):
            raise BuildError(f"`{declared.name}` is an array of blocks or images. Declare each by itself.")
        if declared.type_name == "buffer":
            yield self._storage_block(declared)
        elif declared.type_name == "uniform":
            yield from self._uniform_block(declared)
        elif opaque:
            yield self._image(declared, *opaque.groups())
        else:
            yield self._uniform(declared)

    def _storage_block(self, block: Declaration) -> tuple[Parameter, Setter]:
        only = block.members[0] if len(block.members) == 1 else None
        type_name, name = (only.type_name, only.name) if only else ("struct", block.name)
        # GLSL has no type narrower than uint, so a block of uint takes any array.
        element = TYPES[type_name].element if type_name in TYPES and type_name != "uint" else None
        read_only, aliases = "readonly" in block.qualifiers, [*filter(None, [block.instance]), block.name]
        parameter = Parameter(name, f"{type_name}[]", BUFFER, element, read_only=read_only, aliases=aliases)
        if not (found := self._properties(gl.GL_SHADER_STORAGE_BLOCK, block.name, gl.GL_BUFFER_BINDING)):
            return parameter, _ignore
        binding = self._claim("block", found[0], block.name)
        return parameter, functools.partial(_bind, self._context.largest_block, binding, self._reaches[block.name])

    def _uniform_block(self, block: Declaration) -> Iterator[tuple[Parameter, Setter]]:
        """Each member is a parameter."""
        found = self._properties(gl.GL_UNIFORM_BLOCK, block.name, gl.GL_BUFFER_BINDING, gl.GL_BUFFER_DATA_SIZE)
        content = np.zeros(found[1] if found else 0, np.uint8)
        if found:
            binding = self._claim("uniform block", found[0], block.name)
            self._uniform_blocks[binding] = content, self._context.allocate(content.size)
        for member in block.members:
            resource = f"{block.name}.{member.name}" if block.instance else member.name
            aliases = [f"{owner}_{member.name}" for owner in (block.instance, block.name) if owner]
            place = self._properties(gl.GL_UNIFORM, resource, *_PLACE)
            setter = functools.partial(MemberPlace(*place).write, content) if place else _ignore
            yield replace(self._value(member, resource), aliases=aliases), setter

    def _uniform(self, declared: Declaration) -> tuple[Parameter, Setter]:
        parameter = self._value(declared, declared.name)
        location = gl.glGetUniformLocation(self._program, declared.name)  # -1, which GL ignores, if it is unused
        kind = TYPES[declared.type_name]
        function, transposing = getattr(gl, kind.setter), [False] if kind.columns > 1 else []
        held = b""  # a program keeps its uniforms

        def set_value(value: Array) -> None:
            nonlocal held
            if value.size and (given := value.tobytes()) != held:
                function(location, value.size // (kind.lanes * kind.columns), *transposing, value)
                held = given

        return parameter, set_value

    def _value(self, declared: Declaration, resource: str) -> Parameter:
        name, type_name = declared.name, declared.type_name
        if not (kind := TYPES.get(type_name)) or declared.dimensions > 1:
            raise BuildError(
                f"`uniform {type_name} {name}` cannot be passed. A uniform is a scalar, a vector, a matrix or a flat "
                f"array of them, or a sampler or an image that is {', '.join(TARGETS)}."
            )
        if not declared.dimensions and kind.columns == 1:
            return Parameter(name, type_name, VALUE, kind.element, kind.lanes)
        (count,) = self._properties(gl.GL_UNIFORM, resource, gl.GL_ARRAY_SIZE) or [0]
        spelled = f"{type_name}[]" if declared.dimensions else type_name
        return ArrayOrMatrix(name, spelled, VALUE, kind.element, kind.lanes, columns=kind.columns, count=count)

    def _image(self, declared: Declaration, use: str, target_name: str) -> tuple[Parameter, Setter]:
        (dimensions, target), name = TARGETS[target_name], declared.name
        read_only = use == "sampler" or "readonly" in declared.qualifiers
        parameter = Parameter(name, declared.type_name, Image.kind, None, dimensions, read_only)
        if (location := gl.glGetUniformLocation(self._program, name)) < 0:
            return parameter, _ignore
        if use == "sampler":
            unit = self._samplers = self._samplers + 1
            gl.glProgramUniform1i(self._program, location, unit)
        else:
            gl.glGetUniformiv(self._program, location, answer := np.zeros(1, np.int32))
            unit = self._claim("image", int(answer[0]), name)

        def set_image(texels: Texels) -> None:
            check_image(parameter, next(filter(_FORMAT.fullmatch, declared.qualifiers - {name}), None), texels)
            self._textures.append((texture := Texture(self._context, texels, target), not read_only))
            (texture.bind_for_sampling if use == "sampler" else texture.bind_as_image)(unit)

        return parameter, set_image

    def _claim(self, kind: str, binding: int, name: str) -> int:
        if (kind, binding) in self._taken:
            raise BuildError(f"{name} shares binding {binding} with another {kind}. Give each layout(binding = N).")
        self._taken.add((kind, binding))
        return binding

    def _properties(self, interface: int, name: str, *wanted: int) -> list[int]:
        """None at all, if the program does not use it."""
        index = gl.glGetProgramResourceIndex(self._program, interface, name.encode())
        if index == gl.GL_INVALID_INDEX:
            return []
        length, values, count = np.zeros(1, np.int32), np.zeros(len(wanted), np.int32), len(wanted)
        gl.glGetProgramResourceiv(
            self._program, interface, index, count, np.array(wanted, np.uint32), count, length, values
        )
        return list(map(int, values))


def _bind(largest_block: int, binding: int, reach: Reach, view: View) -> None:
    if view.size > largest_block:
        skip(f"The OpenGL ES device takes storage blocks of at most {largest_block:,} bytes.")
    assert isinstance(view.memory, StorageBuffer)
    words = math.ceil(view.size / 4)
    room = (view.memory.size - view.start) // 4 * 4
    size = room if reach.after is None else 4 * words + reach.after
    view.memory.bind(binding, view.start - reach.before, max(reach.before + size, 4))


def _ignore(argument: Any) -> None:
    """For what the shader never uses."""
