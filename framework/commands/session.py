"""A whole run: collect, select, execute, store, report.

`Matrix` turns what is asked for into rounds. Their headers are written first, and then each result as it comes, so the
file tells what is missing wherever the run is killed. The reports are made by reading that file back, just as
`kerncheck report` makes them, so the two cannot disagree.
"""

import functools
import itertools
import os
import sys
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ..case.provenance import GENERATED, digest_of_file, digest_of_surrounding, is_surrounding
from ..case.watching import watch
from ..declare.catalog import Catalog
from ..execute.case import skipped_result
from ..host.files import check_writable
from ..host.places import shortened
from ..model.enums import FAILING, Outcome
from ..model.errors import UsageError
from ..model.records import Header, Result
from ..model.settings import DEFAULT_RESULTS, Bars, Settings
from ..reports.outputs import Outputs
from ..reports.screen import Listener
from ..results.baseline import Baseline
from ..results.lines import NoHeader
from ..results.reader import Results
from ..results.writer import InUse, ResultsWriter, forget_second_runs, second_writer, unsettled_second_runs
from ..workers import journal
from ..workers.cluster import Cluster
from ..workers.executor import Executor, InOrder, InProcess, ResultStream
from ..workers.journal import CaseJudged
from ..workers.pool import Pool
from .matrix import Matrix, Request, Round, not_repeated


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
                tell_watcher = _journalist(requests[0].settings.journal, requests[0].selection.first, outputs)
                _run_all(runs, matrix, baseline, writer, outputs, tell_watcher)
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
        self, writer: ResultsWriter, requests: Sequence[Request], runs: Sequence[Round], baseline: Baseline | None
    ) -> None:
        if self.resume:
            with suppress(NoHeader), Results([writer.path], baseline, for_resume=True) as earlier:
                take_up(earlier, runs, writer.path)
                writer.resume(earlier)
                return
        writer.start([*(run.header for run in runs), *not_repeated(requests, runs)])


def _run_all(
    runs: Sequence[Round],
    matrix: Matrix,
    baseline: Baseline | None,
    writer: ResultsWriter,
    outputs: Outputs,
    tell_watcher: Listener,
) -> None:
    last_runs = {run.executor: run for run in runs}
    with outputs.live([run.header for run in runs], sum(len(run.ids) for run in runs)) as listening:
        for run in runs:
            with listening(run.header, run.ids) as show, closing(_results(run, baseline)) as results:
                for result in results:
                    result.header, result.sources = run.header, matrix.take_sources()
                    writer.add(result)
                    show(result)
                    tell_watcher(result)
                    if run.settings.stop_on_error and result.status in FAILING:
                        return
            if last_runs[run.executor] is run:
                run.executor.dismiss()


def _journalist(path: Path | None, first: Collection[str], outputs: Outputs) -> Listener:
    """Under `--watch`: it shows the first failure at once, and tells the watcher which cases are to run first."""
    if not path:
        return lambda result: None
    failed_before, failed = set(first), set[str]()

    def hear(result: Result) -> None:
        fails = result.status in FAILING
        if fails and not failed:
            outputs.show_first_failure(result)
        if fails:
            failed.add(result.name)
        if fails or (result.name in failed_before and result.name not in failed):
            journal.append(path, CaseJudged(result.name, fails))

    return hear


def _results(run: Round, baseline: Baseline | None) -> ResultStream:
    in_order = InOrder(run.ids)
    run_cases = functools.partial(run_in_passes, run.executor) if run.settings.is_measuring else run.executor.run
    with closing(judged(run_cases, run.catalog, run.ids, run.settings, run.header.devices, baseline)) as results:
        if not run.settings.stop_on_error:
            yield from results
            return
        # In order, so that the run stops at the same case with any number of workers.
        try:
            yield from itertools.chain.from_iterable(map(in_order.admit, results))
        except (KeyboardInterrupt, UsageError):
            yield from in_order.held_back()
            raise


def judged(
    run_cases: Callable[[Sequence[int], Settings], ResultStream],
    catalog: Callable[[], Catalog],
    ids: Sequence[int],
    settings: Settings,
    devices: Mapping[str, str],
    baseline: Baseline | None,
) -> ResultStream:
    """The results of these cases under a baseline: what it skips does not run, and what it knows of is excused."""
    ids_by_bars: Mapping[Bars, Sequence[int]] = {(): ids}
    if baseline and baseline.has_skips:
        ids_by_bars = sorted_ids = defaultdict[Bars, "array[int]"](lambda: array("q"))
        for case in map(catalog().case, ids):
            if reason := baseline.reason_to_skip(case.name, devices):
                yield skipped_result(case, reason)
            else:
                sorted_ids[baseline.barred_backends(case.name, devices)].append(case.id)
    for bars, barred_ids in ids_by_bars.items():
        with closing(run_cases(barred_ids, replace(settings, barred_backends=bars))) as results:
            for result in results:
                yield baseline.apply(result, devices, settings.sanitize) if baseline else result


