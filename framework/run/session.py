"""A whole run: collect, select, execute, store, report."""

import itertools
import os
import shlex
import sys
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ..declare.catalog import Catalog
from ..declare.collect import collect
from ..declare.overrides import overridden
from ..enums import FAILING, Outcome
from ..errors import UsageError
from ..files import check_writable
from ..measure.passes import run_in_passes
from ..records import Header, Result
from ..reports.outputs import Outputs
from ..settings import DEFAULT_RESULTS, Settings
from ..stored.baseline import Baseline
from ..stored.results import NoHeader, Results
from ..stored.writer import InUse, ResultsWriter
from .cluster import Cluster
from .execute import blank_result
from .executor import Executor, InProcess, ResultStream
from .ordering import InOrder
from .pool import Pool
from .selection import Selection


@dataclass(frozen=True)
class Session:
    results: Path | None = None
    baseline: Path | None = None
    resume: bool = False
    jobs: int | None = None
    scheduler: str | None = None

    def run(self, settings: Settings, selection: Selection, outputs: Outputs) -> int:
        """Returns the exit code."""
        started = time.monotonic()
        inputs = {"--baseline": self.baseline} if self.baseline else {}
        check_writable({"--results": self.results or DEFAULT_RESULTS, **outputs.files()}, inputs)
        if settings.dump_dir:
            check_writable({"--dump-dir": settings.dump_dir / "0.npz"}, {})
        baseline = Baseline(self.baseline) if self.baseline else None
        with self._executor(settings) as executor:
            catalog = collect(settings.paths)
            ids = selection.share(selection.ids(catalog))
            for case_id in ids if settings.overrides else ():
                overridden(catalog.case(case_id), settings.overrides)  # a bad --set is an error, not a crash
            executor.expect(len(ids))
            header = _header(settings, selection, catalog, len(ids), executor.connect(catalog))
            header.rerun += [f"--baseline={self.baseline}"] if self.baseline else []
            with self._writer() as writer:
                ids = self._begin(writer, header, ids)
                cut_short: KeyboardInterrupt | UsageError | None = None
                try:
                    with outputs.live(header, ids) as show:
                        for result in _results(executor, catalog, ids, settings, baseline):
                            result.header = header
                            writer.add(result)
                            show(result)
                except (KeyboardInterrupt, UsageError) as error:
                    cut_short = error  # the reports are still written, or an earlier run's would stand for this one
                executor.dismiss()
                writer.finish()
                with Results([writer.path], baseline) as results:
                    exit_code = outputs.write(results, time.monotonic() - started, after_live=True)
        if cut_short:
            raise cut_short
        return exit_code

    def _executor(self, settings: Settings) -> Executor:
        if self.scheduler and (self.jobs == 0 or settings.throw_errors or settings.is_measuring):
            raise UsageError("--scheduler cannot go with --jobs=0, --throw-errors or --instruments. Drop one of them.")
        if self.scheduler:
            return Cluster(settings, self.scheduler)
        if self.jobs == 0 or settings.throw_errors:
            return InProcess(settings)
        return Pool(settings, 1 if settings.is_measuring else self.jobs)  # measured cases must not compete

    def _writer(self) -> ResultsWriter:
        try:
            return ResultsWriter(self.results or DEFAULT_RESULTS)
        except InUse:
            if self.results or self.resume:
                raise
        other = DEFAULT_RESULTS.with_stem(f"run-{os.getpid()}")
        print(f"Another run is writing {DEFAULT_RESULTS}, so this one writes {other}.", file=sys.stderr)
        return ResultsWriter(other)

    def _begin(self, writer: ResultsWriter, header: Header, ids: Sequence[int]) -> Sequence[int]:
        """The ids that are still to run."""
        if self.resume:
            try:
                with Results([writer.path]) as earlier:
                    _check_same_run(earlier.header, header, writer.path)
                    writer.resume()
                    return array("q", np.setdiff1d(ids, earlier.ids).astype(np.int64).tobytes())
            except NoHeader:
                pass
        writer.start(header)
        return ids


def _results(
    executor: Executor, catalog: Catalog, ids: Sequence[int], settings: Settings, baseline: Baseline | None
) -> Iterator[Result]:
    in_order = InOrder(ids)
    with closing(_judged(executor, catalog, ids, settings, baseline)) as results:
        if not settings.stop_on_error:
            yield from results
            return
        # In order, so that the run stops at the same case with any number of workers.
        try:
            for result in itertools.chain.from_iterable(map(in_order.admit, results)):
                yield result
                if result.status in FAILING:
                    return
        except (KeyboardInterrupt, UsageError):
            yield from in_order.held_back()
            raise


def _judged(
    executor: Executor, catalog: Catalog, ids: Sequence[int], settings: Settings, baseline: Baseline | None
) -> ResultStream:
    if baseline and baseline.has_skips:
        selected, ids = ids, array("q")
        for case in map(catalog.case, selected):
            if (entry := baseline.entry_for(case.name)) and entry.kind == "skip":
                result = blank_result(case)
                result.status, result.reason = Outcome.SKIPPED, entry.reason
                yield result
            else:
                ids.append(case.id)
    with closing(
        run_in_passes(executor, ids, settings) if settings.is_measuring else executor.run(ids, settings)
    ) as results:
        yield from map(baseline.apply, results) if baseline else results


def _header(settings: Settings, selection: Selection, catalog: Catalog, count: int, devices: dict[str, str]) -> Header:
    return Header(
        seed=settings.seed,
        selection={"paths": settings.paths, **asdict(selection), "count": count, "suites": catalog.fingerprint()},
        devices=devices,
        settings=settings.recorded(),
        rerun=settings.rerun_arguments(),
        command_line=shlex.join(["kerncheck", *sys.argv[1:]]),
        version=version("kerncheck"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _check_same_run(earlier: Header, now: Header, path: Path) -> None:
    before, after = ({"seed": h.seed, **h.settings, **h.identity, "devices": h.devices} for h in (earlier, now))
    for key, value in after.items():
        if before.get(key) != value:
            change = "its suite files differ" if key == "suites" else f"it has {key} {before.get(key)}, not {value}"
            raise UsageError(
                f"--resume: {path} is from another selection: {change}. It was made by `{earlier.command_line}`. "
                "Repeat that command, or leave out --resume to start anew."
            )
