"""A whole run: collect, select, execute, store, report."""

import itertools
import sys
import time
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .enums import FAILING
from .errors import UsageError
from .files import check_writable
from .matrix import Matrix, Request, Run, not_repeated
from .measure.passes import run_in_passes
from .outputs import Outputs
from .resuming import take_up
from .run.cluster import Cluster
from .run.execute import skipped_result
from .run.executor import Executor, InProcess, ResultStream
from .run.ordering import InOrder
from .run.pool import Pool
from .settings import DEFAULT_RESULTS, Bars, Settings
from .stored.baseline import Baseline
from .stored.lines import NoHeader
from .stored.results import Results
from .stored.second_runs import forget_second_runs, second_writer, unsettled_second_runs
from .stored.writer import InUse, ResultsWriter
from .watching import watch


@dataclass(frozen=True)
class Session:
    results: Path | None = None
    baseline: Path | None = None
    resume: bool = False
    last_failed: bool = False
    jobs: int | None = None
    scheduler: str | None = None

    def run(self, requests: Sequence[Request], outputs: Outputs) -> int:
        """Returns the exit code."""
        started = time.monotonic()
        self._check_files(outputs)
        if dump_dir := requests[0].settings.dump_dir:
            check_writable({"--dump-dir": dump_dir / "0.npz"}, {})
        with self._writer() as writer, ExitStack() as executors:
            outputs.withdraw()
            is_default = writer.path == DEFAULT_RESULTS
            if is_default and not (self.resume or self.last_failed):
                forget_second_runs()
            if self.resume:
                writer.bring_back()
            else:
                writer.set_aside()
            baseline = Baseline(self.baseline) if self.baseline else None
            watch()
            matrix = Matrix(self._executor, executors)
            runs = matrix.runs_for(requests)
            for run in runs:
                run.header.strict, run.header.max_skipped = bool(outputs.strict), outputs.max_skipped
            runs[0].header.sources = matrix.take_sources()
            self._begin(writer, requests, runs, baseline)
            cut_short: KeyboardInterrupt | UsageError | None = None
            try:
                _run_all(runs, matrix, baseline, writer, outputs)
            except (KeyboardInterrupt, UsageError) as error:
                cut_short = error  # the reports still cover what has run
            with Results([writer.path], baseline) as results:
                writer.finish(results)
                if is_default and self.last_failed:
                    results.gaps += unsettled_second_runs()
                exit_code = outputs.write(results, time.monotonic() - started, after_live=True)
        if cut_short:
            raise cut_short
        return exit_code

    def withdraw(self, outputs: Outputs) -> None:
        """For a run that is refused before it starts: the reports of the last one must not pass for its own."""
        with suppress(UsageError):  # the refusal has the last word
            self._check_files(outputs)
            outputs.withdraw()

    def _check_files(self, outputs: Outputs) -> None:
        inputs = {"--baseline": self.baseline} if self.baseline else {}
        check_writable({"--results": self.results or DEFAULT_RESULTS, **outputs.files()}, inputs)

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
        other = second_writer()
        print(f"Another run is writing {DEFAULT_RESULTS}, so this one writes {other.path}.", file=sys.stderr)
        return other

    def _begin(
        self, writer: ResultsWriter, requests: Sequence[Request], runs: Sequence[Run], baseline: Baseline | None
    ) -> None:
        if self.resume:
            with suppress(NoHeader), Results([writer.path], baseline, for_resume=True) as earlier:
                take_up(earlier, runs, writer.path)
                writer.resume(earlier)
                return
        writer.start([*(run.header for run in runs), *not_repeated(requests, runs)])


def _run_all(
    runs: Sequence[Run], matrix: Matrix, baseline: Baseline | None, writer: ResultsWriter, outputs: Outputs
) -> None:
    last_runs = {run.executor: run for run in runs}
    with outputs.live([run.header for run in runs], sum(len(run.ids) for run in runs)) as listening:
        for run in runs:
            with listening(run.header, run.ids) as show, closing(_results(run, baseline)) as results:
                for result in results:
                    result.header, result.sources = run.header, matrix.take_sources()
                    writer.add(result)
                    show(result)
                    if run.settings.stop_on_error and result.status in FAILING:
                        return
            if last_runs[run.executor] is run:
                run.executor.dismiss()


def _results(run: Run, baseline: Baseline | None) -> ResultStream:
    in_order = InOrder(run.ids)
    with closing(_judged(run, baseline)) as results:
        if not run.settings.stop_on_error:
            yield from results
            return
        # In order, so that the run stops at the same case with any number of workers.
        try:
            yield from itertools.chain.from_iterable(map(in_order.admit, results))
        except (KeyboardInterrupt, UsageError):
            yield from in_order.held_back()
            raise


def _judged(run: Run, baseline: Baseline | None) -> ResultStream:
    devices = run.header.devices
    ids_by_bars: Mapping[Bars, Sequence[int]] = {(): run.ids}
    if baseline and baseline.has_skips:
        ids_by_bars = sorted_ids = defaultdict[Bars, "array[int]"](lambda: array("q"))
        for case in map(run.catalog.case, run.ids):
            if reason := baseline.reason_to_skip(case.name, devices):
                yield skipped_result(case, reason)
            else:
                sorted_ids[baseline.barred_backends(case.name, devices)].append(case.id)
    for bars, ids in ids_by_bars.items():
        settings = replace(run.settings, barred_backends=bars)
        stream = (
            run_in_passes(run.executor, ids, settings) if settings.is_measuring else run.executor.run(ids, settings)
        )
        with closing(stream) as results:
            for result in results:
                yield baseline.apply(result, devices, settings.sanitize) if baseline else result
