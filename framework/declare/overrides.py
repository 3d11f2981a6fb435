"""`--set COLUMN=VALUE`: a case with another integer or shape. Its name, and so its seed, stay."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerncheck.core import Size2D, TensorShape

from ..errors import UsageError
from .binding import parameter_name
from .catalog import Case, Catalog
from .naming import label


def integers_in(value: Any) -> tuple[int, ...]:
    """Empty unless the value is an integer or a shape."""
    if type(value) is int or isinstance(value, np.integer):
        return (int(value),)
    if isinstance(value, Size2D):
        return value.width, value.height
    is_shape = isinstance(value, TensorShape) or type(value) in (tuple, list)
    return tuple(value) if is_shape and all(type(extent) is int for extent in value) else ()


def check_overrides(catalog: Catalog, ids: Sequence[int], overrides: Sequence[str]) -> None:
    """Before any case runs, so that a bad `--set` is an error and not a crash."""
    if overrides:
        for case_id in ids:
            overridden(catalog.case(case_id), overrides)


def overridden(case: Case, overrides: Sequence[str]) -> Case:
    if not overrides:
        return case
    values, labels, columns = list(case.values), list(case.labels), case.test.dataset.columns
    settable = {parameter_name(column): index for index, column in enumerate(columns) if integers_in(values[index])}
    for override in overrides:
        column, _, text = override.partition("=")
        if (index := settable.get(parameter_name(column.strip()))) is None:
            choices = ", ".join(columns[index] for index in settable.values()) or "none"
            raise UsageError(f"--set: {column!r} is no integer or shape of {case.test.name}. Those are: {choices}.")
        try:
            values[index] = _like(values[index], [int(part) for part in re.split("[,x]", text.strip("[](), "))])
        except (ValueError, TypeError, OverflowError):
            raise UsageError(f"--set: cannot use {text!r}. Write it like {columns[index]}={labels[index]}.") from None
        labels[index] = label(values[index])
    return case._replace(values=tuple(values), labels=tuple(labels))


def _like(value: Any, numbers: list[int]) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(numbers)
    if isinstance(value, TensorShape | Size2D):
        return type(value)(*numbers)
    (number,) = numbers
    return type(value)(number)
