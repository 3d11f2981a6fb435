"""Run cases in worker processes on this machine."""

import math
import os
import select
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from ..declare.catalog import Catalog
from ..declare.collect import prepare_imports
from ..declare.outline import Chosen, Outline
from ..declare.selection import Selection
from ..model.errors import ConnectionLost, UsageError
from ..model.records import Result
from ..model.settings import Settings
from .executor import Executor, ResultStream, Retries
from .process import Ticket, WorkerProcess
from .spawning import one_started_ahead

MOST_WORKERS = 16
_MOST_WORKERS_SHARING = 4  # a GPU or another machine, on which they take turns
_CASES_WORTH_A_WORKER = 200
_SECONDS_WORTH_A_WORKER = 1
_POLL_MILLISECONDS = 50
_NAP_SECONDS = 0.004
_PLENTY_PENDING = 16  # cases, which outlast a nap


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool(Executor):
    """With `jobs` None, it grows to the number of cores as far as the run is long enough to pay for it."""

    def __init__(self, settings: Settings, jobs: int | None, folder: str | None = None) -> None:
        super().__init__()
        self._settings, self._jobs, self._folder = settings, jobs, folder
        self._most = jobs or max(1, min(usable_cores() // settings.threads, MOST_WORKERS))
        self._greeting: dict[str, Any] = {}
        self._workers: dict[int, WorkerProcess] = {}
        self._greeted: WeakSet[WorkerProcess] = WeakSet()
        self._second_worker = ExitStack()  # it imports kerncheck until the number of cases is known
        self.lost_in_launch = False  # whether the last worker to end was inside a kernel's launch

    def choose(self, settings: Settings, selections: Sequence[Selection]) -> Chosen:
        """The first worker does that, so the suites' libraries are not imported here as well."""
        prepare_imports(settings.pythonpath)  # the digests of packages are taken here
        first = self._start(0, selections)
        if self._most > 1 and not settings.journal:  # under --watch, the next run's worker is starting too
            if settings.paths:  # the user's suites are not imported on the chance that a worker is needed
                self._second_worker.enter_context(one_started_ahead())
            else:
                self._start(1, selections)
        outline, ids = first.wait_for_choice()
        self._settings = replace(self._settings, only_backends=outline.backends)
        return outline, ids

    def expect(self, count: int) -> None:
        for slot in range(wanted := self._wanted(count, seconds=0)):
            self._start(slot)
        if wanted < 2 and 1 in self._workers:
            self._workers.pop(1).kill()
        self._second_worker.close()

    def connect(self, outline: Outline, catalog: Callable[[], Catalog]) -> dict[str, str]:
        return self.attach(outline, lambda case_id: Ticket.of(catalog().case(case_id), self._settings))

    def connect_to(self, catalog: Catalog) -> dict[str, str]:
        """`connect`, for a process that has loaded the suites."""
        return self.connect(Outline.of(catalog, self._settings, self._settings.only_backends), lambda: catalog)

    def attach(self, outline: Outline, tickets: Callable[[int], Ticket]) -> dict[str, str]:
        """`connect`, for a process that cannot load the suites."""
        self._outline, self._tickets = outline, tickets
        self._settings = replace(self._settings, only_backends=outline.backends)
        if not self._greeting:
            self._start(0)
        while not self._greeting:
            self._wait()
            for worker in self._workers.values():
                self._poll(worker)
        self.turns = self._greeting["turns"]
        devices: dict[str, str] = self._greeting["devices"]
        return devices

    def run(self, ids: Sequence[int], settings: Settings, deadline: float = math.inf) -> ResultStream:
        """At the deadline it stops, without the remaining results."""
        self._settings = settings
        schedule, retries, started = Schedule(ids, self._most), Retries(settings.retries), time.monotonic()
        reconnected: set[int] = set()  # the cases that have lost a connection
        try:
            while (
                schedule or any(worker.pending for worker in self._workers.values())
            ) and time.monotonic() < deadline:
                slots = self._wanted(len(ids), time.monotonic() - started) if schedule else 0
                for slot in range(slots):
                    if not (worker := self._start(slot)).is_busy and (batch := schedule.take(slot)):
                        worker.order(self._settings, batch)
                self._wait()
                for slot, worker in list(self._workers.items()):
                    results = self._poll(worker)
                    cut_off = worker.pending[0] if worker.loss else None
                    if not worker.is_busy:
                        schedule.put_back(slot, worker.pending)
                        worker.pending.clear()
                    if worker.has_ended:
                        self.lost_in_launch = self._workers.pop(slot).was_in_launch
                        if worker.is_replaying:  # a fault that ends one replay is likely to end many
                            self._settings = replace(self._settings, replays=False)
                    for result in results:
                        if settled := retries.settle(result):
                            yield settled
                        else:
                            schedule.put_back(slot, [result.id])
                    if cut_off in reconnected:
                        raise ConnectionLost(worker.loss)
                    if cut_off is not None:
                        reconnected.add(cut_off)
        finally:
            for slot in [slot for slot, worker in self._workers.items() if worker.pending]:
                self._workers.pop(slot).kill()

    def dismiss(self) -> None:
        for worker in self._workers.values():
            worker.dismiss()

    def close(self) -> None:
        self._second_worker.close()
        self.dismiss()
        while self._workers:
            self._workers.popitem()[1].close()

    def _try_suites(self, settings: Settings) -> None:
        if self._workers or self._greeting:  # their imports are past, and the files may have changed since
            super()._try_suites(settings)
        else:
            self._start(0).wait_for_imports()  # it then opens its devices while the runner imports

    def _wanted(self, count: int, seconds: float) -> int:
        if self._jobs:
            return min(self._jobs, count)
        may_be_shared = self._greeting.get("is_shared", True)
        worth = max(count / _CASES_WORTH_A_WORKER, 2 ** min(seconds // _SECONDS_WORTH_A_WORKER, 8))
        return int(min(self._most, count, worth, _MOST_WORKERS_SHARING if may_be_shared else MOST_WORKERS))

    def _start(self, slot: int, selections: Sequence[Selection] = ()) -> WorkerProcess:
        if slot not in self._workers:
            try:
                self._workers[slot] = WorkerProcess(self._settings, self.sources, self._folder, selections)
            except OSError as error:
                raise UsageError(f"A worker could not start: {error}. Try fewer --jobs.") from None
        return self._workers[slot]

    def _wait(self) -> None:
        if all(len(worker.pending) > _PLENTY_PENDING for worker in self._workers.values()):
            time.sleep(_NAP_SECONDS)  # waking up for each result would cost more than a quick case does
        pipes = select.poll()
        for worker in self._workers.values():
            pipes.register(worker, select.POLLIN)
        pipes.poll(_POLL_MILLISECONDS)

    def _poll(self, worker: WorkerProcess) -> list[Result]:
        results = worker.poll(self._outline, self._tickets)
        if worker.greeting and worker not in self._greeted:
            self._greeted.add(worker)
            self._check(worker.greeting)
        return results

    def _check(self, greeting: dict[str, Any]) -> None:
        if "error" in greeting:
            raise UsageError(greeting["error"])
        self._outline.check(greeting["suites"])
        self._greeting = self._greeting or greeting
        if greeting["devices"] != self._greeting["devices"]:
            raise UsageError(
                f"A new worker got the devices {greeting['devices']}, not {self._greeting['devices']}. "
                "Check them with `kerncheck devices`, then go on with --resume."
            )


# Which worker gets which ids.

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
        """Its next batch. That leaves enough of its stretch for each other worker to take over as much."""
        own = self._stretches[worker]
        if not own:
            own.extend(self._half_of_longest_stretch() or self._next_window())
        shares = 2 * len(self._stretches) - 1  # another worker takes only half of what is left
        size = min(math.ceil(len(own) / shares), _BATCH)
        return [own.popleft() for _ in range(size)]

    def put_back(self, worker: int, ids: Sequence[int]) -> None:
        self._stretches[worker].extendleft(reversed(ids))

    def _half_of_longest_stretch(self) -> list[int]:
        """The later half, which its worker would have come to last."""
        longest = max(self._stretches, key=len)
        backwards = [longest.pop() for _ in range(math.ceil(len(longest) / 2))]
        return backwards[::-1]

    def _next_window(self) -> Sequence[int]:
        window = self._ids[self._admitted : self._admitted + _WINDOW]
        self._admitted += len(window)
        return window
