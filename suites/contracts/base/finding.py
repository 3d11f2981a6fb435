"""Which sizes to test a narrow kernel at.

A row that `where=` refuses is not dropped: it moves to the nearest sizes that are accepted. So the table itself says
what is wanted, such as a size beside a tile, or a long and wide one. A size may grow as it moves. One that costs too
much is halved, and moved again.

A kernel's tile may be far larger than the table expects. So the smallest size that fits is taken for one tile, and
multiples of it are added. So is each size that `where=` lists. All that are cheap then get every kind of data.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from .search import Place, Row, Search, assignments, moved, numbers_in, places_in

_ELEMENTS = 2**22  # which a reference computes in about a second
_SIMULATED_WORK = 2**13  # which Oclgrind gets through in about a second
_ROOM_TO_GROW = 4  # times the table's largest size, or times the smallest that fits

# In budgets.
MOST_COST = 32
_COST_OF_THE_LARGEST = 5  # for the table's largest size and one of several tiles, which should stay large all round

_TILES = 2, 3, 4
_TILES_OF_A_LONG_AXIS = 5
_UNLISTED_FACTOR = 13  # no list of sizes holds such a multiple of a member


@dataclass(frozen=True)
class Budget:
    """What one case may cost."""

    sizes: Sequence[str]  # the columns that count
    work: float  # the product of all extents
    elements: float  # the product of the two largest, as in a matrix

    @classmethod
    def usual(cls, sizes: Sequence[str], table: Iterable[Row]) -> Self:
        extents = [_extents(row, sizes) for row in table]
        work, elements = (max((math.prod(each[:count]) for each in extents), default=0) for count in (None, 2))
        return cls(sizes, max(_ELEMENTS, _ROOM_TO_GROW * work), max(_ELEMENTS, _ROOM_TO_GROW * elements))

    @classmethod
    def of_simulator(cls, sizes: Sequence[str]) -> Self:
        return cls(sizes, _SIMULATED_WORK, math.inf)

    def cost(self, row: Row) -> float:
        """In budgets."""
        extents = _extents(row, self.sizes)
        return math.prod(extents) / self.work + math.prod(extents[:2]) / self.elements


class Finder:
    """For the rows that a table has for one type, and the `smallest` size that fits them."""

    def __init__(self, search: Search, budget: Budget, table: Sequence[Row], smallest: Row) -> None:
        self._search, self._table, self._smallest = search, table, smallest
        self._sizes, self._cost = budget.sizes, budget.cost
        self._cheap = max(1, budget.cost(smallest))

    def rows(self, stays: Callable[[Row], bool]) -> list[Row]:
        """Those that take the place of the ones that cannot stay."""
        moves = [(row, new) for row in self._table if not stays(row) and (new := self._moved(row))]
        found, refused = [new for _, new in moves], [(row, new) for row, new in moves if not self._search.accepts(row)]
        if not refused:
            return found
        fitting = [*filter(stays, self._table), *found]
        added = [new for row, new in refused if self._size(row) != self._size(new)]
        added += self._multiples(fitting) if added else []
        added += self._listed([*fitting, *added])
        cheap = [row for row in distinct(added, self._sizes) if self._cost(row) <= self._cheap]
        kinds = [{"data": row["data"]} for row in distinct(self._table, ["data"])] if "data" in self._smallest else []
        return [*found, *added, *(row | kind for row in cheap for kind in kinds)]

    def _moved(self, row: Row) -> Row | None:
        is_largest = self._cost(row) >= self._largest_cost
        return self._affordable(row, max(self._cheap, _COST_OF_THE_LARGEST) if is_largest else self._cheap)

    @cached_property
    def _largest_cost(self) -> float:
        return max(map(self._cost, self._table))

    def _affordable(self, wish: Row, most: float) -> Row | None:
        while (found := self._search.nearest(wish)) and self._cost(found) > most:
            place, extent = max(self._numbers(wish).items(), key=lambda item: item[1])
            if extent <= 1:
                return None
            wish = place.set_to(extent // 2 | extent % 2, wish)  # an odd extent stays odd, and so keeps a tail
        return found

    # Multiples of the smallest size.

    def _multiples(self, fitting: Sequence[Row]) -> list[Row]:
        """The smallest itself, several tiles in all directions at once, and a long axis in each direction."""
        smallest, tile, usual = self._smallest, self._numbers(self._smallest), self._numbers(self._typical(fitting))

        def tiled(turn: int) -> Row:
            counts = zip(tile, itertools.cycle(_TILES[turn:] + _TILES[:turn]))
            return moved(smallest, {place: max(tile[place] * count, usual.get(place, 1)) for place, count in counts})

        def long_in(place: Place) -> Row:
            return place.set_to(max(tile[place] * _TILES_OF_A_LONG_AXIS, self._longest(place)), smallest)

        room = max(1, _ROOM_TO_GROW * self._cost(smallest))
        first, *others = *map(tiled, range(len(_TILES))), *map(long_in, tile)
        several = self._affordable(first, max(room, _COST_OF_THE_LARGEST)) or smallest
        found = [smallest, several, *filter(None, (self._affordable(wish, room) for wish in others))]
        return [*found, *self._with_each_option(several, fitting), *self._missing_pairs([*fitting, *found])]

    def _with_each_option(self, size: Row, fitting: Sequence[Row]) -> Iterator[Row]:
        """With each value of the other columns, such as a causal mask or a stride."""
        options = [name for name in size if name not in (*self._sizes, "data")]
        seen = {(name, repr(size[name])) for name in options}
        for row in fitting:
            if not (values := {(name, repr(row[name])) for name in options}) <= seen:
                seen |= values
                wish = size | {name: row[name] for name in options}
                if (found := self._search.nearest(wish)) and self._cost(found) <= MOST_COST:
                    yield found

    def _missing_pairs(self, known: Sequence[Row]) -> Iterator[Row]:
        """Where several tiles in all directions cost too much, any two directions still have them together."""
        tile, sizes = self._numbers(self._smallest), [self._numbers(row) for row in distinct(known, self._sizes)]

        def has_several_tiles(size: dict[Place, int], places: Iterable[Place]) -> bool:
            return all(size.get(place, 0) >= 2 * tile[place] for place in places)

        for pair in itertools.combinations(tile, 2):
            if any(has_several_tiles(size, pair) for size in sizes):
                continue
            found = self._search.nearest(moved(self._smallest, {place: 2 * tile[place] for place in pair}))
            if found and has_several_tiles(self._numbers(found), pair) and self._cost(found) <= MOST_COST:
                sizes.append(self._numbers(found))
                yield found

    def _longest(self, place: Place) -> int:
        """The table's largest number there. In shapes of several ranks, any axis may turn out to be that one."""
        values = [numbers_in(row[place.column]) for row in self._table]
        if len(set(map(len, values))) > 1:
            return max(map(max, values))
        return int(max(map(place.of, self._table)))

    # Sizes that `where=` lists.

    def _listed(self, known: Sequence[Row]) -> list[Row]:
        """Such a list usually stands for a build of the kernel for each. A limit, as in `k <= 4096`, counts too."""
        found: list[Row] = []
        for base, most in (self._typical(known), self._cheap), (self._smallest, MOST_COST):
            for numbers in self._search.mentions:
                for move in assignments(numbers, self._search.places_read(base)):
                    if (row := self._with_listed(move, base)) and self._cost(row) <= most:
                        found += [] if any(_has(move, each) for each in [*known, *found]) else [row]
        return found

    def _with_listed(self, move: dict[Place, int], base: Row) -> Row | None:
        wish = moved(base, move)
        found = self._search.nearest(wish) if len(move) == 1 or self._search.accepts(wish) else None
        if not (found and _has(move, found)):
            return None
        beyond = [{place: _UNLISTED_FACTOR * number} for place, number in move.items()]
        is_free = any(_has(each, self._search.nearest(moved(found, each)), operator.ge) for each in beyond)
        return None if is_free else found

    def _typical(self, rows: Sequence[Row]) -> Row:
        by_cost = sorted(distinct(rows, self._sizes), key=self._cost)
        return by_cost[len(by_cost) // 2]

    def _size(self, row: Row) -> list[object]:
        return [row[name] for name in self._sizes]

    def _numbers(self, row: Row) -> dict[Place, int]:
        return {place: place.of(row) for place in places_in(row, self._sizes)}


def distinct(rows: Iterable[Row], names: Iterable[str]) -> list[Row]:
    """The first row with each combination of values in these columns. A value need not be hashable."""
    firsts: dict[str, Row] = {}
    for row in rows:
        firsts.setdefault(repr([row[name] for name in names]), row)
    return list(firsts.values())


def _has(move: dict[Place, int], row: Row | None, compare: Callable[[int, int], bool] = operator.eq) -> bool:
    """Whether the row has those places, with those numbers."""
    if row is None:
        return False
    places = set(places_in(row, {place.column for place in move}))
    return all(place in places and compare(place.of(row), number) for place, number in move.items())


def _extents(row: Row, sizes: Sequence[str]) -> list[int]:
    """Largest first."""
    return sorted((int(number) for name in sizes for number in numbers_in(row[name])), reverse=True)
