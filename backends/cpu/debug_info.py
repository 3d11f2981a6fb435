"""The functions that a library defines, as its compiler has described them."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

from kerncheck.framework.errors import BuildError

from .c_types import CType, name_of, tag_of
from .c_values import ENTRY, Signature

_SCOPES = ("namespace", "structure_type", "class_type")


@dataclass(frozen=True)
class Definition:
    name: str  # with its namespaces and classes
    symbol: str
    entry: DIE
    declaration: DIE  # in C++ that may be another entry, with the name and the result

    def __str__(self) -> str:
        return f"{self.name}({', '.join(_types_of(self.entry))})"

    def is_called(self, name: str) -> bool:
        """It may leave out the outer scopes."""
        return f"::{self.name}".replace(" ", "").endswith(f"::{name}".replace(" ", ""))

    def signature(self, symbol: str = "") -> Signature:
        parameters = [
            CType.of(entry).as_parameter(name_of(entry) or f"argument{position}")
            for position, entry in enumerate(_parameters(self.entry), start=1)
        ]
        result = CType.of(self.entry if "DW_AT_type" in self.entry.attributes else self.declaration)
        if result.tag in ("structure_type", "class_type", "union_type") and result.by_value() is None:
            raise BuildError(f"Its result, `{result.spelled()}`, is no number, nor a plain struct of numbers.")
        return Signature(
            symbol or self.symbol, parameters, np.dtype(np.uintp) if result.is_pointer else result.by_value()
        )


class DebugInfo:
    def __init__(self, library: bytes) -> None:
        self._names: dict[int, str] = {}
        self._functions: list[DIE] = []
        self._entry: DIE | None = None
        for unit in ELFFile(io.BytesIO(library)).get_dwarf_info().iter_CUs():
            self._read(unit.get_top_DIE(), "")

    def definitions(self) -> list[Definition]:
        """One that several files include is listed once."""
        found = (self._definition(entry) for entry in self._functions)
        return list({str(definition): definition for definition in found}.values())

    def behind_entry(self, name: str) -> Definition | None:
        """The function that the entry points to. Its overloads and other instances have other types."""
        assert self._entry
        wanted = CType.of(self._entry).inner.entry
        assert wanted
        alike = (each for each in self.definitions() if _stem(each.name) == _stem(name))
        return next((each for each in alike if _types_of(each.entry) == _types_of(wanted)), None)

    def _read(self, scope: DIE, prefix: str) -> None:
        for entry in scope.iter_children():
            name = name_of(entry)
            if tag_of(entry) in _SCOPES:
                self._read(entry, f"{prefix}{name}::" if name else prefix)
            elif name == ENTRY and "DW_AT_type" in entry.attributes:
                self._entry = entry
            elif tag_of(entry) == "subprogram":
                self._names[entry.offset] = prefix + name
                # An inlined or a cloned copy points to the original, which has the names.
                if not {"DW_AT_declaration", "DW_AT_abstract_origin", "DW_AT_artificial"} & entry.attributes.keys():
                    self._functions.append(entry)

    def _definition(self, entry: DIE) -> Definition:
        is_declared = "DW_AT_specification" in entry.attributes
        declaration = entry.get_DIE_from_attribute("DW_AT_specification") if is_declared else entry
        symbol = name_of(entry, "DW_AT_linkage_name") or name_of(declaration, "DW_AT_linkage_name")
        name = self._names.get(declaration.offset, name_of(declaration))
        return Definition(name, symbol or name_of(declaration), entry, declaration)


def _parameters(function: DIE) -> Iterator[DIE]:
    for child in function.iter_children():
        if tag_of(child) == "formal_parameter":
            yield child
        elif tag_of(child) == "GNU_formal_parameter_pack":
            yield from _parameters(child)


def _types_of(function: DIE) -> list[str]:
    return [CType.of(parameter).spelled(resolved=True) for parameter in _parameters(function)]


def _stem(name: str) -> str:
    """Without its scopes, its template arguments and its parameters."""
    depth, outside = 0, ""
    for character in name.partition("(")[0]:
        depth += character == "<"
        outside += "" if depth else character
        depth -= character == ">"
    return outside.rpartition("::")[2].strip()
