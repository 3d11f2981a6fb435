"""A shader's specialisation constants, and what follows from them: its local size, and the lengths of its arrays."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.model.errors import UsageError

from ..device.launch import Extents
from ..device.signatures import VALUE, Parameter
from ..glsl.parameters import spelled
from .opcodes import BuiltIn, Decoration, Mode, Op, StorageClass
from .spirv import Instruction, Module, Type

# Vulkan allows no arithmetic on floats here.
_OPERATIONS: dict[tuple[Op, ...], Callable[..., Any]] = {
    (Op.U_CONVERT, Op.S_CONVERT): int,
    (Op.S_NEGATE,): operator.neg,
    (Op.NOT,): operator.invert,
    (Op.LOGICAL_NOT,): operator.not_,
    (Op.I_ADD,): operator.add,
    (Op.I_SUB,): operator.sub,
    (Op.I_MUL,): operator.mul,
    (Op.U_DIV, Op.S_DIV): lambda a, b: b and math.trunc(a / b),
    (Op.U_MOD, Op.S_MOD, Op.S_REM): lambda a, b: b and a % b,
    (Op.SHIFT_RIGHT_LOGICAL, Op.SHIFT_RIGHT_ARITHMETIC): lambda a, b: a >> b % 64,
    (Op.SHIFT_LEFT_LOGICAL,): lambda a, b: a << b % 64,
    (Op.BITWISE_OR, Op.LOGICAL_OR): operator.or_,
    (Op.BITWISE_AND, Op.LOGICAL_AND): operator.and_,
    (Op.BITWISE_XOR,): operator.xor,
    (Op.I_EQUAL, Op.LOGICAL_EQUAL): operator.eq,
    (Op.I_NOT_EQUAL, Op.LOGICAL_NOT_EQUAL): operator.ne,
    (Op.U_GREATER_THAN, Op.S_GREATER_THAN): operator.gt,
    (Op.U_GREATER_THAN_EQUAL, Op.S_GREATER_THAN_EQUAL): operator.ge,
    (Op.U_LESS_THAN, Op.S_LESS_THAN): operator.lt,
    (Op.U_LESS_THAN_EQUAL, Op.S_LESS_THAN_EQUAL): operator.le,
    (Op.SELECT,): lambda condition, a, b: a if condition else b,
}

Values = tuple[tuple[int, bytes], ...]  # for each constant, its id and its bytes


class _Constant(NamedTuple):
    parameter: Parameter
    default: bytes


class Constants:
    """Those that a module declares.

    A shader may give one id to a named constant and to its local size, which GLSL lets default to 1. The named default
    then holds for both, as the author means them to be equal.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._by_id: dict[int, _Constant] = {}
        self._ids: dict[str, int] = {}  # by their names
        declared = [value for value in module.values if module.has(Decoration.SPEC_ID, value)]
        for value in sorted(declared, key=lambda value: bool(module.name(value))):
            id, dtype, name = module.number(Decoration.SPEC_ID, value), module.type_of(value).dtype, module.name(value)
            assert dtype
            parameter = Parameter(name or f"constant_id={id}", spelled(dtype), VALUE, dtype.name)
            self._by_id[id] = _Constant(parameter, _bytes_of(module.values[value])[: dtype.itemsize])
            self._ids |= {name: id} if name else {}

    def values(self, given: object, local_size: Extents | None) -> Values:
        """Of all of them, in a launch. Raises UsageError."""
        if not isinstance(given, Mapping):
            raise UsageError(f"constants is a dict, from a name or an id to a value; got {given!r}.")
        values = dict(self._converted(key, value) for key, value in given.items())
        for size, value in zip(local_size or (), _local_size_values(self._module), strict=False):
            if self._module.has(Decoration.SPEC_ID, value):
                values.setdefault(*self._converted(self._module.number(Decoration.SPEC_ID, value), size))
        return tuple((id, values.get(id, constant.default)) for id, constant in self._by_id.items())

    def _converted(self, key: Any, value: object) -> tuple[int, bytes]:
        if (id := self._ids.get(key, key)) not in self._by_id:
            known = ", ".join(f"{each.parameter.name} ({id})" for id, each in sorted(self._by_id.items()))
            raise UsageError(f"The shader has no specialisation constant {key!r}. It has: {known or 'none'}.")
        parameter = self._by_id[id].parameter
        try:
            return int(id), parameter.convert(value).tobytes()
        except TypeError as error:
            raise UsageError(f"The specialisation constant `{parameter}` {error}.") from None


