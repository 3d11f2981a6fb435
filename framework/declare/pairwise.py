"""A few rows of a table in which every pair of column values still occurs."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..errors import UsageError
from .dataset import Chain, Dataset, Filtered, Product

MAX_ROWS = 1_000_000
_ANY = -1
_CANDIDATES, _PICKS_A_ROUND = 4096, 24

Indices = NDArray[np.int64]


def pairwise_rows(dataset: Dataset) -> Sequence[int]:
    """Ascending, and the same every time. Rows that are zipped or written out are all kept."""
    if isinstance(dataset, Chain):
        parts = zip(dataset._starts, map(pairwise_rows, dataset._operands), strict=False)
        return [start + row for start, rows in parts for row in _bounded(rows)]
    if isinstance(dataset, Filtered):
        return pairwise_among(dataset, range(len(dataset)))
    if not isinstance(dataset, Product):
        return range(len(dataset))
    factors = _factors(dataset)
    levels = [pairwise_rows(factor) for factor in factors]
    _bounded(range(math.prod(sorted(map(len, levels))[-2:])))
    rows = np.zeros(1, np.int64)
    for factor, level, choices in zip(factors, levels, _covering_array(list(map(len, levels))), strict=True):
        rows = rows * len(factor) + np.asarray(level, np.int64)[choices]
    return list(map(int, np.unique(rows)))


def pairwise_among(dataset: Dataset, rows: Sequence[int]) -> Sequence[int]:
    """Enough of these ascending rows to hold all the pairs that they hold."""
    return list(map(int, _among(dataset, np.asarray(rows, np.int64))))


def _bounded(rows: Sequence[int]) -> Sequence[int]:
    if len(rows) > MAX_ROWS:
        raise UsageError(f"--pairwise takes at most {MAX_ROWS:,} rows of a table, and one needs {len(rows):,}.")
    return rows


def _factors(dataset: Dataset) -> list[Dataset]:
    if not isinstance(dataset, Product):
        return [dataset]
    return [factor for operand in dataset._operands for factor in _factors(operand)]


def _covering_array(sizes: Sequence[int]) -> list[Indices]:
    """For each factor, its level in each row. This is the IPOG strategy: add the factors one by one, largest first."""
    order = sorted(range(len(sizes)), key=lambda factor: -sizes[factor])
    ordered = [sizes[factor] for factor in order]
    rows = np.indices(ordered[:2]).reshape(len(ordered[:2]), -1).T
    for count, size in enumerate(ordered[2:], start=2):
        rows = _with_factor(rows, ordered[:count], size)
    rows = np.where(rows == _ANY, np.arange(len(rows))[:, None] % ordered, rows)
    return [rows[:, order.index(factor)] for factor in range(len(sizes))]


def _with_factor(rows: Indices, sizes: Sequence[int], size: int) -> Indices:
    # missing[factor, level, new level]. Level -1 is a spare, so that a free cell asks for nothing.
    missing = np.arange(max(sizes) + 1)[None, :, None] < np.array(sizes)[:, None, None] + np.zeros(size, int)
    factors, levels = np.arange(len(sizes)), np.full(len(rows), _ANY)
    for index, row in enumerate(rows):
        gains = np.roll(missing[factors, row].sum(0), -index)  # rolled, so that ties spread over the levels
        if gains.any():
            levels[index] = (gains.argmax() + index) % size
            missing[factors, row, levels[index]] = False
    rows = np.column_stack([rows, levels])
    for factor, level, new_level in np.argwhere(missing):
        fits = np.isin(rows[:, factor], (level, _ANY)) & np.isin(rows[:, -1], (new_level, _ANY))
        if not fits.any():
            rows = np.vstack([rows, np.full(rows.shape[1], _ANY)])
        rows[fits.argmax() if fits.any() else -1, [factor, -1]] = level, new_level
    return rows


def _among(dataset: Dataset, rows: Indices) -> Indices:
    """Enough of `rows`, which are ascending, to hold all the pairs that they hold."""
    if isinstance(dataset, Filtered):
        kept = np.asarray(dataset._kept)
        return np.searchsorted(kept, _among(dataset._source, kept[rows]))
    if isinstance(dataset, Chain):
        parts = zip(
            dataset._starts,
            dataset._operands,
            np.split(rows, np.searchsorted(rows, dataset._starts[1:-1])),
            strict=False,
        )
        return np.concatenate([start + _among(operand, part - start) for start, operand, part in parts])
    return rows[_cover_existing(_factor_rows(dataset, rows))] if len(rows) else rows


def _factor_rows(dataset: Dataset, rows: Indices) -> list[Indices]:
    """For each factor behind the filters, which of its rows stands in each of `rows`."""
    if isinstance(dataset, Filtered):
        return _factor_rows(dataset._source, np.asarray(dataset._kept)[rows])
    if not isinstance(dataset, Product):
        return [rows]
    parts = zip(dataset._operands, np.unravel_index(rows, list(map(len, dataset._operands))), strict=True)
    return [levels for operand, part in parts for levels in _factor_rows(operand, part)]


def _cover_existing(factors: Sequence[Indices]) -> list[int]:
    """A filter allows only some rows, so choose among them: greedily, a sample at a time."""
    if len(factors) < 3:
        return list(range(len(factors[0])))
    pairs = list(itertools.combinations([(levels, int(levels.max()) + 1) for levels in factors], 2))
    missing = [np.ones((height, width), bool) for (_, height), (_, width) in pairs]

    def gains(rows: Indices) -> Indices:
        found = (
            table[first[rows], second[rows]] for table, ((first, _), (second, _)) in zip(missing, pairs, strict=True)
        )
        return sum(found, np.zeros(len(rows), np.int64))

    chosen, useful = [], np.random.RandomState(0).permutation(len(factors[0]))  # its stream is frozen for good
    while len(useful):
        for _ in range(_PICKS_A_ROUND):
            if (gain := gains(useful[:_CANDIDATES])).any():
                chosen.append(row := int(useful[gain.argmax()]))
                for table, ((first, _), (second, _)) in zip(missing, pairs, strict=True):
                    table[first[row], second[row]] = False
        useful = useful[gains(useful) > 0]
    return sorted(chosen)
