"""A whole run: collect, select, execute, store, report."""

import itertools
import os
import shlex
import sys
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from .backend import build_environment
from .declare.catalog import Catalog
from .declare.collect import left_out_notice
from .declare.overrides import check_overrides
from .declare.selection import Selection
from .enums import FAILING
from .errors import UsageError
from .files import check_writable
from .measure.passes import run_in_passes
from .outputs import Outputs
from .places import shortened
from .provenance import digest_of_file
from .records import Header, Result
from .run.cluster import Cluster
from .run.execute import skipped_result
from .run.executor import Executor, InProcess, ResultStream
from .run.ordering import InOrder
from .run.pool import Pool
from .settings import DEFAULT_RESULTS, Settings
from .stored.baseline import Baseline
from .stored.results import NoHeader, Results
from .stored.writer import InUse, ResultsWriter


@dataclass(frozen=True)
class Session:
    results: Path | None = None
    baseline: Path | None = None
    resume: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    # From --last-failed:
    unsettled: Sequence[str] = ()
    notices: Sequence[str] = ()

    def run(self, settings: Settings, selection: Selection, outputs: Outputs) -> int:
        """Returns the exit code."""
        started = time.monotonic()
        self._check_files(outputs)
        if settings.dump_dir:
            check_writable({"--dump-dir": settings.dump_dir / "0.npz"}, {})
        with self._writer() as writer:
            outputs.withdraw()
            if self.resume:
                writer.bring_back()
            else:
                writer.set_aside()
            baseline = Baseline(self.baseline) if self.baseline else None
            with self._executor(settings) as executor:
                catalog = executor.collect(settings)
                ids = selection.share(selection.ids(catalog))
                check_overrides(catalog, ids, settings.overrides)
                executor.expect(len(ids))
                header = _header(settings, selection, catalog, len(ids), executor.connect(catalog))
                self._complete(header, catalog, outputs, executor.sources.take_news())
                ids = self._begin(writer, header, catalog, ids)
                cut_short: KeyboardInterrupt | UsageError | None = None
                try:
                    with outputs.live(header, ids) as show:
                        for result in _results(executor, catalog, ids, settings, baseline):
                            result.header, result.sources = header, executor.sources.take_news()
                            writer.add(result)
                            show(result)
                except (KeyboardInterrupt, UsageError) as error:
                    cut_short = error  # the reports still cover what has run
                executor.dismiss()
                writer.finish()
                with Results([writer.path], baseline) as results:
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

    def _complete(self, header: Header, catalog: Catalog, outputs: Outputs, sources: dict[str, str]) -> None:
        header.rerun += [f"--baseline={self.baseline}"] if self.baseline else []
        header.sources, header.unsettled = sources, list(self.unsettled)
        header.notices = [*self.notices, *itertools.starmap(left_out_notice, catalog.left_out.items())]
        header.strict, header.max_skipped = bool(outputs.strict), outputs.max_skipped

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

    def _begin(self, writer: ResultsWriter, header: Header, catalog: Catalog, ids: Sequence[int]) -> Sequence[int]:
        """The ids that are still to run."""
        if self.resume:
            try:
                with Results([writer.path]) as earlier:
                    _check_same_sources(earlier, catalog, writer.path)
                    _check_same_run(earlier.header, header, writer.path)
                    writer.resume(earlier)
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
            if reason := baseline.reason_to_skip(case.name):
                yield skipped_result(case, reason)
            else:
                ids.append(case.id)
    with closing(
        run_in_passes(executor, ids, settings) if settings.is_measuring else executor.run(ids, settings)
    ) as results:
        yield from map(baseline.apply, results) if baseline else results


def _header(settings: Settings, selection: Selection, catalog: Catalog, count: int, devices: dict[str, str]) -> Header:
    return Header(
        seed=settings.seed,
        selection={"paths": settings.paths, **selection.recorded(), "count": count, "suites": catalog.fingerprint()},
        devices=devices,
        settings=settings.recorded(),
        rerun=settings.rerun_arguments(),
        command_line=shlex.join(["kerncheck", *sys.argv[1:]]),
        version=version("kerncheck"),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        environment=build_environment(),
    )


def _check_same_sources(earlier: Results, catalog: Catalog, path: Path) -> None:
    if earlier.header.format_version == 1:
        print(f"{path} is from an older release, and cannot tell whether a kernel was edited since.", file=sys.stderr)
    for source, digest in earlier.sources.digests.items():
        if digest_of_file(file := os.path.normpath(catalog.folder / source)) != digest:
            raise UsageError(
                f"--resume: {shortened(file)} has changed since the results in {path} were made. "
                "Leave out --resume to start anew."
            )


def _check_same_run(earlier: Header, now: Header, path: Path) -> None:
    changed = sorted(name for name, _ in earlier.environment.items() ^ now.environment.items())
    if changed and earlier.format_version > 1:
        raise UsageError(
            f"--resume: the variable {changed[0]} has changed since the results in {path} were made. "
            "Set it back, or leave out --resume to start anew."
        )
    before, after = ({"seed": h.seed, **h.settings, **h.identity, "devices": h.devices} for h in (earlier, now))
    for key, value in after.items():
        if before.get(key) != value:
            change = "its suite files differ" if key == "suites" else f"it has {key} {before.get(key)}, not {value}"
            raise UsageError(
                f"--resume: {path} is from another selection: {change}. It was made by `{earlier.command_line}`. "
                "Repeat that command, or leave out --resume to start anew."
            )
