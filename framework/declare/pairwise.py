"""A few rows of a dataset in which every pair of column values still occurs.

The operands of a product are its factors, and a factor's rows are its levels. Rows that are zipped or written out are
one factor, and so are all kept. A whole product is not expanded: `covering_array` makes up rows from the sizes of its
factors. A filter may forbid any combination, so there `covering_subset` picks among the rows that are left. Either way,
the choice is the same every time.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..model.errors import UsageError
from .dataset import Chain, Dataset, Filtered, Product

Indices = NDArray[np.int64]

MAX_ROWS = 1_000_000
_FREE = -1  # a cell that may take any level
_SAMPLE_SIZE = 4096
_PICKS_A_ROUND = 24


def pairwise_rows(dataset: Dataset) -> Sequence[int]:
    """The indices of enough rows to hold all the pairs that the dataset holds, ascending."""
    if isinstance(dataset, Product):
        return _of_product(dataset)
    if isinstance(dataset, Chain):
        return _of_chain(dataset)
    if isinstance(dataset, Filtered):
        return pairwise_among(dataset, range(len(dataset)))
    return range(len(dataset))


def pairwise_among(dataset: Dataset, rows: Sequence[int]) -> Sequence[int]:
    """Enough of these ascending rows to hold all the pairs that they hold."""
    return list(map(int, _among(dataset, np.asarray(rows, np.int64))))


def _of_product(product: Product) -> list[int]:
    """The rows of a covering array over what each factor keeps of its own rows."""
    factors = _factors(product)
    kept_rows = [pairwise_rows(factor) for factor in factors]
    sizes = list(map(len, kept_rows))
    _check_count(math.prod(sorted(sizes)[-2:]))
    rows = np.zeros(1, np.int64)
    for factor, kept, levels in zip(factors, kept_rows, covering_array(sizes), strict=True):
        rows = rows * len(factor) + np.asarray(kept, np.int64)[levels]  # the last factor varies fastest
    return list(map(int, np.unique(rows)))


def _of_chain(chain: Chain) -> list[int]:
    rows: list[int] = []
    for start, operand in zip(chain.starts[:-1], chain.operands, strict=True):
        own_rows = pairwise_rows(operand)
        _check_count(len(own_rows))
        rows += (start + row for row in own_rows)
    return rows


def _check_count(count: int) -> None:
    if count > MAX_ROWS:
        raise UsageError(f"--pairwise takes at most {MAX_ROWS:,} rows of a table, and one needs {count:,}.")


def _factors(dataset: Dataset) -> list[Dataset]:
    if not isinstance(dataset, Product):
        return [dataset]
    return [factor for operand in dataset.operands for factor in _factors(operand)]


def _among(dataset: Dataset, rows: Indices) -> Indices:
    if not len(rows):
        return rows
    if isinstance(dataset, Filtered):
        rows_in_source = np.asarray(dataset.kept)
        return np.searchsorted(rows_in_source, _among(dataset.source, rows_in_source[rows]))
    if isinstance(dataset, Chain):
        shares = np.split(rows, np.searchsorted(rows, dataset.starts[1:-1]))
        parts = zip(dataset.starts[:-1], dataset.operands, shares, strict=True)
        return np.concatenate([start + _among(operand, share - start) for start, operand, share in parts])
    return rows[covering_subset(_levels_in(dataset, rows))]


def _levels_in(dataset: Dataset, rows: Indices) -> list[Indices]:
    """For each factor behind the filters, which of its own rows stands in each of `rows`."""
    if isinstance(dataset, Filtered):
        return _levels_in(dataset.source, np.asarray(dataset.kept)[rows])
    if not isinstance(dataset, Product):
        return [rows]
    rows_of_operands = np.unravel_index(rows, list(map(len, dataset.operands)))
    levels = []
    for operand, own_rows in zip(dataset.operands, rows_of_operands, strict=True):
        levels += _levels_in(operand, own_rows)
    return levels


# The two searches, which know a factor only as a column of small integers.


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
    """The rows, with each missing pair put into the first whose cells are free for it, or else into a new one."""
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
