"""A thumbnail of a mismatch, small enough to keep in the results."""

import base64
from typing import Any

import numpy as np

from .elements import Array, is_number, widened
from .mismatch import Mismatch

_CELLS = 1024
_SIDE = 32
_BRIGHTEST, _NOT_FINITE = 254, 255


def picture(mismatch: Mismatch) -> dict[str, Any]:
    """The plane of the worst element. A cell stands for a block, and shows a wrong element of it if there is one."""
    if not (mismatch.target.ndim and is_number(mismatch.target.dtype)):
        return {}
    plane = np.unravel_index(mismatch.worst, mismatch.wrong.shape)[:-2]
    target, reference, wrong = (np.atleast_2d(a[plane]) for a in (mismatch.target, mismatch.reference, mismatch.wrong))
    cells = _representatives(wrong)
    with np.errstate(all="ignore"):
        values = np.stack([widened(target[cells]), widened(reference[cells])])
        errors = np.where(wrong[cells], np.abs(values[0] - values[1]), 0)
        values = np.abs(values) if values.dtype.kind == "c" else values
        (low, high), (_, largest_error) = _finite_range(values), _finite_range(errors)
        shades = _shades((values / 2 - low / 2) / (high / 2 - low / 2 or 1))
        error_shades = np.maximum(_shades(errors / (largest_error or 1)), wrong[cells])
    return {
        "plane": [int(start + index) for start, index in zip(mismatch.origin, plane, strict=False)],
        "shape": list(wrong.shape),
        "cells": list(errors.shape),
        "range": [low, high],
        "largest_error": largest_error,
        "shades": base64.b64encode(shades.tobytes() + error_shades.tobytes()).decode(),
    }


def _representatives(wrong: Array) -> tuple[Array, Array]:
    height = min(wrong.shape[0], max(_SIDE, _CELLS // wrong.shape[1]))
    width = min(wrong.shape[1], _CELLS // height)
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
    return rows, columns


def _finite_range(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def _shades(shares: Array) -> Array:
    return np.where(np.isfinite(shares), np.rint(shares * _BRIGHTEST), _NOT_FINITE).astype(np.uint8)
