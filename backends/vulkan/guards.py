"""Edits to a shader's SPIR-V that show what its driver would hide.

A driver may drop a write outside an array, and give 0 for such a read. So each index first goes through a function that
holds it against the array's length, and notes a stray one. The access then goes somewhere harmless: for a buffer into
the guard band behind it, and for any other array to its first element. The band is bound with the buffer, so `length()`
is answered from the notes.

A new entry point calls the old one. Before, it fills `shared` memory: under `dirty` with that, and otherwise with
zeros, so that no launch depends on what an earlier one has left. Afterwards, a last loop tells whether llvmpipe has cut
the others short, as `skip_cut_loops` explains.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..device.memory import LOCAL_DIRTS
from .interface import DescriptorSlot, ModuleInterface
from .notes import Site, SiteWord, Word, first_word_of
from .opcodes import POINTER_OPERANDS, BuiltIn, Decoration, Op, Scope, StorageClass
from .spirv import Instruction, Line, Module, Type, Variable
from .writer import Writer

_VULKAN_MEMORY_MODEL = 3  # in which the scope of the device is a feature of its own
_ORDERS_SHARED_MEMORY = 0x108  # acquire and release, on the memory of the work group


class GuardedModule(NamedTuple):
    code: bytes
    sites: Sequence[Site]
    has_shared_memory: bool


def guarded(
    module: Module, interface: ModuleInterface, notes_slot: DescriptorSlot, has_last_loop: bool
) -> GuardedModule:
    editor = _Editor(module, interface, notes_slot)
    editor.copy_code()
    editor.add_check()
    editor.add_entry_point(has_last_loop)
    return GuardedModule(editor.writer.assembled(), editor.sites, bool(editor.shared))


class _Path(NamedTuple):
    """A pointer: a variable, a function's parameter or a buffer reference, and the indices that lead from that."""

    root: int
    indices: tuple[int, ...] = ()


