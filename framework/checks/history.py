"""What has happened to an output so far."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from .elements import Array


@dataclass
class History:
    poison_seed: int | None = None  # set if it started as poison
    is_scratch: bool = False  # the kernel need not write it
    launches: int = 0
    was_seen: bool = False  # by `validate`, at any time
    was_validated: bool = False  # or copied, to be compared later
    is_stale: bool = False  # it was validated, and the launches since then have changed nothing in it
    computed_from_poison: int = 0  # elements, if that is traced
    first_values: Array | None = None  # only of one that cases share

    @property
    def is_shared(self) -> bool:
        return self.first_values is not None

    @property
    def was_launched(self) -> bool:
        return self.launches > 0

    def note_launch(self, has_changed: bool) -> None:
        self.launches += 1
        self.is_stale = self.was_validated and not has_changed
        self.was_validated &= not has_changed


def owner_of(array: Array) -> Array:
    """The array whose memory this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def history_of(value: object) -> History | None:
    """Views share the history of their output."""
    return getattr(owner_of(value) if isinstance(value, np.ndarray) else value, "launch_history", None)


_shared: WeakValueDictionary[int, Array] = WeakValueDictionary()


def share_between_cases(output: Array) -> None:
    """For an output that is made outside any case."""
    _shared[id(output)] = output


def shared_outputs() -> list[Array]:
    return list(_shared.values()) if _shared else []  # a shortcut, since this runs for every case


def renew_shared_outputs() -> None:
    """Each case finds them as the suites' import has left them."""
    for output in shared_outputs():
        history = history_of(output)
        assert history
        history.was_seen = history.was_validated = history.is_stale = False
        history.launches = history.computed_from_poison = 0
        if history.first_values is None:
            history.first_values = np.array(output)
        elif output.flags.writeable:
            output[...] = history.first_values.reshape(output.shape)
