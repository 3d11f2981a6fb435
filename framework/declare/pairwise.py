"""A few rows of a dataset in which every pair of column values still occurs.

The operands of a product are its factors. Rows that are zipped or written out are one factor, and so are all kept.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..errors import UsageError
from .covering import Indices, covering_array, covering_subset
from .dataset import Chain, Dataset, Filtered, Product

MAX_ROWS = 1_000_000


def pairwise_rows(dataset: Dataset) -> Sequence[int]:
    """Ascending, and the same every time."""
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
    """The product is not expanded."""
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
