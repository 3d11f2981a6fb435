"""A table's columns: how they reach a function's parameters, and how their values print in a case's name."""

import dataclasses
import functools
import inspect
import keyword
import re
import sys
from collections.abc import Callable, Mapping, Sequence, Set
from enum import Enum
from typing import Any

import numpy as np

from ..checks.operands import is_array
from ..model.errors import UsageError

RESERVED = ("rng", "fixture")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_LISTED_ITEMS = 5
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# Text that could be taken for the `#2` of a repeated value, or for the start of the next column.
_AMBIGUOUS = re.compile(r"#\d+$|:\w+=")


def parameter_name(column: str) -> str:
    """The parameter that a column binds to: `InputInfo` is `input_info`."""
    name = _WORD_BREAK.sub("_", column).lower()
    return f"{name}_" if keyword.iskeyword(name) else name


def check_columns(columns: Sequence[str]) -> None:
    seen = set()
    for column in columns:
        if not (isinstance(column, str) and column.isidentifier()):
            raise UsageError(f'A column is named like an identifier, such as "InputInfo"; got {column!r}.')
        name = parameter_name(column)
        if name in RESERVED:
            raise UsageError(f"The column {column} would hide the reserved parameter `{name}`. Name it otherwise.")
        if name in seen:
            raise UsageError(
                f"The column {column} appears twice. To use one table twice, "
                f'write dataset.rename({column}="Other{column}").'
            )
        seen.add(name)


def bind(function: Callable[..., Any], role: str, columns: Sequence[str], extras: Sequence[str] = ()) -> dict[str, int]:
    """The parameters of `function` that get a value, each with its position in `[*columns, *extras]`."""
    offered = {name: position for position, name in enumerate([*map(parameter_name, columns), *extras])}
    bound: dict[str, int] = {}
    for name, parameter in _signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            bound |= {name: position for name, position in offered.items() if position < len(columns)}
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise UsageError(f"Columns bind by name, so {role} cannot take `{parameter}` by position.")
        elif name in offered:
            bound[name] = offered[name]
        elif parameter.default is parameter.empty:
            raise UsageError(
                f"The parameter `{name}` of {role} has no column and no default. "
                f"It can take: {', '.join(offered) or 'nothing'}."
            )
    return bound


def parameters_with_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = _signature(function).parameters
    return {name: each.default for name, each in parameters.items() if each.default is not each.empty}


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # which would evaluate annotations, also those meant for type checkers alone
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def label(value: object) -> str:
    """How a value prints in a case's name: as `describe` has it, but quoted if it is unprintable or ambiguous."""
    text = describe(value)
    if _AMBIGUOUS.search(text) or not text.isprintable():
        return repr(text).replace(":", r"\x3a")
    return text


def describe(value: Any) -> str:
    """A value as text: the same in every process, and as in ACL where ACL has the type."""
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
    if is_array(value):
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
