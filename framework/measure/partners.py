"""Which older run each new one is compared with."""

from collections.abc import Callable, Iterator, Sequence

from ..records import Header
from ..stored.origins import telling_flags

# From the closest likeness to none at all. A device's name changes with its driver, and its --device does not.
_LIKENESSES: list[Callable[[Header], object]] = [
    lambda run: (run.asked_devices, run.settings),
    lambda run: run.devices,
    lambda run: run.asked_devices,
    lambda run: None,
]


def partners_of(new: Sequence[Header], old: Sequence[Header]) -> dict[str, str]:
    """From `setup` to `setup`. Where it would be a guess between two, a run has none."""
    single, free = ({run.setup: run for run in runs} for runs in (new, old))
    partners = {}
    for setup in single.keys() & free.keys():
        partners[setup] = setup
    single, free = ({key: run for key, run in side.items() if key not in partners} for side in (single, free))
    for likeness in _LIKENESSES:
        for setup, run in list(single.items()):
            rivals, alike = (
                [key for key, other in side.items() if likeness(other) == likeness(run)] for side in (single, free)
            )
            if len(rivals) == len(alike) == 1:
                partners[setup] = alike[0]
                del single[setup], free[alike[0]]
    return partners


def warnings_on(new: Sequence[Header], old: Sequence[Header], partners: dict[str, str]) -> Iterator[str]:
    older = {run.setup: run for run in old}
    for setup, run in {run.setup: run for run in new}.items():
        if setup not in partners:
            yield f"No older run is like that on {_devices(run)}, with {_settings(run)}."
            continue
        before = older[partners[setup]]
        for what, words in ("devices", _devices), ("settings", _settings):
            if words(before) != words(run):
                yield f"The {what} differ. Before: {words(before)}. Now: {words(run)}."


def _devices(run: Header) -> str:
    return " and ".join(run.devices.values()) or "no device"


def _settings(run: Header) -> str:
    return telling_flags(run) or "plain settings"
