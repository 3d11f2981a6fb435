"""The search for the nearest row that some predicates accept.

A predicate such as `where=` is any Python code, and a blind search would hardly meet `depth == 96 and keys == queries`.
So it is called with numbers that *listen*: each notes what it is compared with, or divided by. As `and` stops at the
first refusal, the last note is usually the objection, and gives a *hint*, such as 96, or the next multiple of 8. Hints
are followed at once, also if one undoes an earlier repair. Where they lead nowhere the search *guesses*, at
numbers nearby and at those that the code mentions, starting from the row that has got furthest through the predicates.

Larger numbers are tried before smaller ones, so that a size beside a tile stays beyond it. Nothing is random.
"""

import heapq
import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from .binding import BoundFunction
from .mentions import mentioned_by

Row = dict[str, Any]  # by the names of parameters
Numbers = int | tuple[int, ...]
Move = Mapping["Place", Numbers]

_MOST_TRIES = 400
_MOST_IN_A_TUPLE = 4  # that is taken for sizes which go together
_NEW_EXTENT = 2  # of an axis that is put in front of a shape
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC = ("add", "sub", "mul", "mod", "floordiv", "truediv", "divmod", "and", "or", "rshift", "pow")
# A set or a dictionary only hashes a number, and so gives no hint.
_USUAL_SIZES = [*range(8, 256, 8), *range(256, 2048, 64), *range(2048, 32769, 256)]
_USUAL_TILES = [2**power for power in range(3, 13)]


class Place(NamedTuple):
    """A column, or one axis of the shape in it, which is counted from the end."""

    column: str
    axis: int | None = None

    def of(self, row: Row) -> Any:
        return row[self.column] if self.axis is None else row[self.column][self.axis]

    def set_to(self, value: Numbers, row: Row) -> Row:
        if self.axis is None:
            return row | {self.column: value}
        extents = list(row[self.column])
        extents[self.axis] = value
        return row | {self.column: tuple(extents)}


def places_in(row: Row, columns: Iterable[str]) -> Iterator[Place]:
    """One for each number."""
    for column in columns:
        axes = range(-len(row[column]), 0) if isinstance(row[column], tuple) else [None]
        yield from (Place(column, axis) for axis in axes)


def moved(row: Row, move: Move) -> Row:
    for place, value in move.items():
        row = place.set_to(value, row)
    return row


def assignments(numbers: tuple[int, ...], places: Sequence[Place]) -> Iterator[dict[Place, int]]:
    """Each way to put these numbers in some of the places, in their order or in its reverse."""
    if len(numbers) <= _MOST_IN_A_TUPLE:
        for chosen in itertools.combinations(places, len(numbers)):
            yield from (dict(zip(chosen, each, strict=True)) for each in dict.fromkeys([numbers, numbers[::-1]]))


class Freedom(NamedTuple):
    """How a column may change."""

    least: int
    ranks: Collection[int]  # if it holds shapes


class _Note(NamedTuple):
    """One thing that a predicate has done with a number or a shape."""

    place: Place
    operation: str
    other: Any


class _Objection(NamedTuple):
    """Why a row is refused."""

    passed: int  # predicates
    notes: list[_Note]
    suspects: list[str]  # the columns that the predicate takes, and that may change

    @property
    def progress(self) -> tuple[int, int]:
        return self.passed, len({(note.place, note.operation) for note in self.notes})


