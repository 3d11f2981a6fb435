"""A kernel's signature, and the check of each argument against it."""

import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array, can_hold, element_type, is_float, is_real

BUFFER, VALUE = "buffer", "value"  # the kinds of parameter that every backend has
TABLE = "table"  # a pointer to pointers

_INTEGERS = {"int32", "uint32", "int64", "uint64"}


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, against which its argument is checked.

    `type_name` is as the kernel's language spells it. `kind` is "buffer", "value" or that of an `Argument`. `element`
    names a NumPy type, or is None for a typedef, a struct or plain bytes. `lanes` is the width of a vector.
    `over_aligned` says that a pointer's type may demand more alignment than the array's elements do. A buffer that
    `takes_null` can be given None, and one that `takes_address` a `np.uintp`. If `element` is known through a typedef,
    only floats of another width are refused. `aliases` are other names by which it can be given.
    """

    name: str
    type_name: str
    kind: str
    element: str | None = None
    lanes: int = 1
    read_only: bool = False
    over_aligned: bool = False
    qualifiers: str = ""  # what its declaration has before `type_name`, if the backend needs that
    takes_null: bool = False
    is_typedef: bool = False
    aliases: Sequence[str] = ()
    takes_address: bool = False

    def __str__(self) -> str:
        return f"{self.type_name} {self.name}"

    def check_elements(self, dtype: np.dtype[Any]) -> None:
        """Raises TypeError."""
        if self.element is None or dtype == self.element:
            return
        # No kernel language has these, so they travel as integers of their width.
        has_no_type = dtype.kind == "b" or dtype.type.__module__ == "ml_dtypes"
        element = element_type(self.element)
        if self.is_typedef and not dtype.kind == element.kind == "f":
            return
        if has_no_type and element.kind in "iu" and element.itemsize == dtype.itemsize:
            return
        if dtype.kind == "c" and np.finfo(dtype).dtype == element:
            return
        library = "ml_dtypes" if element.type.__module__ == "ml_dtypes" else "np"
        raise TypeError(f"needs {element} elements, and got {dtype}. Convert with .astype({library}.{element})")

    def convert(self, value: Any) -> Array:
        """A number, or a sequence of them for a vector, in the declared type. Raises TypeError."""
        if type(value) in (int, bool) and self.element in _INTEGERS and self.lanes == 1:
            with suppress(OverflowError):  # most values are such, and need none of the questions below
                return np.array([value], self.element)
        if self.element is None:
            if not isinstance(value, np.generic):
                raise TypeError("has a type whose layout is unknown here. Pass a NumPy scalar with the same bytes")
            return np.array([value])
        if isinstance(value, np.void) and value.nbytes == self._size:  # a record of the lanes
            return np.frombuffer(value.tobytes(), self.element, self.lanes)
        is_narrow_float = isinstance(value, np.generic) and is_float(value.dtype) and value.itemsize <= 2
        if is_narrow_float and self.is_typedef and "int" in self.element and value.itemsize == self._size:
            return np.array([value]).view(self.element)  # as in `typedef ushort bf16`
        if self.lanes == 2 and isinstance(value, complex | np.complexfloating):
            value = value.real, value.imag
        items = list(value) if self.lanes > 1 and isinstance(value, tuple | list | np.ndarray) else [value]
        holds_floats = "float" in self.element
        if len(items) != self.lanes or not all(map(_is_number if holds_floats else _is_whole, items)):
            noun = "number" if holds_floats else "integer"
            wanted = f"a tuple of {self.lanes} {noun}s" if self.lanes > 1 else f"one {noun}"
            raise TypeError(f"needs {wanted}, and got {'an array' if isinstance(value, np.ndarray) else repr(value)}")
        given = items if holds_floats else [int(item) for item in items]
        with suppress(OverflowError), np.errstate(all="ignore"):
            converted = np.array(given, element_type(self.element))
            if can_hold(converted, np.array(given, np.float64 if holds_floats else object)):
                return converted
        raise TypeError(f"cannot hold {value}")

    @property
    def _size(self) -> int:
        assert self.element
        return element_type(self.element).itemsize * (4 if self.lanes == 3 else self.lanes)


def _is_whole(item: object) -> bool:
    return isinstance(item, int | np.bool_ | numbers.Integral)


def _is_number(item: object) -> bool:
    return isinstance(item, int | float | numbers.Real) or (isinstance(item, np.generic) and is_real(item.dtype))
