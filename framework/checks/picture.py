"""A mismatch in a few hundred cells, small enough to keep in the results. docs/results.md describes the format."""

import math
from typing import Any

import numpy as np

from .elements import Array, is_float, is_number, widened
from .mismatch import Mismatch

# Few enough for each to be several pixels wide, also on a phone.
_VECTOR_CELLS = 200
_PLANE_CELLS, _USUAL_SIDE, _LONGEST_SIDE = 576, 24, 48


def picture(mismatch: Mismatch, caption: str) -> dict[str, Any]:
    """The plane of the worst element. If others have wrong elements too, then also all planes, one below the other."""
    shape = mismatch.wrong.shape
    long_axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    plane = [int(index) for index in np.unravel_index(mismatch.worst, shape)[: long_axes[-2]]] if long_axes[2:] else []
    views = [_view(mismatch, plane)]
    if plane and np.count_nonzero(mismatch.wrong[tuple(plane)]) < mismatch.count:
        views.append(_view(mismatch, []))
    return {"caption": caption, "origin": list(mismatch.origin), "extents": list(shape), "views": views}


def _view(mismatch: Mismatch, plane: list[int]) -> dict[str, Any]:
    """A cell stands for a block of elements, and shows a wrong one of them if there is one."""
    shape, wrong = mismatch.wrong.shape, np.asarray(mismatch.wrong[tuple(plane)])
    extents = [extent for extent in wrong.shape if extent > 1] or [1]
    rows, columns = math.prod(extents[:-1]), extents[-1]
    start = int(np.ravel_multi_index([*plane, *[0] * wrong.ndim], shape)) if plane else 0
    cells = start + _representatives(wrong.reshape(rows, columns), mismatch.worst - start)
    index = np.unravel_index(cells.ravel(), shape or (1,))

    def at_cells(array: Array) -> Array:
        return np.asarray(np.atleast_1d(array)[index])

    is_wrong = at_cells(mismatch.wrong)
    states = np.where(is_wrong, np.where(mismatch.holds_poison(at_cells), "u", "x"), ".")
    if mismatch.mask is not None:
        states[~at_cells(mismatch.mask)] = "-"
    return {
        "plane": plane,
        "size": [rows, columns],
        "cells": list(cells.shape),
        "at": cells.ravel().tolist(),
        "states": "".join(states),
        "target": _spelt(at_cells(mismatch.target)),
        "reference": _spelt(at_cells(mismatch.reference)),
    }


def _representatives(wrong: Array, worst: int) -> Array:
    """For each cell, the flat index of its element."""
    height, width = _cell_counts(*wrong.shape)
    tops, lefts = (
        np.arange(count + 1) * size // count for count, size in zip((height, width), wrong.shape, strict=True)
    )
    rows, columns = np.meshgrid(tops[:-1], lefts[:-1], indexing="ij")
    has_wrong = np.logical_or.reduceat(np.logical_or.reduceat(wrong, lefts[:-1], axis=1), tops[:-1], axis=0)
    for y, x in np.argwhere(has_wrong & ~wrong[rows, columns]):
        block = wrong[tops[y] : tops[y + 1], lefts[x] : lefts[x + 1]]
        down, across = divmod(block.argmax(), block.shape[1])
        rows[y, x] += down
        columns[y, x] += across
    cells: Array = rows * wrong.shape[1] + columns
    row, column = divmod(worst, wrong.shape[1])
    cells[np.searchsorted(tops, row, "right") - 1, np.searchsorted(lefts, column, "right") - 1] = worst
    return cells


def _cell_counts(rows: int, columns: int) -> tuple[int, int]:
    if rows == 1:
        return 1, min(columns, _VECTOR_CELLS)
    height = min(rows, _LONGEST_SIDE, max(_USUAL_SIDE, _PLANE_CELLS // columns))
    return height, min(columns, _LONGEST_SIDE, _PLANE_CELLS // height)


def _spelt(values: Array) -> str:
    """As text, which keeps the digits of any type. A structure has no one value."""
    if not is_number(values.dtype):
        return ""
    if values.dtype.kind == "c":
        return " ".join(f"{value.real!s},{value.imag!s}" for value in values)
    if is_float(values.dtype):
        return " ".join(map(str, values))
    return " ".join(map(str, (values if values.dtype.kind in "iu" else widened(values).astype(int)).tolist()))
