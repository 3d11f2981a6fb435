"""What a shader takes: a parameter for each binding, and one for each member of its push constants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.model.errors import BuildError

from ..device.images import Image, Sampler
from ..device.signatures import BUFFER, VALUE, Parameter, in_order
from ..glsl.parameters import ArrayOrMatrix, MemberPlace, named_apart, spelled
from .opcodes import IMAGE_FORMATS, Decoration, Op, StorageClass
from .spirv import Module, Type, Variable

_BLOCK_ALIGNMENT = 16  # a driver may load a block in such pieces
_SAMPLED = 1  # of an image, as opposed to one for storage


class Descriptor(IntEnum):
    """Vulkan's numbers for the types of descriptor."""

    SAMPLER = 0
    COMBINED_IMAGE_SAMPLER = 1
    SAMPLED_IMAGE = 2
    STORAGE_IMAGE = 3
    UNIFORM_BUFFER = 6
    STORAGE_BUFFER = 7


class DescriptorSlot(NamedTuple):
    set: int
    binding: int


class Member(NamedTuple):
    """Of a uniform block or the push constants. Those of a struct within it are members too."""

    parameter: Parameter
    place: MemberPlace


@dataclass(frozen=True)
class ImageParameter(Parameter):
    """Its `lanes` count the layers of an array of images as one more dimension."""

    format: str | None = None
    has_layers: bool = False


@dataclass(frozen=True)
class UniformBlock(Parameter):
    """It takes its members as a dict or a tuple, and lays them out. An array for several members is their bytes."""

    members: Sequence[Member] = ()
    size: int = 0

    def convert(self, value: Any) -> Array:
        block, parameters = _blank(self.size), [member.parameter for member in self.members]
        if isinstance(value, np.ndarray | np.void) and len(self.members) > 1:
            self.check_elements(value.dtype)
            if value.nbytes < self.size:
                raise TypeError(f"has {self.size} bytes, and got {value.nbytes}. A dict of its members is laid out")
            block[: value.nbytes] = np.frombuffer(value.tobytes(), np.uint8)[: block.size]
            return block
        if isinstance(value, Mapping):
            arguments = in_order(self.name, parameters, (), value)
        else:
            has_several = len(self.members) > 1 and isinstance(value, tuple | list)
            arguments = in_order(self.name, parameters, value if has_several else [value], {})
        for (parameter, place), argument in zip(self.members, arguments, strict=True):
            try:
                place.write(block, parameter.convert(argument))
            except TypeError as error:
                raise TypeError(f"has the member `{parameter}`, which {error}") from None
        return block


class Binding(NamedTuple):
    slot: DescriptorSlot
    descriptor: Descriptor
    parameter: Parameter


