"""A C function's signature, and its values as ctypes passes them."""

import ctypes
import functools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array

from ..device.signatures import VALUE, Parameter

ENTRY = "kerncheck_entry"  # a pointer that is added to a source, for a function that has no symbol of its own


@dataclass(frozen=True)
class Signature:
    symbol: str  # the function's, or ENTRY
    parameters: Sequence[Parameter]
    result: np.dtype[Any] | None

    def function_in(self, library: ctypes.CDLL) -> Any:
        """Raises AttributeError or ValueError if it has no such symbol."""
        pointer = ctypes.CFUNCTYPE(None if self.result is None else c_type(self.result))
        return pointer.in_dll(library, ENTRY) if self.symbol == ENTRY else pointer((self.symbol, library))

    def from_c(self, returned: Any) -> Any:
        """As a NumPy scalar."""
        if self.result is None:
            return None
        if isinstance(returned, ctypes.Structure):
            return np.frombuffer(bytearray(returned), self.result)[0]
        return self.result.type(returned)


@dataclass(frozen=True)
class StructParameter(Parameter):
    """A struct or a complex number, by value."""

    layout: np.dtype[Any] = field(kw_only=True)

    def convert(self, value: Any) -> Array:
        is_number = isinstance(value, np.generic) and not isinstance(value, np.void)
        if is_number and self.layout.names and value.itemsize == self.layout.itemsize:
            return np.array([value]).view(self.layout)  # as for `struct { uint16_t bits; }`
        return np.array([_converted(value, self.layout)], self.layout)


def _converted(value: Any, layout: np.dtype[Any]) -> Any:
    """NumPy alone would repeat a short list, and cut a float to an integer. Raises TypeError."""
    if layout.subdtype:
        if not (isinstance(value, tuple | list | np.ndarray) and len(value) == layout.shape[0]):
            raise TypeError(f"needs an array of shape {layout.shape}, and got {value!r}")
        inner = np.dtype((layout.base, layout.shape[1:]))
        return [_converted(item, inner) for item in value]
    if layout.kind == "c" and isinstance(value, numbers.Number):
        return value
    if not (names := layout.names):
        return Parameter("", "", VALUE, layout.name).convert(value)[0]
    if isinstance(value, Mapping) and value.keys() == set(names):
        value = [value[name] for name in names]
    if isinstance(value, np.void) and value.dtype.names:
        value = [value[name] for name in value.dtype.names]
    if not (isinstance(value, tuple | list) and len(value) == len(names)):
        raise TypeError(f"needs a dictionary or a tuple of {', '.join(names)}, and got {value!r}")
    fields = []
    for index, name in enumerate(names):
        try:
            fields.append(_converted(value[index], layout[name]))
        except TypeError as error:
            raise TypeError(f"in `{name}` {error}") from None
    return tuple(fields)


def to_c(value: Array) -> Any:
    return c_type(value.dtype).from_buffer_copy(value.tobytes())


@functools.cache
def c_type(dtype: np.dtype[Any]) -> Any:
    """NumPy's own conversion makes fields of a struct's padding, which moves floats into other registers."""
    if dtype.subdtype:
        return c_type(dtype.base) * (dtype.itemsize // dtype.base.itemsize)
    if dtype.kind == "c":
        return c_type(np.dtype([("real", np.finfo(dtype).dtype), ("imaginary", np.finfo(dtype).dtype)]))
    if dtype.names:
        return type("Struct", (ctypes.Structure,), {"_fields_": [(name, c_type(dtype[name])) for name in dtype.names]})
    return ctypes.c_longdouble if dtype.char == "g" else np.ctypeslib.as_ctypes_type(dtype)
