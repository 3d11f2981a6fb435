"""Check that what was read from a file has the types that its record declares."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable
from typing import Any

Check = Callable[[Any], bool]


@functools.cache
def check_for(kind: Any) -> Check:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda value: True
    if kind is float:
        return lambda value: type(value) in (float, int) and math.isfinite(value)
    if origin in (types.UnionType, typing.Union):
        choices = list(map(check_for, arguments))
        return lambda value: any(check(value) for check in choices)
    if origin is list:
        item = check_for(arguments[0])
        return lambda value: type(value) is list and all(map(item, value))
    if origin is dict:
        item = check_for(arguments[1])
        return lambda value: type(value) is dict and all(map(item, value.values()))
    if dataclasses.is_dataclass(kind):
        fields = {name: check_for(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda value: type(value) is dict and all(fields[name](item) for name, item in value.items())
    plain = str if issubclass(kind, str) else kind  # an enumeration is stored as its value
    return lambda value: type(value) is plain