class _Editor:
    def __init__(self, module: Module, interface: ModuleInterface, notes_slot: DescriptorSlot) -> None:
        self._module, self._interface, self.writer = module, interface, Writer(module)
        self.sites: list[Site] = []
        self.shared = [
            each
            for each in module.variables
            if each.storage == StorageClass.WORKGROUP
            and each.id in module.used
            and not _has_initial_value(module, each)
        ]
        self._notes, self._check = self._declare_notes(notes_slot), self.writer.new_id()
        self._line: Line | None = None

    # The shader's own code.

    def copy_code(self) -> None:
        for instruction in self._module.code:
            op, operands = instruction.op, list(instruction.operands)
            if op == Op.LINE:
                self._line = self._module.line(instruction)
            for position, writes in POINTER_OPERANDS.get(op, {}).items():
                operands[position] = self._checked_pointer(operands[position], writes)
            if op in (Op.VECTOR_EXTRACT_DYNAMIC, Op.VECTOR_INSERT_DYNAMIC):
                site = Site("", self._module.type_of(operands[2]), self._line, writes=op == Op.VECTOR_INSERT_DYNAMIC)
                operands[-1] = self._checked_index(operands[-1], site, _Path(operands[2]))
            if op == Op.ARRAY_LENGTH and (length := self._true_length(*operands[2:])):
                op, operands = Op.COPY_OBJECT, [*operands[:2], length]
            self.writer.do(op, *operands)

    def _path_of(self, pointer: int) -> _Path | None:
        """None for one that was computed."""
        op, operands = self._module.values.get(pointer, (None, ()))
        if op in (Op.VARIABLE, Op.FUNCTION_PARAMETER, Op.LOAD):
            return _Path(pointer)
        if op in (Op.ACCESS_CHAIN, Op.IN_BOUNDS_ACCESS_CHAIN, Op.COPY_OBJECT) and (base := self._path_of(operands[2])):
            return _Path(base.root, base.indices + operands[3:])
        return None

    def _checked_pointer(self, pointer: int, writes: bool) -> int:
        module = self._module
        if not (path := self._path_of(pointer)):
            return pointer
        type, name, indices = module.type_of(path.root).element, self._name_of(path.root), list(path.indices)
        for position, index in enumerate(path.indices):
            if type.op == Op.TYPE_STRUCT:
                member = module.literal(index) or 0
                type, name = type.members[member], _joined(name, module.name(type.id, member))
            elif type.has_elements:
                indices[position] = self._checked_index(index, Site(name, type, self._line, writes), path)
                type = type.element
        if tuple(indices) == path.indices:
            return pointer
        return self.writer.value(Op.ACCESS_CHAIN, module.type_of(pointer).id, path.root, *indices)

    def _name_of(self, root: int) -> str:
        if self._module.values[root].op == Op.LOAD and (argument := self._argument_behind(root)) is not None:
            return self._interface.parameters[argument].name
        return self._module.name(root)

    def _checked_index(self, index: int, site: Site, path: _Path) -> int:
        module, writer, array = self._module, self.writer, site.array
        if array.op == Op.TYPE_RUNTIME_ARRAY:
            if (argument := self._argument_behind(path.root)) is None:
                return index
            reach = self._reach_of(module.type_of(path.root).element, path.indices)
            first_word = self._add(site._replace(argument=argument, reach=reach))
            length = fallback = self._note(first_word + SiteWord.LENGTH)
        else:
            fixed_length = module.literal(array.operands[1]) if array.op == Op.TYPE_ARRAY else array.operands[1]
            if fixed_length and module.literal(index) in range(fixed_length):
                return index
            first_word, length, fallback = self._add(site), self._length_of(array), writer.number(0)
        arguments = self._unsigned(index), length, fallback, writer.number(first_word)
        return writer.value(Op.FUNCTION_CALL, writer.uint, self._check, *arguments)

    def _reach_of(self, type: Type, indices: Sequence[int]) -> int:
        """The end of what the indices lead to, if those into arrays without a length, or not constant, are 0."""
        if not indices:
            return type.extent()
        known = self._module.literal(indices[0]) or 0
        if type.op == Op.TYPE_STRUCT:
            return type.offset(known) + self._reach_of(type.members[known], indices[1:])
        step = type.element.extent() if type.op == Op.TYPE_VECTOR else type.stride
        start = 0 if type.op == Op.TYPE_RUNTIME_ARRAY else known * step
        return start + self._reach_of(type.element, indices[1:])

    def _argument_behind(self, root: int) -> int | None:
        """The position of the buffer that it points to. A reference is known only if it comes straight from there."""
        op, operands = self._module.values[root]
        if op == Op.LOAD and (path := self._path_of(operands[2])) and all(map(self._is_literal, path.indices)):
            pushed = self._module.type_of(path.root)
            if pushed.operands[0] == StorageClass.PUSH_CONSTANT:
                end = self._reach_of(pushed.element, path.indices)
                return self._interface.position_of_pushed(end - self._module.type_of(root).extent())
        return self._interface.position_of_bound(root)

    def _is_literal(self, index: int) -> bool:
        return self._module.literal(index) is not None

    def _true_length(self, block: int, member: int) -> int | None:
        if (argument := self._argument_behind(block)) is None:
            return None
        type = self._module.type_of(block).element
        array = type.members[member]
        site = Site("", array, None, argument=argument, reach=type.offset(member) + array.stride)
        return self._note(self._add(site) + SiteWord.LENGTH)

    def _add(self, site: Site) -> int:
        self.sites.append(site)
        return first_word_of(len(self.sites) - 1)

    # The code that is added.

    def add_check(self) -> None:
        """Its result is the index, or else the fallback."""
        writer, uint = self.writer, self.writer.uint
        model = next(each.operands[1] for each in self._module.headings if each.op == Op.MEMORY_MODEL)
        scope = writer.number(Scope.QUEUE_FAMILY if model == _VULKAN_MEMORY_MODEL else Scope.DEVICE)
        with writer.function(self._check, uint, uint, uint, uint, uint) as (index, length, fallback, first_word):
            is_stray = writer.value(Op.U_GREATER_THAN_EQUAL, writer.bool, index, length)
            with writer.only_if(is_stray):
                for op, word in (Op.ATOMIC_U_MIN, SiteWord.LOWEST), (Op.ATOMIC_U_MAX, SiteWord.HIGHEST):
                    place = self._place_in_notes(writer.value(Op.I_ADD, uint, first_word, writer.number(word)))
                    writer.value(op, uint, place, scope, writer.number(0), index)
            writer.do(Op.RETURN_VALUE, writer.value(Op.SELECT, uint, is_stray, fallback, index))

    def add_entry_point(self, has_last_loop: bool) -> None:
        writer, old = self.writer, self._module.entry
        listed = [self._notes] if writer.version >= (1, 4) else []  # before that, an entry point lists only its inputs
        with writer.function(new := writer.new_id(), writer.void):
            if self.shared:
                listed.append(index := self._invocation_index())
                self._fill_shared_memory(writer.value(Op.LOAD, writer.uint, index))
            writer.value(Op.FUNCTION_CALL, writer.void, old.operands[1])
            if has_last_loop:
                self._last_loop()
            writer.do(Op.RETURN)
        already_listed = old.operands[3 + len(self._module.entry_name.encode()) // 4 :]
        listed = [variable for variable in listed if variable not in already_listed]
        for position, (op, operands) in enumerate(writer.headings):
            if op == Op.ENTRY_POINT:
                writer.headings[position] = Instruction(op, (operands[0], new, *operands[2:], *listed))
            elif op in (Op.EXECUTION_MODE, Op.EXECUTION_MODE_ID):
                writer.headings[position] = Instruction(op, (new, *operands[1:]))

    def _invocation_index(self) -> int:
        if not (variable := self._module.built_in(BuiltIn.LOCAL_INVOCATION_INDEX)):
            variable = self.writer.variable(self.writer.uint, StorageClass.INPUT)
            self.writer.decorate(variable, Decoration.BUILT_IN, BuiltIn.LOCAL_INVOCATION_INDEX)
        return variable

    def _fill_shared_memory(self, invocation: int) -> None:
        """The invocations of a work group take its scalars in turn."""
        writer, uint = self.writer, self.writer.uint
        dirt, group_size = self._note(Word.DIRT), self._note(Word.GROUP_SIZE)
        for variable in self.shared:
            for steps, scalar in _scalars_in(variable.type):
                lengths = [self._length_of(step) for step in steps if isinstance(step, Type)]
                count = functools.reduce(functools.partial(writer.value, Op.I_MUL, uint), lengths, writer.number(1))
                content = self._filled_with(dirt, scalar)
                with writer.loop(invocation, count, group_size) as number:
                    pointer = writer.pointer_to(scalar.id, StorageClass.WORKGROUP)
                    indices = list(self._indices_of(number, steps))
                    writer.do(Op.STORE, writer.value(Op.ACCESS_CHAIN, pointer, variable.id, *indices), content)
        group = writer.number(Scope.WORKGROUP)
        writer.do(Op.CONTROL_BARRIER, group, group, writer.number(_ORDERS_SHARED_MEMORY))

    def _indices_of(self, number: int, steps: Sequence[Type | int]) -> Iterator[int]:
        """Those that lead to the scalar with this number."""
        writer = self.writer
        for step in steps:
            if isinstance(step, Type):
                yield writer.value(Op.U_MOD, writer.uint, number, length := self._length_of(step))
                number = writer.value(Op.U_DIV, writer.uint, number, length)
            else:
                yield writer.number(step)

    def _filled_with(self, dirt: int, scalar: Type) -> int:
        """A scalar that has this byte throughout."""
        writer = self.writer
        if scalar.op == Op.TYPE_BOOL:
            return writer.value(Op.I_NOT_EQUAL, writer.bool, dirt, writer.number(0))
        value = writer.constant(Op.CONSTANT, scalar.id, *_words_of(scalar, 0))
        for byte in LOCAL_DIRTS:
            is_chosen = writer.value(Op.I_EQUAL, writer.bool, dirt, writer.number(byte))
            filled = writer.constant(Op.CONSTANT, scalar.id, *_words_of(scalar, byte))
            value = writer.value(Op.SELECT, scalar.id, is_chosen, filled, value)
        return value

    def _last_loop(self) -> None:
        writer, turns = self.writer, self._note(Word.TURNS)
        with writer.loop(writer.number(0), turns, writer.number(1)) as turn:
            pass
        with writer.only_if(writer.value(Op.U_LESS_THAN, writer.bool, turn, turns)):
            writer.do(Op.STORE, self._place_in_notes(writer.number(Word.WAS_CUT)), writer.number(1))

    # What both need.

    def _declare_notes(self, slot: DescriptorSlot) -> int:
        writer = self.writer
        writer.decorate(words := writer.new_type(Op.TYPE_RUNTIME_ARRAY, writer.uint), Decoration.ARRAY_STRIDE, 4)
        writer.decorate(block := writer.new_type(Op.TYPE_STRUCT, words), Decoration.BLOCK)
        writer.headings.append(Instruction(Op.MEMBER_DECORATE, (block, 0, Decoration.OFFSET, 0)))
        writer.decorate(
            notes := writer.variable(block, StorageClass.STORAGE_BUFFER), Decoration.DESCRIPTOR_SET, slot.set
        )
        writer.decorate(notes, Decoration.BINDING, slot.binding)
        return notes

    def _place_in_notes(self, index: int) -> int:
        writer = self.writer
        pointer = writer.pointer_to(writer.uint, StorageClass.STORAGE_BUFFER)
        return writer.value(Op.ACCESS_CHAIN, pointer, self._notes, writer.number(0), index)

    def _note(self, word: int) -> int:
        return self.writer.value(Op.LOAD, self.writer.uint, self._place_in_notes(self.writer.number(word)))

    def _length_of(self, type: Type) -> int:
        return self._unsigned(type.operands[1]) if type.op == Op.TYPE_ARRAY else self.writer.number(type.operands[1])

    def _unsigned(self, integer: int) -> int:
        """SPIR-V takes an index of any width as signed."""
        writer, type = self.writer, self._module.type_of(integer)
        if type.id == writer.uint:
            return integer
        return writer.value(Op.BITCAST if type.operands[0] == 32 else Op.S_CONVERT, writer.uint, integer)


def _has_initial_value(module: Module, variable: Variable) -> bool:
    return len(module.values[variable.id].operands) > 3


def _joined(owner: str, member: str) -> str:
    return ".".join(filter(None, [owner, member]))


def _scalars_in(type: Type) -> Iterator[tuple[tuple[Type | int, ...], Type]]:
    """Each kind of scalar, with the steps that lead to it: the numbers of members, and types that have elements."""
    if type.op in (Op.TYPE_BOOL, Op.TYPE_INT, Op.TYPE_FLOAT):
        yield (), type
    elif type.has_elements:
        yield from (((type, *steps), scalar) for steps, scalar in _scalars_in(type.element))
    elif type.op == Op.TYPE_STRUCT:
        for number, member in enumerate(type.members):
            yield from (((number, *steps), scalar) for steps, scalar in _scalars_in(member))


def _words_of(scalar: Type, byte: int) -> list[int]:
    """A constant of less than a word is extended by its sign, if it is a signed integer."""
    size, is_signed = scalar.extent(), scalar.op == Op.TYPE_INT and bool(scalar.operands[1])
    word = int.from_bytes([byte] * min(size, 4), signed=is_signed) % 2**32
    return [word] * max(size // 4, 1)
