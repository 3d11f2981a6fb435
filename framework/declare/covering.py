"""Choose few rows in which every level of each factor meets every level of each other.

A factor is a column of small integers, its levels. The choice is the same every time.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_FREE = -1  # a cell that may take any level
_SAMPLE_SIZE = 4096
_PICKS_A_ROUND = 24


def covering_array(sizes: Sequence[int]) -> list[Indices]:
    """For factors with these numbers of levels, in any combination: each factor's level in each row.

    This is the IPOG strategy: take all pairs of the two largest factors, then add the others one by one.
    """
    largest_first = sorted(range(len(sizes)), key=lambda factor: -sizes[factor])
    sorted_sizes = [sizes[factor] for factor in largest_first]
    first_two = sorted_sizes[:2]
    rows = np.indices(first_two).reshape(len(first_two), -1).T
    for count in range(2, len(sizes)):
        missing = _pairs_with_new_factor(sorted_sizes[:count], sorted_sizes[count])
        rows = _with_new_column(rows, missing)
        rows = _with_remaining_pairs(rows, missing)
    levels_in_turn = np.arange(len(rows))[:, None] % sorted_sizes
    rows = np.where(rows == _FREE, levels_in_turn, rows)
    return [rows[:, largest_first.index(factor)] for factor in range(len(sizes))]


def _pairs_with_new_factor(sizes: Sequence[int], new_size: int) -> NDArray[np.bool_]:
    """True at [factor, level, new level]. The last level is a spare that is never true, for free cells to point at."""
    pairs = np.zeros((len(sizes), max(sizes) + 1, new_size), bool)
    for factor, size in enumerate(sizes):
        pairs[factor, :size] = True
    return pairs


def _with_new_column(rows: Indices, missing: NDArray[np.bool_]) -> Indices:
    """Each row gets the new level that makes most of the missing pairs. Those are struck off."""
    factors, new_size = np.arange(rows.shape[1]), missing.shape[2]
    column = np.full(len(rows), _FREE)
    for index, row in enumerate(rows):
        gains = missing[factors, row].sum(axis=0)
        if gains.any():
            # Each row starts its search one level later, so that ties spread over the levels.
            column[index] = (index + np.roll(gains, -index).argmax()) % new_size
            missing[factors, row, column[index]] = False
    return np.column_stack([rows, column])


def _with_remaining_pairs(rows: Indices, missing: NDArray[np.bool_]) -> Indices:
    """Each goes into the first row whose cells are free for it, or else into a new row."""
    for factor, level, new_level in np.argwhere(missing):
        has_room = np.isin(rows[:, factor], (level, _FREE)) & np.isin(rows[:, -1], (new_level, _FREE))
        if has_room.any():
            row = rows[has_room.argmax()]
        else:
            rows = np.vstack([rows, np.full(rows.shape[1], _FREE)])
            row = rows[-1]
        row[factor], row[-1] = level, new_level
    return rows


def covering_subset(factors: Sequence[Indices]) -> list[int]:
    """For rows that are given: the positions of enough of them. They are picked greedily, from a sample at a time."""
    count = len(factors[0])
    if len(factors) < 3:
        return list(range(count))
    missing = _MissingPairs(factors)
    useful = np.random.RandomState(0).permutation(count)  # NumPy has frozen this stream for good
    chosen = []
    while len(useful):
        sample = useful[:_SAMPLE_SIZE]
        for _ in range(_PICKS_A_ROUND):
            gains = missing.counts_in(sample)
            if not gains.any():
                break
            chosen.append(int(sample[gains.argmax()]))
            missing.strike_off(chosen[-1])
        useful = useful[missing.counts_in(useful) > 0]
    return sorted(chosen)


class _MissingPairs:
    """For every two factors, a table of the pairs of levels that no chosen row holds."""

    def __init__(self, factors: Sequence[Indices]) -> None:
        self._tables = [
            (first, second, np.ones((first.max() + 1, second.max() + 1), bool))
            for first, second in itertools.combinations(factors, 2)
        ]

    def counts_in(self, rows: Indices) -> Indices:
        counts = np.zeros(len(rows), np.int64)
        for first, second, table in self._tables:
            counts += table[first[rows], second[rows]]
        return counts

    def strike_off(self, row: int) -> None:
        for first, second, table in self._tables:
            table[first[row], second[row]] = False
