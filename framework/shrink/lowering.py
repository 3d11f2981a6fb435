"""Smaller rows that still look like those of their table.

A kernel may rely on whatever all its rows have in common, and then fails outside that for a reason that is no bug.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from ..declare.catalog import Case
from ..declare.overrides import integers_in

Place = tuple[str, int]  # a column, and the axis if it holds a shape
Numbers = dict[Place, int]

_TRIED_ONE_BY_ONE = 64
_WIDEST_VECTOR = 16


def numbers_of(case: Case) -> Numbers:
    columns = zip(case.test.dataset.columns, map(integers_in, case.values), strict=True)
    return {(column, axis): number for column, numbers in columns for axis, number in enumerate(numbers)}


class Lowering:
    def __init__(self, rows: Sequence[Numbers]) -> None:
        places = dict.fromkeys(place for row in rows for place in row)
        self._seen = {place: [row.get(place, 1) for row in rows] for place in places}
        self._is_one_row = all(len(set(numbers)) == 1 for numbers in self._seen.values())
        pairs = [] if self._is_one_row else list(itertools.permutations(places, 2))
        self._equal = [(one, other) for one, other in pairs if self._seen[one] == self._seen[other]]
        self._dividing = [
            (one, other) for one, other in pairs if all(map(_divides, self._seen[one], self._seen[other]))
        ]

    def below(self, row: Numbers) -> Iterator[Numbers]:
        """Rows with one number lowered, and with it those that always equal it. The largest number goes first."""
        for place in sorted(row, key=lambda place: -abs(row[place])):
            twins = [place, *(other for one, other in self._equal if one == place and other in row)]
            for size in self._sizes_below(place, abs(row[place])):
                lowered = row | dict.fromkeys(twins, size if row[place] > 0 else -size)
                if all(_divides(lowered.get(one, 1), lowered.get(other, 1)) for one, other in self._dividing):
                    yield lowered

    def _sizes_below(self, place: Place, size: int) -> list[int]:
        """Small ones one by one, since a failure need not be monotonic, and then a bisection."""
        seen = {abs(number) for number in self._seen.get(place, [1])} - {0} or {1}
        # One row cannot show what is meant by its numbers, so only whole vectors are kept.
        step = math.gcd(*seen, _WIDEST_VECTOR) if self._is_one_row else math.gcd(*seen)
        steps = size // step
        counts = {
            *range(1, min(steps, _TRIED_ONE_BY_ONE + 2)),
            *(steps - (steps >> k) for k in range(1, steps.bit_length())),
        }
        sizes = [count * step for count in sorted(counts)]
        if len(seen) > 1 and all(number.bit_count() == 1 for number in seen):
            return [step << k for k in range(steps.bit_length()) if step << k < size]
        if len(seen) > 1 and all(number % 2 for number in seen):
            return sorted({smaller - step * (1 - smaller % 2) for smaller in sizes})
        return sizes


def _divides(divisor: int, number: int) -> bool:
    return divisor != 0 and number % divisor == 0