# Go on with the runs of a results file, if nothing that they rest on has changed.

_START_ANEW = "leave out --resume to start anew."


def take_up(earlier: Results, runs: Sequence[Round], path: Path) -> None:
    """Give each run its earlier header, and leave it the ids that have no result. Raises UsageError."""
    _check_same_suites(earlier.header, runs[0].header, path)
    _check_same_sources(earlier, runs[0], path)
    if len(earlier.headers) != len(runs):
        raise _another(
            earlier.header, path, f"it has {len(earlier.headers)} round(s) of devices and seeds, not {len(runs)}"
        )
    for position, (header, run) in enumerate(zip(earlier.headers, runs, strict=True)):
        _check_same_run(header, run.header, path)
        header.settings, header.baseline = run.header.settings, run.header.baseline  # for reruns: today's may differ
        run.header = header
        run.ids = array("q", np.setdiff1d(run.ids, earlier.ids_in([position])).astype(np.int64).tobytes())
    if missing := sum(len(run.ids) for run in runs):
        print(f"--resume: running the {missing:,} case(s) that {path} lacks.", file=sys.stderr)
    else:
        print(f"--resume: {path} is complete, so no case runs. Its results are reported again.", file=sys.stderr)


def _check_same_suites(earlier: Header, now: Header, path: Path) -> None:
    """Sources are named from their suites' folder, so beside other suites all would seem to have changed."""
    if earlier.paths != now.paths and earlier.selection.suites != now.selection.suites:
        raise _another(earlier, path, f"it ran {earlier.paths}, not {now.paths}")


def _check_same_sources(earlier: Results, now: Round, path: Path) -> None:
    if earlier.header.format_version == 1:
        print(f"{path} is from an older release, and cannot tell whether a kernel was edited since.", file=sys.stderr)
    for source, digest in earlier.sources.digests.items():
        if is_surrounding(source):
            name, today = source, digest_of_surrounding(source)
        else:
            file = os.path.normpath(now.outline.folder / source)
            name, today = shortened(file), now.header.sources.get(source) or digest_of_file(file)
        if today != digest and GENERATED not in (today, digest):
            raise UsageError(
                f"--resume: {name} has changed since the results in {path} were made. " + _START_ANEW.capitalize()
            )


def _check_same_run(earlier: Header, now: Header, path: Path) -> None:
    changed = sorted(name for name, _ in earlier.environment.items() ^ now.environment.items())
    if changed and earlier.format_version > 1:
        raise UsageError(
            f"--resume: the variable {changed[0]} has changed since the results in {path} were made. "
            f"Set it back, or {_START_ANEW}"
        )
    before = _identity(earlier)
    for key, value in _identity(now).items():
        if before[key] != value:
            change = "its suite files differ" if key == "suites" else f"it has {key} {before[key]}, not {value}"
            raise _another(earlier, path, change)
    if now.label and now.label != earlier.label:
        raise _another(earlier, path, f"it has the label {earlier.label!r}, not {now.label!r}")


def _identity(header: Header) -> dict[str, object]:
    """All that has to stay the same, as a message shows it."""
    values = {"seed": header.seed, **header.settings.significant, **asdict(header.selection), "devices": header.devices}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}


def _another(earlier: Header, path: Path, change: str) -> UsageError:
    return UsageError(
        f"--resume: {path} is from another selection: {change}. It was made by `{earlier.command_line}`. "
        f"Repeat that command, or {_START_ANEW}"
    )


# Spread each case's samples over time, so that a busy moment of the machine cannot spoil them all.

_MOST_PASSES = 5
_FEWEST_SAMPLES_A_PASS = 2  # each pass costs a warm-up
_BLOCK = 100  # cases; their results are written when their last pass ends


def run_in_passes(executor: Executor, ids: Sequence[int], settings: Settings) -> ResultStream:
    passes = max(1, min(_MOST_PASSES, settings.iterations // _FEWEST_SAMPLES_A_PASS))
    for start in range(0, len(ids), _BLOCK):
        going, so_far = list(ids[start : start + _BLOCK]), dict[int, Result]()
        for number in range(passes):
            share = replace(settings, iterations=len(range(number, settings.iterations, passes)))
            if number:  # the conditions are tried once, in the first pass
                share = replace(share, stress=False, under=())
            with closing(executor.run(going, share)) as results:
                for result in results:
                    if earlier := so_far.pop(result.id, None):
                        _add_earlier(result, earlier)
                    if result.status is Outcome.SUCCESS and number < passes - 1:
                        so_far[result.id] = result
                    else:
                        yield result
            going = sorted(so_far)


def _add_earlier(result: Result, earlier: Result) -> None:
    result.seconds += earlier.seconds
    result.conditions, result.obstacles = earlier.conditions, earlier.obstacles
    for key, measurement in result.measurements.items():
        if key in earlier.measurements:
            measurement.raw[:0] = earlier.measurements[key].raw
