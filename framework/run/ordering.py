"""Workers finish in any order, and some readers need that of the ids."""

from collections.abc import Iterator, Sequence

from ..records import Result


class InOrder:
    """Holds results back until those before them have come."""

    def __init__(self, ids: Sequence[int]) -> None:
        self._ids = ids
        self._position = 0
        self._early: dict[int, Result] = {}

    def admit(self, result: Result) -> Iterator[Result]:
        self._early[result.id] = result
        while self._position < len(self._ids) and self._ids[self._position] in self._early:
            self._position += 1
            yield self._early.pop(self._ids[self._position - 1])

    def held_back(self) -> list[Result]:
        return [self._early[case_id] for case_id in sorted(self._early)]
