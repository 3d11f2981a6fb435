"""Find the patterns that match a name, without trying them all. Only `*` is special in a pattern."""

from collections import Counter, defaultdict
from collections.abc import Sequence

_CLUE_LENGTH = 12


class Wildcards:
    """Each pattern is filed under a clue: the piece of its text that the fewest others have."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._pieces = [pattern.split("*") for pattern in patterns]
        clues = [{clue for piece in pieces for clue in _stretches(piece, _CLUE_LENGTH)} for pieces in self._pieces]
        counts = Counter(clue for own in clues for clue in own)
        self._by_clue: defaultdict[str, list[int]] = defaultdict(list)
        for index, own in enumerate(clues):
            self._by_clue[min(own, key=lambda clue: (not clue, counts[clue], -len(clue)))].append(index)
        self._lengths = set(map(len, self._by_clue))

    def matching(self, name: str) -> list[int]:
        """Their positions, ascending."""
        clues = {clue for length in self._lengths for clue in _stretches(name, length)} & self._by_clue.keys()
        return sorted(index for clue in clues for index in self._by_clue[clue] if _matches(self._pieces[index], name))


def _stretches(text: str, length: int) -> list[str]:
    """A shorter text is its own only stretch."""
    return [text[start : start + length] for start in range(max(len(text) - length, 0) + 1)]


def _matches(pieces: Sequence[str], name: str) -> bool:
    first, *middle, last = pieces
    position, end = len(first), len(name) - len(last)
    for piece in middle:
        if (found := name.find(piece, position, end)) < 0:
            return False
        position = found + len(piece)
    return position <= end and name.startswith(first) and name.endswith(last)