class Search:
    """The first of the predicates is the user's.

    Only the columns in `freedoms` change. `constants` has the predicates' parameters that are no columns.
    """

    def __init__(self, predicates: Sequence[BoundFunction], freedoms: Mapping[str, Freedom], constants: Row) -> None:
        self._predicates, self._freedoms, self._constants = predicates, freedoms, constants
        self.mentions = mentioned_by(predicates[0].function)
        self._read = sorted({name for each in predicates for name in each.parameters} - constants.keys())
        self._changes: dict[str, Row | None] = {}
        self._furthest: _Objection | None = None

    @property
    def stuck_column(self) -> str | None:
        """The one that the predicates objected to when a row had got furthest, if they looked at any number."""
        return self._furthest.notes[-1].place.column if self._furthest and self._furthest.notes else None

    def places_read(self, row: Row) -> list[Place]:
        """Those that the user's predicate takes, and that may change."""
        return list(places_in(row, (name for name in self._predicates[0].parameters if name in self._freedoms)))

    def accepts(self, row: Row) -> bool:
        return not self._objection_to(row, ())

    def nearest(self, wish: Row, pinned: Collection[str] = ()) -> Row | None:
        """The wish itself if it is accepted, and None if nothing is found. The `pinned` columns stay as they are."""
        start = {name: wish[name] for name in self._read}
        if (key := repr((start, sorted(pinned)))) not in self._changes:
            self._changes[key] = self._search(start, self._freedoms.keys() - pinned)
        return None if (changes := self._changes[key]) is None else wish | changes

    def _search(self, start: Row, free: Collection[str]) -> Row | None:
        hinted = [start]
        seen: set[str] = set()
        guessed: list[tuple[int, int, int, Iterator[Row]]] = []  # a heap, with the furthest row's guesses first
        while len(seen) < _MOST_TRIES and (hinted or guessed):
            if (row := hinted.pop() if hinted else next(guessed[0][-1], None)) is None:
                heapq.heappop(guessed)
                continue
            if (key := repr(row)) in seen:
                continue
            seen.add(key)
            if not (objection := self._objection_to(row, free)):
                return row
            if not self._furthest or objection.progress > self._furthest.progress:
                self._furthest = objection
            hinted += reversed(self._hinted(row, objection.notes))
            if objection.notes or row is start:
                passed, heard = objection.progress
                heapq.heappush(guessed, (-passed, -heard, len(seen), self._guessed(row, objection)))
        return None

    def _objection_to(self, row: Row, free: Collection[str]) -> _Objection | None:
        for passed, predicate in enumerate(self._predicates):
            notes: list[_Note] = []
            suspects = [name for name in predicate.parameters if name in free]
            listening = {name: _listening(row[name], name, notes) for name in suspects}
            with suppress(Exception):  # it was not written for such a row
                if predicate(self._constants | row | listening):
                    continue
            return _Objection(passed, notes, suspects)
        return None

    def _hinted(self, row: Row, notes: Sequence[_Note]) -> list[Row]:
        moves = [{note.place: value} for note in _objecting(row, notes) for value in self._hints(row, note)]
        return self._moved(row, moves)

    def _hints(self, row: Row, note: _Note) -> list[Any]:
        value, other = note.place.of(row), note.other
        if not isinstance(value, tuple):
            return _numbers_hinted(value, note.operation, other)
        if note.operation == "len":
            return [((_NEW_EXTENT,) * rank + value)[-rank:] for rank in self._freedoms[note.place.column].ranks if rank]
        is_shape = isinstance(other, tuple) and all(isinstance(extent, int) for extent in other)
        return [tuple(map(int, other))] if is_shape and len(other) in self._freedoms[note.place.column].ranks else []

    def _guessed(self, row: Row, objection: _Objection) -> Iterator[Row]:
        heard = [note.place for note in reversed(objection.notes) if not isinstance(note.place.of(row), tuple)]
        places = list(dict.fromkeys([*heard, *places_in(row, objection.suspects)]))
        numbers = [each[0] for each in self.mentions if len(each) == 1]
        tiles = sorted({*_USUAL_TILES, *numbers})
        hashed = list(dict.fromkeys(note.place for note in objection.notes if note.operation == "hash"))

        together = (each for each in self.mentions if len(each) == len(hashed) > 1)  # as in `(n, k) in a_set`
        yield from self._moved(row, [dict(zip(hashed, each, strict=True)) for each in together])
        for place in places:
            yield from self._moved(row, [{place: each} for each in {*numbers, *_numbers_near(place.of(row), tiles)}])
        yield from self._moved(row, [{place: _whole(place.of(row), tile) for place in places} for tile in tiles])
        yield from self._moved(row, [{place: each} for place in hashed for each in _USUAL_SIZES])

    def _moved(self, row: Row, moves: Iterable[Move]) -> list[Row]:
        """A row for each move that is allowed: the larger numbers from the nearest on, and then the smaller ones."""

        def is_allowed(move: Move) -> bool:
            return all(min(numbers_in(new)) >= self._freedoms[place.column].least for place, new in move.items())

        def distance(move: Move) -> tuple[bool, int]:
            step = sum(sum(numbers_in(new)) - sum(numbers_in(place.of(row))) for place, new in move.items())
            return step < 0, abs(step)

        return [moved(row, move) for move in sorted(filter(is_allowed, moves), key=distance)]


