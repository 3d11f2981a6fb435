"""Columns reach functions by name: `InputInfo` is the parameter `input_info`."""

import inspect
import keyword
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import UsageError

RESERVED = ("rng", "fixture")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def parameter_name(column: str) -> str:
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


def parameters_with_defaults(function: Callable[..., Any]) -> list[str]:
    return [name for name, each in _signature(function).parameters.items() if each.default is not each.empty]


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # which would evaluate annotations, also those meant for type checkers alone
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