class ModuleInterface:
    """A module's `bindings` and `pushed` members, which make up its `parameters` in that order. Raises BuildError."""

    def __init__(self, module: Module) -> None:
        self._module = module
        bound = [each for each in module.variables if module.has(Decoration.BINDING, each.id)]
        slots = sorted(set(map(self._slot_of, bound)))
        self.bindings = [self._binding(slot, [each for each in bound if self._slot_of(each) == slot]) for slot in slots]
        self._positions = {each.id: slots.index(self._slot_of(each)) for each in bound}
        self.pushed: list[Member] = []
        self._pushed_size = 0
        for block in (each for each in module.variables if each.storage == StorageClass.PUSH_CONSTANT):
            self.pushed, self._pushed_size = self._members_of(block), block.type.extent()
        self.parameters = named_apart([each.parameter for each in self.bindings] + [each for each, _ in self.pushed])

    def position_of_bound(self, variable: int) -> int | None:
        """Among the parameters. None unless it has a binding."""
        return self._positions.get(variable)

    def position_of_pushed(self, offset: int) -> int:
        return len(self.bindings) + [member.place.offset for member in self.pushed].index(offset)

    def _slot_of(self, variable: Variable) -> DescriptorSlot:
        number = self._module.number
        return DescriptorSlot(number(Decoration.DESCRIPTOR_SET, variable.id), number(Decoration.BINDING, variable.id))

    def blank_push_constants(self) -> Array:
        return np.zeros(self._pushed_size + -self._pushed_size % 4, np.uint8)

    def _binding(self, slot: DescriptorSlot, variables: list[Variable]) -> Binding:
        """Several blocks may share a binding, to see one buffer as different types."""
        first, module = variables[0], self._module
        descriptor, *others = dict.fromkeys(map(self._descriptor_of, variables))
        if others:
            raise BuildError(
                f"Binding {slot.binding} has resources of different kinds. Give each a binding of its own."
            )
        name = module.name(first.id) or first.type.name or f"binding{slot.binding}"
        if descriptor is Descriptor.STORAGE_BUFFER:
            parameter = replace(self._buffer([each.type for each in variables], name), takes_null=True)
            aliases = [module.name(each.id) for each in variables] + list(parameter.aliases)
            read_only = parameter.read_only or all(module.has(Decoration.NON_WRITABLE, each.id) for each in variables)
            parameter = replace(parameter, aliases=list(filter(None, aliases)), read_only=read_only)
        elif descriptor is Descriptor.UNIFORM_BUFFER:
            parameter = self._uniform_block(first, name)
        elif descriptor is Descriptor.SAMPLER:
            parameter = Parameter(name, "sampler", Sampler.kind)
        else:
            parameter = self._image(first, name, descriptor)
        return Binding(slot, descriptor, parameter)

    def _descriptor_of(self, variable: Variable) -> Descriptor:
        type = variable.type
        if type.op == Op.TYPE_STRUCT:
            is_storage = variable.storage == StorageClass.STORAGE_BUFFER or self._module.has(
                Decoration.BUFFER_BLOCK, type.id
            )
            return Descriptor.STORAGE_BUFFER if is_storage else Descriptor.UNIFORM_BUFFER
        if type.op == Op.TYPE_IMAGE:
            return Descriptor.SAMPLED_IMAGE if type.operands[5] == _SAMPLED else Descriptor.STORAGE_IMAGE
        if type.op in (Op.TYPE_SAMPLER, Op.TYPE_SAMPLED_IMAGE):
            return Descriptor.SAMPLER if type.op == Op.TYPE_SAMPLER else Descriptor.COMBINED_IMAGE_SAMPLER
        raise BuildError(
            f"`{self._module.name(variable.id)}` cannot be passed. A binding has one block, image or sampler, "
            "and no array of them."
        )

    def _buffer(self, blocks: list[Type], name: str) -> Parameter:
        """GLSL long had no type narrower than uint, so a block of those takes any array."""
        module, first = self._module, blocks[0]
        members = [(block, number, each) for block in blocks for number, each in enumerate(block.members)]
        elements = {dtype for block in blocks for dtype in _dtypes_in(block)}
        element = elements.pop() if len(elements) == 1 else None
        is_plain = all(len(block.members) == 1 and block.members[0].innermost.dtype for block in blocks)
        names = [module.name(block.id, 0) for block in blocks if len(block.members) == 1]
        return Parameter(
            (len(first.members) == 1 and names[0]) or name,
            f"{_spelled(first.members[0]) if len(first.members) == 1 else 'struct'}[]",
            BUFFER,
            element.name if element and element != np.uint32 else None,
            read_only=all(module.has(Decoration.NON_WRITABLE, block.id, number) for block, number, _ in members),
            is_typedef=not is_plain,
            aliases=[*(block.name for block in blocks), *names],
        )

    def _uniform_block(self, block: Variable, name: str) -> UniformBlock:
        members, elements = self._members_of(block), set(_dtypes_in(block.type))
        if any(member.parameter.kind == BUFFER for member in members):
            raise BuildError(f"The uniform block `{name}` holds a buffer reference. Only push constants can.")
        element = elements.pop() if len(elements) == 1 else None
        only = [members[0].parameter.name] if len(members) == 1 else []
        return UniformBlock(
            name,
            "uniform",
            VALUE,
            element.name if element else None,
            aliases=[block.type.name, *only],
            members=members,
            size=block.type.extent(),
        )

    def _image(self, variable: Variable, name: str, descriptor: Descriptor) -> ImageParameter:
        image = variable.type.element if variable.type.op == Op.TYPE_SAMPLED_IMAGE else variable.type
        _, shape, is_depth, has_layers, has_samples, _, format = image.operands[:7]
        if shape > 2 or is_depth == 1 or has_samples:
            raise BuildError(f"`{name}` cannot be passed. An image is 1D, 2D or 3D, or an array of the first two.")
        prefix = image.element.dtype.kind.strip("f") if image.element.dtype else ""
        noun = {Descriptor.STORAGE_IMAGE: "image", Descriptor.SAMPLED_IMAGE: "texture"}.get(descriptor, "sampler")
        return ImageParameter(
            name,
            f"{prefix}{noun}{shape + 1}D{'Array' if has_layers else ''}",
            Image.kind,
            lanes=shape + 1 + has_layers,
            read_only=noun != "image" or self._module.has(Decoration.NON_WRITABLE, variable.id),
            format=IMAGE_FORMATS[format],
            has_layers=bool(has_layers),
        )

    def _members_of(self, block: Variable) -> list[Member]:
        """Each can also be given as `instance_member`."""
        owners = list(filter(None, [self._module.name(block.id), block.type.name]))
        return [
            Member(replace(parameter, aliases=[f"{owner}_{parameter.name}" for owner in owners]), place)
            for parameter, place in self._flattened(block.type, "", MemberPlace(0))
        ]

    def _flattened(self, type: Type, name: str, place: MemberPlace) -> Iterator[Member]:
        module = self._module
        if type.op == Op.TYPE_STRUCT:
            for number, member in enumerate(type.members):
                own_name = module.name(type.id, number) or f"member{number}"
                own_place = MemberPlace(
                    place.offset + type.offset(number),
                    matrix_stride=module.number(Decoration.MATRIX_STRIDE, type.id, number),
                    is_row_major=module.has(Decoration.ROW_MAJOR, type.id, number),
                )
                yield from self._flattened(member, f"{name}_{own_name}" if name else own_name, own_place)
        elif type.op == Op.TYPE_POINTER:
            yield Member(replace(self._buffer([type.element], name), name=name), place)
        elif type.op != Op.TYPE_ARRAY:
            yield Member(_value(name, type, count=None), place)
        elif not (count := module.literal(type.operands[1])):
            raise BuildError(f"`{name}` cannot be passed, as a specialisation constant gives its length.")
        elif type.element.op in (Op.TYPE_STRUCT, Op.TYPE_ARRAY, Op.TYPE_POINTER):
            for index in range(count):
                own_place = place._replace(offset=place.offset + index * type.stride)
                yield from self._flattened(type.element, f"{name}_{index}", own_place)
        else:
            yield Member(_value(name, type.element, count), place._replace(array_stride=type.stride))