class Specialised:
    """A module's integers, once its constants have these values. Raises UsageError if an array is left empty."""

    def __init__(self, module: Module, values: Values) -> None:
        self._module, self._given = module, dict(values)
        self.integer = functools.cache(self._evaluated)
        sizes = _local_size_values(module)
        fixed = (mode[1:] for mode in module.modes if mode[0] == Mode.LOCAL_SIZE)
        self.local_size: Extents = tuple(map(self.integer, sizes)) if sizes else next(fixed)
        lengths = [self.length_of(each) for each in module.types.values() if each.op == Op.TYPE_ARRAY]
        if min(*self.local_size, *lengths) < 1:
            raise UsageError("With these constants, an array or the local size is not 1 or more. Set constants={...}.")

    @property
    def shared_bytes(self) -> int:
        """Without any padding. Blocks there lie over each other."""
        module = self._module
        shared = [
            each.type for each in module.variables if each.storage == StorageClass.WORKGROUP and each.id in module.used
        ]
        sizes = [0, *map(self._size_of, shared)]
        return max(sizes) if any(module.has(Decoration.BLOCK, each.id) for each in shared) else sum(sizes)

    def length_of(self, type: Type) -> int:
        """Of an array, a vector or a matrix."""
        return int(self.integer(type.operands[1])) if type.op == Op.TYPE_ARRAY else type.operands[1]

    def _size_of(self, type: Type) -> int:
        if type.op == Op.TYPE_STRUCT:
            return sum(map(self._size_of, type.members))
        return self.length_of(type) * self._size_of(type.element) if type.has_elements else type.extent() or 4

    def _evaluated(self, value: int) -> Any:
        """An integer, or a list for a vector."""
        module = self._module
        instruction, dtype = module.values[value], module.type_of(value).innermost.dtype
        if instruction.op in (Op.CONSTANT_COMPOSITE, Op.SPEC_CONSTANT_COMPOSITE):
            return [self.integer(part) for part in instruction.operands[2:]]
        assert dtype
        if instruction.op == Op.SPEC_CONSTANT_OP:
            return np.array(self._computed(*instruction.operands[2:]), object).astype(np.int64).astype(dtype).tolist()
        is_given = module.has(Decoration.SPEC_ID, value)
        content = self._given[module.number(Decoration.SPEC_ID, value)] if is_given else _bytes_of(instruction)
        return np.frombuffer(content.ljust(8, b"\0"), dtype)[0].item()

    def _computed(self, op: int, *operands: int) -> Any:
        if op == Op.COMPOSITE_EXTRACT:
            return functools.reduce(operator.getitem, operands[1:], self.integer(operands[0]))
        if op == Op.VECTOR_SHUFFLE:
            lanes = [*self.integer(operands[0]), *self.integer(operands[1])]
            return [lanes[lane] for lane in operands[2:]]
        function = next(function for ops, function in _OPERATIONS.items() if op in ops)
        return np.frompyfunc(function, len(operands), 1)(*map(self.integer, operands))


def _bytes_of(constant: Instruction) -> bytes:
    is_true = constant.op in (Op.CONSTANT_TRUE, Op.SPEC_CONSTANT_TRUE)
    return np.array(constant.operands[2:] or [is_true], "<u4").tobytes()


def _local_size_values(module: Module) -> tuple[int, ...]:
    """The constants that give it. There are none if it is given as plain numbers."""
    if built_in := module.built_in(BuiltIn.WORKGROUP_SIZE):
        return module.values[built_in].operands[2:]
    return next((mode[1:] for mode in module.modes if mode[0] == Mode.LOCAL_SIZE_ID), ())
