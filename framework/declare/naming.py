"""How a value prints in a case name: the same in every process, on one line, and as in ACL where ACL has the type."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

import numpy as np

_LISTED_ITEMS = 5
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# Text that could be taken for the `#2` of a repeated value, or for the start of the next column.
_AMBIGUOUS = re.compile(r"#\d+$|:\w+=")


def label(value: object) -> str:
    text = describe(value)
    if _AMBIGUOUS.search(text) or not text.isprintable():
        return repr(text).replace(":", r"\x3a")
    return text


def describe(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Enum):
        return value.name or str(value.value)
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        fixed = f"{value:f}"
        return fixed if type(value)(fixed) == value else str(value)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.size <= _LISTED_ITEMS:
        return _listed(list(value))
    if hasattr(value, "__dlpack__") and not isinstance(value, type):  # an array of any library
        return f"{value.dtype}[{'x'.join(map(str, value.shape))}]"
    if isinstance(value, functools.partial):
        return f"{describe(value.func)}({', '.join([*map(describe, value.args), *_pairs(value.keywords)])})"
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    if isinstance(value, list | tuple):
        return _listed(value)
    if isinstance(value, Set):  # a set's own order differs from process to process
        return "{" + ", ".join(sorted(map(describe, value))) + "}"
    if isinstance(value, Mapping):
        return "{" + ",".join(_pairs(value)) + "}"
    has_own_str = _overrides(value, "__str__")
    if not has_own_str and not _overrides(value, "__repr__"):
        return type(value).__name__
    if not has_own_str and dataclasses.is_dataclass(value) and value.__dataclass_params__.repr:  # type: ignore[union-attr]
        return describe({field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr})
    return _ADDRESS.sub("", str(value))


def _overrides(value: object, method: str) -> bool:
    return getattr(type(value), method) is not getattr(object, method)


def _listed(items: list[Any] | tuple[Any, ...]) -> str:
    more = ["..."] if len(items) > _LISTED_ITEMS else []
    return "[" + ", ".join([*map(describe, items[:_LISTED_ITEMS]), *more]) + "]"


def _pairs(mapping: Mapping[Any, Any]) -> list[str]:
    return [f"{describe(key)}={describe(item)}" for key, item in mapping.items()]
