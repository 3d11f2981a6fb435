"""The part of a cluster run that Dask's workers execute. They never import a suite: our own processes do."""

import contextlib
import itertools
import pickle
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..settings import Settings
from .pool import Pool

_SECONDS_IDLE = 5  # a runner that was killed cannot say that it is done


@dataclass(frozen=True)
class Run:
    token: str
    settings: Settings
    folder: str
    fingerprint: str


@dataclass(frozen=True)
class Answer:
    devices: dict[str, str]
    turns: list[list[str]]
    records: list[bytes]
    sources: dict[str, str]


_lock = threading.Lock()
_idle: dict[Pool, tuple[str, threading.Timer]] = {}
_ended: set[str] = set()


def run_batch(run: Run, pickled_tickets: bytes) -> Answer | str:
    """Or an error: as text, because Dask would log an exception's traceback."""
    tickets = pickle.loads(pickled_tickets)  # opaque to Dask, which would search a dict for task keys
    try:
        with _borrowed_pool(run) as pool:
            devices = pool.attach(run.fingerprint, tickets.__getitem__)
            with contextlib.closing(pool.run(list(tickets), run.settings)) as results:
                wanted = itertools.takewhile(lambda _: run.token not in _ended, results)
                records = [result.to_line() for result in wanted]
                return Answer(devices, pool.turns, records, dict(pool.sources.digests))
    except UsageError as error:
        return str(error)


def end_run(token: str) -> None:
    _ended.add(token)
    for pool, (owner, _) in list(_idle.items()):
        if owner == token:
            _close_if_idle(pool)


@contextlib.contextmanager
def _borrowed_pool(run: Run) -> Iterator[Pool]:
    with _lock:
        if pool := next((pool for pool, (owner, _) in _idle.items() if owner == run.token), None):
            _idle.pop(pool)[1].cancel()
    pool = pool or Pool(run.settings, 1, run.folder if Path(run.folder).is_dir() else None)
    try:
        yield pool
    except BaseException:
        pool.close()
        raise
    timer = threading.Timer(0 if run.token in _ended else _SECONDS_IDLE, _close_if_idle, [pool])
    timer.daemon = True
    with _lock:
        _idle[pool] = run.token, timer
    timer.start()


def _close_if_idle(pool: Pool) -> None:
    with _lock:
        was_idle = _idle.pop(pool, None)
    if was_idle:
        pool.close()
