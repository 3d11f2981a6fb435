"""The launches of one run of a case, kept so that they can be made again without the case.

A case's own code sees a launch only by the bits that come back. So if every launch gives the same bits again, in
harsher memory or from a mutant, the case would pass again, and its data, reference and checks need no repeating.

That holds only if no launch is missing. Every call of code under test is therefore counted, and whatever is not also
recorded, for any reason, leaves the recording incomplete.
"""

from collections.abc import Callable
from typing import Any, Protocol

_MOST_BYTES = 1 << 26


class RecordedLaunch(Protocol):
    where: str  # the case's line that made it

    def repeat(self, context: Any, kept: dict[Any, Any]) -> bool:
        """Whether it gives the same bits in this `LaunchContext`. What stays on the device is left in `kept`."""


class Recording:
    def __init__(self, is_on: bool = False) -> None:
        self.launches: list[RecordedLaunch] = []
        self._missing = 0 if is_on else 1
        self._bytes = 0

    @property
    def is_complete(self) -> bool:
        return not self._missing

    def count_call(self) -> None:
        self._missing += 1

    def has_room_for(self, size: Callable[[], int]) -> bool:
        """For the call that was counted last, if all others are recorded. `size` gives its bytes."""
        if self._missing == 1:
            self._bytes += size()
        if self._missing == 1 and self._bytes <= _MOST_BYTES:
            return True
        self.launches.clear()
        self._missing += 1  # for good, also if a launch in another thread is yet to be added
        return False

    def add(self, launch: RecordedLaunch) -> None:
        self.launches.append(launch)
        self._missing -= 1