def numbers_in(value: Numbers) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,)


def _objecting(row: Row, notes: Sequence[_Note]) -> Iterator[_Note]:
    """The last note, also as its other operand has it; and those before it of a failed `in`, or of an `or`."""
    if not notes:
        return
    yield (last := notes[-1])
    if isinstance(last.other, _Number | _Shape):
        yield _Note(last.other.place, _REFLECTED.get(last.operation, last.operation), last.place.of(row))

    def is_missed_alternative(note: _Note) -> bool:
        return note.place == last.place and note.operation == "eq" and last.place.of(row) != _plain(note.other)

    yield from itertools.takewhile(is_missed_alternative, notes[-2::-1])


_REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "mod": "rmod", "rmod": "mod"}


def _numbers_hinted(value: int, operation: str, other: Any) -> list[int]:
    """Those near `value` for which the operation may turn out otherwise."""
    try:
        other = round(_plain(other))
    except (TypeError, ValueError, OverflowError):
        return []
    if operation in _COMPARISONS:
        holds = getattr(operator, operation)
        return [number for number in (other, other + 1, other - 1) if holds(number, other) != holds(value, other)][:1]
    if operation in ("mod", "divmod") and other > 0:
        return [_whole(value, other), value - value % other]
    if operation == "rmod":
        return [divisor for divisor in range(1, min(other, _MOST_TRIES) + 1) if other % divisor == 0]
    return []


def _numbers_near(value: int, tiles: Iterable[int]) -> list[int]:
    power_of_two = 2 ** math.ceil(math.log2(max(value, 1)))
    whole_tiles = (_whole(value, tile) for tile in tiles)
    return [*range(value - 1, value + 5), *whole_tiles, power_of_two, power_of_two // 2, value // 4, 1]


def _whole(value: int, tile: int) -> int:
    """The next multiple."""
    return value + -value % tile


# The listeners. They behave as the plain values do, and what is computed from them is plain.


class _Number(int):
    place: Place
    notes: list[_Note]

    def __new__(cls, value: int, place: Place, notes: list[_Note]) -> Self:
        number = super().__new__(cls, value)
        number.place, number.notes = place, notes
        return number


class _Shape(tuple[int, ...]):
    place: Place
    notes: list[_Note]
    plain: tuple[int, ...]

    def __new__(cls, plain: tuple[int, ...], column: str, notes: list[_Note]) -> Self:
        extents = (_Number(plain[axis], Place(column, axis), notes) for axis in range(-len(plain), 0))
        shape = super().__new__(cls, extents)
        shape.place, shape.notes, shape.plain = Place(column), notes, plain
        return shape


def _listening(value: Numbers, column: str, notes: list[_Note]) -> Numbers:
    return _Shape(value, column, notes) if isinstance(value, tuple) else _Number(int(value), Place(column), notes)


def _plain(value: Any) -> Any:
    return value.plain if isinstance(value, _Shape) else int(value) if isinstance(value, _Number) else value


def _noting(operation: str) -> Callable[..., Any]:
    def method(self: _Number | _Shape, *others: Any) -> Any:
        result = getattr(_plain(self), f"__{operation}__")(*map(_plain, others))
        self.notes.append(_Note(self.place, operation, others[0] if others else None))  # after those of its extents
        return result

    return method


for _operation in *_COMPARISONS, *_ARITHMETIC, *(f"r{each}" for each in _ARITHMETIC), "hash":
    setattr(_Number, f"__{_operation}__", _noting(_operation))
for _operation in "eq", "ne", "len":
    setattr(_Shape, f"__{_operation}__", _noting(_operation))
