"""Find offsets that a Triton kernel computes in 32 bits, and that would wrap in a tensor of 2**31 elements.

No test has such a tensor, so this reads the kernel's types instead, in Triton's first intermediate form (TTIR), which
takes no GPU to make. It looks for a 32-bit product of an index and a factor that is added to a pointer. At each launch,
such a product is reported if the factor is a stride of the tensor that the pointer came from.

Nearly every kernel has some limit of this kind, so two are let be: a program id times a constant, as in `pid * BLOCK`,
and a program id times a size, which is an argument that also bounds a mask or a loop.
"""

import functools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from triton._C.libtriton import ir, passes
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction, create_function_from_signature

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.host.places import located, source_line
from kerncheck.framework.model.enums import Weakness

_TARGET = GPUTarget("cuda", 90, 32)  # the types of integers are the same for all
_OPTIONS = {"debug": False, "sanitize_overflow": False, "enable_fp_fusion": True}  # no checks of Triton's own
_TRITON_FOLDER = f"{Path(triton.__file__).parent}/"


class _Index(Enum):
    LOADED = "a loaded index"
    PROGRAM_ID = "a program id"


class _Factor(NamedTuple):
    """A number that is known at the launch: a constant, times the parameters at these positions."""

    constant: int
    parameters: tuple[int, ...] = ()


class _Product(NamedTuple):
    """One in 32 bits."""

    source: _Index
    factor: _Factor
    file: str
    line: int


_Offset = tuple[int, _Product]  # the position of a pointer parameter, and a product that is added to it


def check_offsets(kernel: Any, arguments: Sequence[Any], named: Mapping[str, Any], context: LaunchContext) -> None:
    """Remark on the offsets of this launch that could wrap. A kernel defined under TRITON_INTERPRET has no TTIR."""
    if not isinstance(kernel, JITFunction) or kernel.is_gluon():
        return
    offsets, values = _reader_of(kernel).offsets_of(arguments, named)
    found = {
        (product.file, product.line): product.source
        for pointer, product in sorted(offsets, key=lambda offset: offset[1].source is _Index.LOADED)
        if _is_stride(product.factor, values[pointer], values)
    }
    if not found:
        return
    places = sorted(found, key=lambda place: (found[place] is not _Index.LOADED, place))
    text = (
        f"{kernel.fn.__name__} multiplies {found[places[0]].value} by a stride in 32 bits, which wraps in a tensor of "
        f"more than 2**31 elements: `{source_line(*places[0])}`. Convert the index first, with `.to(tl.int64)`."
    )
    others = f" See also {', '.join(located(*place) for place in places[1:])}." if places[1:] else ""
    context.remark(Weakness.NARROW_OFFSET, text + others, located(*places[0]))


def _is_stride(factor: _Factor, tensor: Any, values: Sequence[Any]) -> bool:
    numbers = [values[position] for position in factor.parameters]
    if not (isinstance(tensor, torch.Tensor) and all(isinstance(number, int) for number in numbers)):
        return False
    stride = factor.constant * math.prod(numbers)
    return stride > 1 and stride in tensor.stride()


# From a launch to its TTIR.


