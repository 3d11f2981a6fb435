"""A kernel's signature, and the check of each argument against it."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerncheck.framework.checks.elements import Array, can_hold, element_type, is_float, is_real
from kerncheck.framework.model.errors import UsageError

BUFFER, VALUE = "buffer", "value"  # the kinds of parameter that every backend has
TABLE = "table"  # a pointer to pointers

_INTEGERS = {"int32", "uint32", "int64", "uint64"}
_PLAIN_INTEGERS = {int, bool}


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
        """Raise TypeError unless an array of `dtype` can be given for it."""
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
        lanes = value if type(value) is tuple and self.lanes > 1 else (value,)
        if self.element in _INTEGERS and len(lanes) == self.lanes and _PLAIN_INTEGERS.issuperset(map(type, lanes)):
            try:  # most values are such, and need none of the questions below
                return np.array(lanes, self.element)
            except OverflowError:
                raise TypeError(f"cannot hold {value}") from None
        if self.element == "float32" and self.lanes == 1 and type(value) is float and 1e-37 < abs(value) < 1e38:
            return np.array(lanes, np.float32)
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


def in_order(
    kernel: str, parameters: Sequence[Parameter], positional: Sequence[Any], named: Mapping[str, Any]
) -> Sequence[Any]:
    """The arguments of a call, by position and by name, in the order of the kernel's parameters.

    Raises UsageError unless each parameter gets exactly one.
    """
    if not named and len(positional) == len(parameters):
        return positional
    signature = f"{kernel}({', '.join(map(str, parameters))})"
    given = dict(enumerate(positional))
    for name, value in _spread(named, parameters):
        position = _position_of(name, parameters)
        if position is None:
            raise UsageError(f"{signature} has no parameter `{name}`.")
        if position in given:
            raise UsageError(f"{signature} is given `{parameters[position].name}` twice.")
        given[position] = value
    missing = [f"`{parameter.name}`" for position, parameter in enumerate(parameters) if position not in given]
    if missing or len(given) > len(parameters):
        lack = f" {', '.join(missing)} {'are' if len(missing) > 1 else 'is'} missing." if missing else ""
        raise UsageError(f"{signature} takes {len(parameters)} arguments, not {len(given)}.{lack}")
    return [given[position] for position in range(len(parameters))]


def _spread(named: Mapping[str, Any], parameters: Sequence[Parameter]) -> Iterator[tuple[str, Any]]:
    """`src={"ptr": x, "stride": 4}` stands for `src_ptr=x, src_stride=4`, unless `src` is itself a parameter."""
    for name, value in named.items():
        if isinstance(value, Mapping) and _position_of(name, parameters) is None:
            yield from _spread({f"{name}_{key}": item for key, item in value.items()}, parameters)
        else:
            yield name, value


def _position_of(name: str, parameters: Sequence[Parameter]) -> int | None:
    exact = [position for position, parameter in enumerate(parameters) if parameter.name == name]
    found = exact or [position for position, parameter in enumerate(parameters) if name in parameter.aliases]
    if len(found) > 1:
        choices = " or ".join(f"`{parameters[position].name}`" for position in found)
        raise UsageError(f"`{name}` could mean {choices}. Use that name.")
    return found[0] if found else None
