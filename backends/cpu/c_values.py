"""A C function's signature, and its values as ctypes passes them."""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array

from ..device.signatures import Parameter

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
        names = self.layout.names or ()
        if isinstance(value, np.void) and value.dtype.names and len(value.dtype.names) == len(names):
            value = value.item()
        if isinstance(value, Mapping) and value.keys() == set(names):
            value = tuple(value[name] for name in names)
        try:
            if isinstance(value, tuple) == bool(names):
                return np.array([value], self.layout)
        except (ValueError, TypeError, OverflowError):
            pass
        wanted = f"a dictionary or a tuple of {', '.join(names)}" if names else "a complex number"
        raise TypeError(f"needs {wanted}, and got {value!r}")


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