class _Reader:
    """Reads each specialisation of one kernel once."""

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._backend = kernel, make_backend(_TARGET)
        self._bind = create_function_from_signature(kernel.signature, kernel.params, self._backend)
        self._offsets: dict[str, set[_Offset]] = {}

    def offsets_of(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> tuple[set[_Offset], list[Any]]:
        """Also gives the value of each parameter of the TTIR."""
        named = {name: value for name, value in named.items() if name in self._kernel.arg_names}
        try:
            bound, specialisation, _ = self._bind(*arguments, **named)
        except (TypeError, OverflowError):  # an argument that only the interpreter takes
            return set(), []
        types = tuple(kind for kind, _ in specialisation)
        constants = [value for value, kind in zip(bound.values(), types, strict=True) if kind == "constexpr"]
        if (key := repr((types, constants))) not in self._offsets:
            self._offsets[key] = _Flow(self._ttir(bound, specialisation)).offsets()
        return self._offsets[key], list(_flattened(types, tuple(bound.values())))

    def _ttir(self, bound: Any, specialisation: Any) -> str:
        """With its helpers inlined. Empty if the compiler refuses what the interpreter has run."""
        kernel, backend, context = self._kernel, self._backend, ir.context()
        options, *description = kernel._pack_args(backend, dict(_OPTIONS), bound, specialisation, {})  # noqa: SLF001
        ir.load_dialects(context)
        backend.load_dialects(context)
        try:
            module = ASTSource(kernel, *description).make_ir(
                _TARGET, options, backend.get_codegen_implementation(options), backend.get_module_map(), context
            )
        except (triton.CompilationError, RuntimeError):
            return ""
        manager = ir.pass_manager(context)
        passes.common.add_inliner(manager)
        passes.common.add_canonicalizer(manager)
        manager.run(module, "offsets")
        return str(module)


@functools.lru_cache(maxsize=256)
def _reader_of(kernel: Any) -> _Reader:
    return _Reader(kernel)


def _flattened(kind: Any, value: Any) -> Iterator[Any]:
    """The parameters that one argument becomes."""
    if isinstance(kind, tuple):
        for each in zip(kind, value, strict=True):
            yield from _flattened(*each)
    elif kind.startswith("tensordesc"):
        yield from (value, *value.shape, *value.strides)
    elif kind != "constexpr":
        yield value


# From TTIR to offsets. This reads its text, since the bindings of Triton 3.6 do not give the value of a constant.

_NAME = r"%[\w.$-]+"
_OPERATION = re.compile(rf'\s*(?:({_NAME}(?::\d+)?(?:, {_NAME})*) = )?"?(\w+\.[\w.]+)"?(.*?)(?: loc\((#loc\d*)\))?')
_USE = re.compile(rf"{_NAME}(?:#\d+)?")
_BINDING = re.compile(rf"({_NAME}) = ({_USE.pattern})")
_PARAMETER = re.compile(rf"({_NAME}): ")
_INTEGER = re.compile(r" (?:dense<)?(-?\d+)>? : ")
_OF_INT32, _OF_WIDE_INTEGERS = re.compile(r"[ x]i32>?$"), re.compile(r"[ <x]i(?:32|64)>*$")
_LOCATION = re.compile(r"^(#loc\d*) = (.*)", re.MULTILINE)
_PLACE_OR_ALIAS = re.compile(r'"([^"]+)":(\d+):\d+|(#loc\d*)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")

_LOADS = "tt.load", "tt.descriptor_load", "tt.atomic_rmw", "tt.atomic_cas"
_SAME_NUMBER = "tt.splat", "tt.broadcast", "tt.expand_dims", "arith.extsi"

_Origin = _Index | _Product | int  # an int is the position of a parameter


@dataclass(frozen=True)
class _Value:
    """What is known of a value: all that has gone into it, and the number that it is, if the launch settles that."""

    origins: frozenset[_Origin] = frozenset()
    factor: _Factor | None = None

    @property
    def parameters(self) -> set[int]:
        return {origin for origin in self.origins if isinstance(origin, int)}

    @property
    def is_constant(self) -> bool:
        return self.factor is not None and not self.factor.parameters


def _mixed(values: Iterable[_Value]) -> _Value:
    return _Value(frozenset(origin for value in values for origin in value.origins))


class _Construct(NamedTuple):
    """A loop or a branch."""

    start: int  # its line
    depth: int
    results: list[str]


class _Flow:
    """Follows the values of a kernel through its operations, line by line."""

    def __init__(self, ttir: str) -> None:
        self._lines = ttir.splitlines()
        self._locations = dict(_LOCATION.findall(ttir))
        self._values: defaultdict[str, _Value] = defaultdict(_Value)
        self._open: list[_Construct] = []  # those around the line
        self._carried: defaultdict[tuple[int, int], _Value] = defaultdict(
            _Value
        )  # by a construct's start, and position
        self._offsets: set[_Offset] = set()
        self._sizes: set[int] = set()

    def offsets(self) -> set[_Offset]:
        for _ in range(2):  # the second time, a loop starts with what its end has left
            for number, line in enumerate(self._lines):
                self._read(number, line)
        return {
            (pointer, product)
            for pointer, product in self._offsets
            if product.source is _Index.LOADED or not self._sizes.issuperset(product.factor.parameters)
        }

    def _read(self, number: int, line: str) -> None:
        if line.lstrip().startswith("^") and self._open and self._open[-1].depth == _depth(line):
            self._receive(_PARAMETER.findall(line), self._open[-1].start)  # those of a `while` loop's body
        if not (operation := _OPERATION.fullmatch(line)):
            return
        self._open = [construct for construct in self._open if construct.depth < _depth(line)]
        results, name, rest, location = _names_in(operation[1] or ""), *operation.groups()[1:]
        operands = [self._values[used] for used in _USE.findall(rest)]
        if name == "tt.func":
            is_kernel = rest.startswith(" public")
            for position, parameter in enumerate(_PARAMETER.findall(rest)):
                known = _Value(frozenset({position}), _Factor(1, (position,)))
                self._values[parameter] = known if is_kernel else _Value()
        elif name.startswith("scf."):
            self._control(number, name, rest, results, operands)
        else:
            self._values.update(dict.fromkeys(results, self._result(name, rest, operands, location)))

    def _control(self, number: int, name: str, rest: str, results: list[str], operands: list[_Value]) -> None:
        bindings = _BINDING.findall(rest)
        if name in ("scf.yield", "scf.condition"):
            start, _, results = self._open[-1]
            self._send(operands[1:] if name == "scf.condition" else operands, start)
            self._receive(results, start)
            return
        self._open.append(_Construct(number, _depth(self._lines[number]), results))
        if name == "scf.for":
            (counter, _), *bindings = bindings
            _, first, end, step = operands[:4]
            self._values[counter] = _mixed([first, step])
            self._sizes |= end.parameters
        self._send([self._values[initial] for _, initial in bindings], number)
        self._receive([variable for variable, _ in bindings], number)

    def _send(self, values: Sequence[_Value], start: int) -> None:
        for position, value in enumerate(values):
            self._carried[start, position] = _mixed([self._carried[start, position], value])

    def _receive(self, names: Sequence[str], start: int) -> None:
        self._values.update({name: self._carried[start, position] for position, name in enumerate(names)})

    def _result(self, name: str, rest: str, operands: list[_Value], location: str | None) -> _Value:
        match name:
            case "tt.get_program_id":
                return _Value(frozenset({_Index.PROGRAM_ID}))
            case "arith.constant" if integer := _INTEGER.match(rest):
                return _Value(factor=_Factor(int(integer[1])))
            case "arith.muli":
                return self._product(operands[0], operands[1], location if _OF_INT32.search(rest) else None)
            case "tt.addptr":
                pointer, offset = operands
                products = [origin for origin in offset.origins if isinstance(origin, _Product)]
                self._offsets |= {(base, product) for base in pointer.parameters for product in products}
                return pointer
            case "arith.cmpi":
                if not any(operand.is_constant for operand in operands):  # as in `tl.assume(stride > 0)`
                    self._sizes |= _mixed(operands).parameters
                return _Value()
            case "arith.andi" | "arith.remsi" | "arith.remui" if operands[1].is_constant:  # it is small from here on
                return _Value()
        if name in _LOADS:
            return _Value(frozenset({_Index.LOADED})) if _OF_WIDE_INTEGERS.search(rest) else _Value()
        return operands[0] if name in _SAME_NUMBER else _mixed(operands)

    def _product(self, left: _Value, right: _Value, narrow_at: str | None) -> _Value:
        """`narrow_at` is its location, if it has 32 bits."""
        origins = left.origins | right.origins
        if left.factor and right.factor:
            constant = left.factor.constant * right.factor.constant
            return _Value(origins, _Factor(constant, left.factor.parameters + right.factor.parameters))
        if narrow_at and (factor := left.factor or right.factor) and (place := next(self._places(narrow_at), None)):
            origins |= {_Product(index, factor, *place) for index in _Index if index in origins}
        return _Value(origins)

    def _places(self, location: str) -> Iterator[tuple[str, int]]:
        """Its lines outside Triton's own source: first that in a helper, and then those of the calls."""
        for escaped, line, alias in _PLACE_OR_ALIAS.findall(self._locations.get(location, "")):
            file = os.fsdecode(_ESCAPE.sub(lambda code: bytes([int(code[1], 16)]), escaped.encode()))
            if alias:
                yield from self._places(alias)
            elif not file.startswith(_TRITON_FOLDER):
                yield file, int(line)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _names_in(results: str) -> list[str]:
    """Several results may share a name: `%a:2` is used as `%a#0` and `%a#1`."""
    name, _, count = results.partition(":")
    return [f"{name}#{position}" for position in range(int(count))] if count else _USE.findall(results)
