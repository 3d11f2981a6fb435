"""Run cases on a Dask cluster. Each Dask thread keeps a worker process of ours, so a crash never reaches Dask."""

import contextlib
import itertools
import logging
import os
import pickle
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..declare.catalog import Catalog
from ..errors import UsageError
from ..places import shortened
from ..provenance import ABSENT, CHANGED, digest_of_file
from ..records import Result
from ..settings import Settings
from .cluster_node import Answer, Run, end_run, run_batch
from .executor import Executor, ResultStream
from .worker_process import Ticket

_SECONDS_TO_CONNECT = 10
_SECONDS_WITHOUT_WORKERS = 60
_BATCH = 64


class Cluster(Executor):
    def __init__(self, settings: Settings, address: str) -> None:
        super().__init__()
        try:
            import distributed
        except ImportError:
            raise UsageError(
                '--scheduler needs Dask. Install kerncheck with its extra: pip install ".[dask]".'
            ) from None
        self._dask: Any = distributed
        self._settings = settings
        self._run: Run | None = None
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs each error that it also raises
        logging.getLogger("distributed.utils").setLevel(logging.CRITICAL)
        try:
            self._dask.comm.resolve_address(address)
            self._client = self._dask.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"--scheduler: cannot reach {address}: {error}. Write it as tcp://HOST:PORT.") from None

    def connect(self, catalog: Catalog) -> dict[str, str]:
        self._run = Run(uuid.uuid4().hex, self._settings, str(Path.cwd()), catalog.fingerprint())
        self._catalog = catalog
        task = self._submit([])
        self._wait_for_any({task})
        answer = self._answer(task)
        self._devices, self.turns = answer.devices, answer.turns
        return self._devices

    def run(self, ids: Sequence[int], settings: Settings) -> ResultStream:
        assert self._run
        self._run = replace(self._run, settings=settings)
        size = max(1, min(_BATCH, len(ids) // (8 * self._threads())))
        batches = (list(ids[start : start + size]) for start in range(0, len(ids), size))
        tasks: set[Any] = set()
        while True:
            tasks.update(map(self._submit, itertools.islice(batches, max(0, 2 * self._threads() - len(tasks)))))
            if not tasks:
                return
            for task in self._wait_for_any(tasks):
                tasks.remove(task)
                answer = self._answer(task)
                if (devices := answer.devices) != self._devices:
                    raise UsageError(f"--scheduler: workers need equal devices; got {self._devices} and {devices}.")
                yield from map(Result.from_line, answer.records)

    def close(self) -> None:
        if self._run and self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.run(end_run, self._run.token, on_error="ignore")
        self._client.close()

    def _threads(self) -> int:
        try:
            return max(1, sum(self._client.nthreads().values()))
        except Exception as error:
            raise _lost(error) from None

    def _submit(self, ids: list[int]) -> Any:
        tickets = {case_id: Ticket.of(self._catalog.case(case_id), self._settings) for case_id in ids}
        return self._client.submit(run_batch, self._run, pickle.dumps(tickets), pure=False)

    def _wait_for_any(self, tasks: set[Any]) -> set[Any]:
        while True:
            try:
                self._client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
                with contextlib.suppress(TimeoutError), self._client.as_current():
                    return set(self._dask.wait(tasks, timeout=5, return_when="FIRST_COMPLETED").done)
            except Exception as error:
                raise _lost(error) from None

    def _answer(self, task: Any) -> Answer:
        try:
            answer: Answer | str = task.result(timeout=_SECONDS_WITHOUT_WORKERS)
        except Exception as error:
            raise _lost(error) from None
        if isinstance(answer, str):
            raise UsageError(f"--scheduler: on a Dask worker: {answer}")
        self._check_sources(answer.sources)
        return answer

    def _check_sources(self, theirs: dict[str, str]) -> None:
        """A file that the runner lacks need only be the same on all workers."""
        news = {path: digest for path, digest in theirs.items() if self.sources.digests.get(path) != digest}
        self.sources.add(news)
        for path, digest in news.items():
            file = os.path.normpath(self._catalog.folder / path)
            if self.sources.digests[path] == CHANGED or digest_of_file(file) not in (digest, ABSENT):
                raise UsageError(
                    f"--scheduler: a worker has another {shortened(file)} than the runner, or than another worker. "
                    "Give them all the same files."
                )


def _lost(error: Exception) -> UsageError:
    return UsageError(
        f"--scheduler: the cluster failed: {type(error).__name__}: {error}\n"
        "It needs at least one worker, each with this version of kerncheck. Mend it, then go on with --resume."
    )
