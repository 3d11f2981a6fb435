"""The runs of one command: its selection on each device, under each seed."""

import functools
import hashlib
import itertools
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ..case.provenance import Ledger, with_digests
from ..declare.catalog import Catalog
from ..declare.collect import left_out_notice
from ..declare.outline import Outline
from ..declare.selection import Selection
from ..model.records import Header
from ..model.settings import Settings
from ..workers.executor import Executor


@dataclass(frozen=True)
class Request:
    """What a command asks for. `--last-failed` makes one for each device, seed and settings that have failed."""

    settings: Settings
    selection: Selection
    seeds: int = 1
    is_seed_random: bool = False
    label: str = ""
    baseline: Path | None = None
    unsettled: Sequence[str] = ()
    elsewhere: Sequence[Header] = ()  # earlier runs with failures, if a flag may have changed their devices or seed
    notices: Sequence[str] = ()


@dataclass
class Round:
    """One selection, on one set of devices and under one seed. To ask for its `catalog` may import the suites."""

    executor: Executor
    outline: Outline
    catalog: Callable[[], Catalog]
    settings: Settings
    ids: Sequence[int]
    header: Header


@dataclass(frozen=True)
class _Lane:
    """The devices of some runs, connected."""

    executor: Executor
    texts: tuple[str, ...]
    devices: dict[str, str]


class Matrix:
    """Every device is opened before the first case, so that a slip in the last is found at once."""

    def __init__(self, new_executor: Callable[[Settings], Executor], executors: ExitStack) -> None:
        self._new_executor, self._stack = new_executor, executors
        self._executors: list[Executor] = []
        self._sources = Ledger()
        self._started = datetime.now(UTC).isoformat(timespec="seconds")

    def runs_for(self, requests: Sequence[Request]) -> list[Round]:
        alike: defaultdict[Settings, list[Request]] = defaultdict(list)
        for request in requests:
            alike[replace(request.settings, seed=0)].append(request)
        runs = [run for group in alike.values() for run in self._runs_of(group)]
        _tell_twins_apart(runs)
        if len(runs) > 1:
            for number, run in enumerate(runs, start=1):
                run.settings = replace(run.settings, dump_suffix=f"-run{number}")
        return runs

    def take_sources(self) -> dict[str, str]:
        """What has been read since the last time."""
        self._gather_sources()
        return self._sources.take_news()

    def _gather_sources(self) -> None:
        for executor in self._executors:
            if news := executor.sources.take_news():
                self._sources.add(with_digests(news))

    def _runs_of(self, requests: Sequence[Request]) -> Iterator[Round]:
        """These differ only in their seeds and their cases, and so share their workers."""
        settings = replace(requests[0].settings, takes_turns=True)
        executor = self._executor(settings)
        outline, of_each = executor.choose(settings, [request.selection for request in requests])
        settings = replace(settings, only_backends=outline.backends)

        @functools.cache
        def catalog() -> Catalog:
            outline.check((collected := executor.collect(settings)).fingerprint())
            return collected

        executor.expect(max(map(len, of_each)))
        self._gather_sources()  # the digests of packages take a while, and the workers are still opening their devices
        lanes = list(self._connected(executor, outline, catalog, settings))
        for request, ids in zip(requests, of_each, strict=True):
            seeds = enumerate(seeds_from(request.settings.seed, request.seeds), start=1)
            for lane, (number, seed) in itertools.product(lanes, seeds):
                own = replace(settings, devices=lane.texts, seed=seed)
                header = self._header(request, own, outline, len(ids), lane.devices)
                header.random_seed = number if request.is_seed_random else 0
                yield Round(lane.executor, outline, catalog, own, ids, header)

    def _executor(self, settings: Settings) -> Executor:
        self._executors.append(self._stack.enter_context(self._new_executor(settings)))
        return self._executors[-1]

    def _connected(
        self, first: Executor, outline: Outline, catalog: Callable[[], Catalog], settings: Settings
    ) -> Iterator[_Lane]:
        devices = first.connect(outline, catalog)
        own, *later = map(tuple, first.turns)
        yield _Lane(first, own, devices)
        for texts in later:
            executor = self._executor(replace(settings, devices=texts))
            yield _Lane(executor, texts, executor.connect(outline, catalog))

    def _header(
        self, request: Request, settings: Settings, outline: Outline, count: int, devices: dict[str, str]
    ) -> Header:
        return Header(
            settings=settings.configuration,
            selection=request.selection.recorded(count, outline.fingerprint),
            devices=devices,
            command_line=shlex.join(["kerncheck", *sys.argv[1:]]),
            version=version("kerncheck"),
            started=self._started,
            notices=[*request.notices, *itertools.starmap(left_out_notice, outline.left_out.items())],
            unsettled=list(request.unsettled),
            environment=outline.environment,
            baseline=str(request.baseline or ""),
            label=request.label,
        )


def not_repeated(requests: Sequence[Request], runs: Sequence[Round]) -> list[Header]:
    """Runs of no case. They keep the failures that a pass with another device, seed or laxer flags cannot settle."""
    now = runs[0].header
    return [
        replace(
            now,
            settings=earlier.settings,
            selection=replace(now.selection, count=0),
            devices=earlier.devices,
            unsettled=earlier.unsettled,
            baseline=earlier.baseline,
            strict=earlier.strict,
        )
        for request in requests
        for earlier in request.elsewhere
        if not any(_can_settle(run, earlier) for run in runs)
    ]


def _can_settle(run: Round, earlier: Header) -> bool:
    """Whether the failures of `earlier` would show again."""
    return (
        set(run.header.unsettled) >= set(earlier.unsettled)
        and run.header.has_devices_of(earlier)
        and run.header.strict >= earlier.strict
        and run.settings.is_as_harsh_as(earlier.settings)
    )


def seeds_from(first: int, count: int) -> list[int]:
    """Not the next numbers, or two nights that are seeded by a counter would share most."""
    seeds = {first: None}
    for number in itertools.count(1):
        if len(seeds) == count:
            break
        seeds[int.from_bytes(hashlib.sha256(f"{first} {number}".encode()).digest()[:4], "little")] = None
    return list(seeds)


def _tell_twins_apart(runs: Sequence[Round]) -> None:
    """Two devices of one model have one name, and their results would pass for each other. So they get their ids."""
    ids_of: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def id_in(run: Round, backend: str) -> str:
        return next((text.lower() for text in run.settings.devices if text.lower().startswith(f"{backend}:")), "")

    for run in runs:
        for backend, name in run.header.devices.items():
            ids_of[backend, name].add(id_in(run, backend))
    for run in runs:
        run.header.devices = {
            backend: f"{name} ({own})" if len(ids_of[backend, name]) > 1 and (own := id_in(run, backend)) else name
            for backend, name in run.header.devices.items()
        }
