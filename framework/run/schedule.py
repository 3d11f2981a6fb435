"""Which worker gets which ids."""

from collections import deque
from collections.abc import Sequence

_WINDOW = 20_000  # how far ahead a worker can get, and so how many results an ordered log must hold back
_BATCH = 2048


class Schedule:
    """Neighbouring ids use the same kernels, so a worker keeps to its own stretch, and then splits another's."""

    def __init__(self, ids: Sequence[int], workers: int) -> None:
        self._ids = ids
        self._admitted = 0
        self._stretches: list[deque[int]] = [deque() for _ in range(workers)]

    def __len__(self) -> int:
        return len(self._ids) - self._admitted + sum(map(len, self._stretches))

    def take(self, worker: int) -> list[int]:
        own = self._stretches[worker]
        if not own:
            longest = max(self._stretches, key=len)
            own.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
        if not own:
            own.extend(self._ids[self._admitted : self._admitted + _WINDOW])
            self._admitted += len(own)
        return [own.popleft() for _ in range(min(_BATCH, -(-len(own) // (2 * len(self._stretches) - 1))))]

    def put_back(self, worker: int, ids: Sequence[int]) -> None:
        self._stretches[worker].extendleft(reversed(ids))
