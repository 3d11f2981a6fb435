"""The simple statements about a column from which a group's condition is built."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Codes = NDArray[np.intc]

_MOST_VALUES = 24
_MOST_IN_A_SET = 4
_MOST_THRESHOLDS = 16
_DIVISORS = (1024, 512, 256, 128, 64, 32, 16, 8, 4, 3, 2)  # where several fit, the largest says the most
_MAX_DIMENSIONS = 6
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?(e[-+]?\d\d?)?")
_SHAPE = re.compile(r"\[?\d{1,15}(?:(?:, ?|x)\d{1,15})*]?")


def conditions(column: str, labels: Sequence[str], codes: Codes, failed: Flags) -> Iterator[tuple[int, str, Flags]]:
    """Each with its rank, where lower is simpler, and the rows that it is true of. Row i has `labels[codes[i]]`."""
    failures = np.bincount(codes[failed], minlength=len(labels))
    rows = np.bincount(codes, minlength=len(labels))
    likeliest = np.argsort(-failures / rows, kind="stable").tolist()
    for code in likeliest[:_MOST_VALUES]:
        yield 0, f"{column}={labels[code]}", codes == code
    if 1 < len(failing := np.flatnonzero(failures)) <= _MOST_IN_A_SET:
        yield 4, f"{column} one of {' | '.join(labels[code] for code in failing.tolist())}", np.isin(codes, failing)
    for code in likeliest[::-1][:_MOST_VALUES]:
        yield 3, f"{column} other than {labels[code]}", codes != code
    for name, numbers in _numbers(column, labels):
        yield from _numeric_conditions(name, numbers[codes], failed)


def _numbers(column: str, labels: Sequence[str]) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """A number for each label: its own, or each dimension of a shape, in the order in which they print."""
    if all(map(_NUMBER.fullmatch, labels)):
        yield column, np.array(labels, np.float64)
    elif all(map(_SHAPE.fullmatch, labels)):
        shapes = [list(map(int, re.findall(r"\d+", label))) for label in labels]
        for axis in range(min(max(map(len, shapes)), _MAX_DIMENSIONS)):
            yield f"{column}[{axis}]", np.array([shape[axis] if axis < len(shape) else 1 for shape in shapes], float)
        if labels[0].startswith("[") and len(set(map(len, shapes))) > 1:  # NumPy's shapes end with a row's length
            yield f"{column}[-1]", np.array([shape[-1] for shape in shapes], float)


def _numeric_conditions(name: str, numbers: NDArray[np.float64], failed: Flags) -> Iterator[tuple[int, str, Flags]]:
    values, places = np.unique(numbers, return_inverse=True)
    rates = np.bincount(places, failed) / np.bincount(places)
    failing = np.flatnonzero(rates)
    sharpest_changes = np.argsort(-np.abs(np.diff(rates)), kind="stable")[:_MOST_THRESHOLDS]
    for gap in sorted({*sharpest_changes, failing[0] - 1, failing[-1]} - {-1, len(values) - 1}):
        yield 1, f"{name} >= {values[gap + 1]:.15g}", places > gap
        yield 1, f"{name} <= {values[gap]:.15g}", places <= gap
    if (values != np.floor(values)).any():
        return
    for divisor in _DIVISORS:
        is_multiple = (values % divisor == 0)[places]
        yield 2, f"{name} a multiple of {divisor}", is_multiple
        yield 2, f"{name} not a multiple of {divisor}", ~is_multiple
