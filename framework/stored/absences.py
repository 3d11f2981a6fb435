"""What older results have, and newer ones lack altogether. A job that leaves no file leaves no other trace.

A job is one selection of cases with one choice of settings. Between two nights its suites may be edited, its shards
dealt out anew, and its devices renamed. So jobs are matched by the cases that they share, and devices by likeness.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from ..records import Header
from .origins import is_same_device, telling_flags, whole_selection

Cases = Iterable[tuple[Header, Iterable[Hashable]]]  # each run, with the cases that have a verdict in it
_Lane = list[Header]  # the runs that go through a job once, on what counts as one device


@dataclass
class _Job:
    flags: str
    runs: list[Header] = field(default_factory=list)
    cases: set[Hashable] = field(default_factory=set)

    def continues(self, older: "_Job") -> bool:
        return not self.cases.isdisjoint(older.cases) or _as_typed(self.runs[0]) == _as_typed(older.runs[0])


def absences(new: Cases, old: Cases, *, across_setups: bool = False) -> Iterator[str]:
    """Each in words. `across_setups`: one device and settings may be set against any other."""
    jobs = _jobs(new)
    for older in _jobs(old):
        heirs = [job for job in jobs if job.continues(older)]
        if not older.cases or (heirs and across_setups):
            continue
        lanes = [lane for job in heirs if job.flags == older.flags for lane in _lanes(job.runs)]
        for first, *_ in _unmatched(_lanes(older.runs), lanes):
            devices = " and ".join(name for name in first.devices.values() if name != "none")
            yield first.paths + (devices and f" on {devices}") + (older.flags and f" with {older.flags}")


def _as_typed(header: Header) -> object:
    return {key: value for key, value in header.selection.items() if key not in ("suites", "count", "shard")}


def _jobs(cases: Cases) -> list[_Job]:
    jobs: dict[object, _Job] = {}
    for header, own in cases:
        flags = telling_flags(header)
        job = jobs.setdefault((whole_selection(header), flags), _Job(flags))
        job.runs.append(header)
        job.cases.update(own)
    return list(jobs.values())


def _lanes(runs: list[Header]) -> list[_Lane]:
    """Shards that land on unlike machines make one lane. There are two if every shard has run on two devices."""
    shards: defaultdict[object, defaultdict[object, dict[object, Header]]] = defaultdict(lambda: defaultdict(dict))
    for run in sorted(runs, key=lambda run: sorted(run.devices.items())):
        shards[tuple(run.asked_devices)][run.selection["shard"]][frozenset(run.devices.items())] = run
    lanes = [
        list(lane) for asked in shards.values() for lane in zip(*(s.values() for s in asked.values()), strict=False)
    ]
    return list({frozenset(pair for run in lane for pair in run.devices.items()): lane for lane in lanes}.values())


def _on_all_devices(is_alike: Callable[[Header, Header, str], bool]) -> Callable[[Header, Header], bool]:
    """A backend that the suites no longer use is no loss, but one that has no device any more is."""
    return lambda old, new: all(
        name == "none" or (new.devices[backend] != "none" and is_alike(old, new, backend))
        for backend, name in old.devices.items()
        if backend in new.devices
    )


_LIKENESSES = [  # from the closest to the loosest
    _on_all_devices(lambda old, new, backend: old.devices[backend] == new.devices[backend]),
    _on_all_devices(is_same_device),
    _on_all_devices(lambda old, new, backend: old.asked_devices == new.asked_devices != []),
    _on_all_devices(lambda old, new, backend: _may_be(old, new, backend)),
]


def _may_be(old: Header, new: Header, backend: str) -> bool:
    """A device that nobody has asked for by name is whichever the machine has."""
    texts = [text.lower() for text in old.asked_devices if text.lower() in old.devices[backend].lower()]
    return all(text in new.devices[backend].lower() for text in texts)


def _unmatched(older: list[_Lane], newer: list[_Lane]) -> list[_Lane]:
    """A new lane stands in for one older lane only."""
    for is_like in _LIKENESSES:
        for lane in list(older):
            if heir := next((new for new in newer if any(is_like(a, b) for a in lane for b in new)), None):
                older = [other for other in older if other is not lane]
                newer = [other for other in newer if other is not heir]
    return older
