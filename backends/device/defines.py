"""Python values as the text of macros."""

import math
from collections.abc import Mapping
from enum import Enum

import numpy as np

from kerncheck.framework.checks.elements import is_float
from kerncheck.framework.errors import UsageError

from .source import Defines


def spelled(values: Mapping[str, object]) -> Defines:
    """A macro whose value is None is not defined."""
    return tuple((name, _spelling(name, value)) for name, value in values.items() if value is not None)


def _spelling(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, float):
        return _literal(float(value), repr(float(value)), "")
    if isinstance(value, np.generic) and is_float(value.dtype) and value.itemsize <= 4:
        single = value.astype(np.float32)
        return _literal(float(single), str(single), "f")
    text = str(value).replace("\\\n", " ")
    if "\n" in text.strip():
        raise UsageError(f"The macro {name} has several lines. Write it on one, or end each line with a backslash.")
    return text.strip()


def _literal(number: float, digits: str, suffix: str) -> str:
    if math.isfinite(number):
        return f"{digits}{suffix}"
    dividend = 0.0 if math.isnan(number) else math.copysign(1, number)
    return f"({dividend}{suffix} / 0.0{suffix})"  # GLSL has no name for these, and C only with a header
