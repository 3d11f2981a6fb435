"""The functions that suites build datasets with."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence, Set
from enum import EnumType
from typing import Any

import numpy as np

from ..model.errors import UsageError
from .dataset import Chain, Counted, Dataset, Listed, Product, Zipped


def make(name: str, values: Any) -> Dataset:
    """One column: a row for each item of a list, range, 1-D array or enum class, or one row for a single value."""
    if isinstance(values, range):
        return Counted(name, values)
    if isinstance(values, list | EnumType) or (isinstance(values, np.ndarray) and values.ndim == 1):
        return Listed([name], [(_read_only(value),) for value in values])
    is_record = hasattr(values, "_fields")  # a named tuple
    if isinstance(values, tuple | Mapping | MappingView | Set | Iterator | np.ndarray | Dataset) and not is_record:
        raise UsageError(
            f"make({name!r}, {reprlib.repr(values)}): a {type(values).__name__} could be one value or several. "
            f"Write make({name!r}, [value]) for one row, or make({name!r}, list(values)) for a row each."
        )
    return Listed([name], [(values,)])


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Dataset:
    """Several columns, written row by row."""
    if isinstance(columns, str) or not columns:
        raise UsageError(f'table takes a list of column names, such as ["Shape", "Expected"]; got {columns!r}.')
    listed = []
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, tuple | list) or len(row) != len(columns):
            raise UsageError(
                f"table: row {number} should be a tuple of {len(columns)} values ({', '.join(columns)}); "
                f"got {reprlib.repr(row)}."
            )
        listed.append(tuple(map(_read_only, row)))
    return Listed(columns, listed)


def combine(*datasets: Dataset) -> Dataset:
    """Every combination of rows. The last dataset varies fastest."""
    return Product(_checked("combine", datasets))


def zip(*datasets: Dataset, strict: bool = True) -> Dataset:
    """The datasets side by side. With `strict=False`, unequal lengths are cut to the shortest."""
    return Zipped(_checked("zip", datasets, " For other iterables, use builtins.zip."), strict)


def concat(*datasets: Dataset) -> Dataset:
    """The rows of each dataset in turn."""
    return Chain(_checked("concat", datasets))


def _checked(function: str, datasets: Sequence[Dataset], advice: str = "") -> Sequence[Dataset]:
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets):
        given = ", ".join(map(reprlib.repr, datasets)) or "nothing"
        raise UsageError(f'{function} takes datasets, such as make("Size", [1, 2]); got {given}.{advice}')
    return datasets


def _read_only(value: Any) -> Any:
    """The value, with its arrays read-only. Cases share rows, so none must be able to change one for the next."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif type(value) in (list, tuple):
        value = type(value)(map(_read_only, value))
    return value