def _value(name: str, type: Type, count: int | None) -> Parameter:
    """A scalar, a vector or a matrix, or an array of `count` of them."""
    if not (dtype := type.innermost.dtype):
        raise BuildError(f"`{name}` has a type that cannot be passed. Declare it as an integer of its width.")
    columns, lanes = _shape_of(type)
    if count is None and columns == 1:
        return Parameter(name, _spelled(type), VALUE, dtype.name, lanes)
    type_name = f"{_spelled(type)}[{count}]" if count else _spelled(type)
    return ArrayOrMatrix(name, type_name, VALUE, dtype.name, lanes, columns=columns, count=count or 1)


def _shape_of(type: Type) -> tuple[int, int]:
    """Its columns, and the lanes of each."""
    if type.op == Op.TYPE_MATRIX:
        return type.operands[1], type.element.operands[1]
    return 1, type.operands[1] if type.op == Op.TYPE_VECTOR else 1


def _spelled(type: Type) -> str:
    if type.op in (Op.TYPE_ARRAY, Op.TYPE_RUNTIME_ARRAY):
        return _spelled(type.element)
    return spelled(dtype, *_shape_of(type)) if (dtype := type.innermost.dtype) else type.name or "struct"


def _dtypes_in(type: Type) -> Iterator[np.dtype[Any] | None]:
    if (innermost := type.innermost).op == Op.TYPE_STRUCT:
        for member in innermost.members:
            yield from _dtypes_in(member)
    else:
        yield innermost.dtype


def _blank(size: int) -> Array:
    return np.zeros(size + -size % _BLOCK_ALIGNMENT, np.uint8)
