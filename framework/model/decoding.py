"""Dataclasses from JSON, with their types checked by msgspec.

Only a process that reads records imports this. A worker just writes them, and should start quickly.
"""

import json
from collections.abc import Collection
from dataclasses import MISSING, Field, fields
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

# What reading a damaged line may raise. msgspec's errors are ValueErrors only in its later releases.
DAMAGE = msgspec.DecodeError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError


def json_of(line: bytes) -> Any:
    """Unchecked. Raises one of DAMAGE if it is no JSON."""
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:  # Python's json also writes NaN, Infinity and lone surrogates, and reads them
        return json.loads(line.decode())


class Decoder(Generic[T]):
    """Makes one dataclass, whose last fields may be left `unstored`. Its methods raise one of DAMAGE.

    It goes by way of a Struct with the same fields. That refuses a garbled key, whose value would otherwise be lost in
    silence, and fills in defaults several times faster than msgspec does for a dataclass.
    """

    def __init__(self, kind: type[T], unstored: Collection[str] = ()) -> None:
        declared = fields(kind)  # type: ignore[arg-type]
        stored = [_as_struct_field(each) for each in declared if each.name not in unstored]
        assert {each.name for each in declared[len(stored) :]} == set(unstored), "values are passed by position"
        self._kind = kind
        self._struct = msgspec.defstruct(kind.__name__, stored, forbid_unknown_fields=True)
        self._decode = msgspec.json.Decoder(self._struct).decode

    def from_json(self, record: object) -> T:
        return self._kind(*msgspec.structs.astuple(msgspec.convert(record, self._struct)))

    def from_line(self, line: bytes) -> T:
        try:
            return self._kind(*msgspec.structs.astuple(self._decode(line)))
        except msgspec.DecodeError:
            return self.from_json(json_of(line))


def _as_struct_field(field: Field[Any]) -> tuple[str, Any, Any]:
    if field.default_factory is not MISSING:
        return field.name, field.type, msgspec.field(default_factory=field.default_factory)
    return field.name, field.type, msgspec.NODEFAULT if field.default is MISSING else field.default
