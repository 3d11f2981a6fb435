"""Run the unchanged suite, and then the cases that can see each mutant."""

import dataclasses
import json
import os
import queue
import random
import statistics
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from ...declare.catalog import Catalog, check_overrides
from ...declare.selection import Selection
from ...host.files import check_writable, require_temporary_room, withdraw, writing
from ...model.enums import BROKEN, FAILING, ExitCode, FailureKind, Outcome
from ...model.errors import MachineError, NothingToRun, UsageError
from ...model.excuses import kinds_of
from ...model.mutation import Mutation, load_trace
from ...model.records import Result
from ...model.settings import Settings
from ...reports.console import error_messages
from ...reports.screen import Screen, progress_bar
from ...workers.executor import InProcess
from ...workers.pool import MOST_WORKERS, Pool, usable_cores
from .mutants import Fate, Mutant, apply_excuses, apply_marks, excuses_in, mutants_of, narrowed
from .score import Score, print_scores, scores_as_json

_NEAREST_CATCHERS = 8
_QUICK_CASES = 128  # which nearly always catch a mutant, if any case does
_SLOWER = 2  # times a case may take with a quick build, besides a second for that build
_SLOW = 10  # times the median


def mutate_kernels(
    settings: Settings,
    selection: Selection,
    workers: int | None,
    places: Sequence[str],
    kinds: Sequence[str],
    score_file: Path | None,
    min_score: float | None,
) -> ExitCode:
    """Try every mutant that `places` and `kinds` leave, and print the scores."""
    check_writable({"--json-file": score_file} if score_file else {}, {})
    screen, jobs = Screen(sys.stdout, sys.stdout.isatty()), workers or min(usable_cores(), MOST_WORKERS)
    if score_file:
        withdraw(score_file, json.dumps(scores_as_json([], complete=False)))
    catalog = InProcess(settings).collect(settings)
    ids = selection.ids(catalog)
    check_overrides(catalog, ids, settings.overrides)
    excuses = excuses_in(catalog.test_of(case_id).declared_in for case_id in ids)
    campaign, judged = Campaign(catalog, settings), set()
    with tempfile.TemporaryDirectory(prefix="kerncheck-", ignore_cleanup_errors=True) as folder:
        os.environ["KERNCHECK_CACHE"] = f"{folder}/cache"  # thousands of builds, none of any later use
        mutants = campaign.prepare(ids, jobs, Path(folder))
        apply_marks(mutants)
        stale_excuses = apply_excuses(excuses, mutants, campaign.files)
        mutants = list(selection.share(narrowed(mutants, places, kinds)))
        tried = [mutant for mutant in mutants if mutant.builds]
        screen.line(f"Seed = {settings.seed}\nThe unchanged suite passes. Trying {len(tried)} mutant(s).", "blue")
        for reason in sorted(campaign.skipped):
            screen.line(f"Some cases are SKIPPED, and cannot catch any: {reason}", "yellow")
        screen.flush()
        try:
            with progress_bar(len(tried), "survived") if sys.stderr.isatty() else nullcontext(bool) as advance:
                for mutant in campaign.run(tried, jobs):
                    judged.add(id(mutant))
                    advance(mutant.fate is Fate.SURVIVED)
        except KeyboardInterrupt:
            screen.line(f"Interrupted after {len(judged)} of them.", "yellow")
    is_complete = len(judged) == len(tried)
    mutants = [mutant for mutant in mutants if id(mutant) in judged or not mutant.builds]
    print_scores(screen, mutants, stale_excuses)
    if score_file:
        facts = {"seed": settings.seed, "devices": campaign.devices, "selection": dataclasses.asdict(selection)}
        with writing(score_file) as file:
            json.dump(
                scores_as_json(mutants, complete=is_complete, stale_excuses=stale_excuses, **facts), file, indent=1
            )
    if not is_complete:
        return ExitCode.INTERRUPTED
    score = Score(mutants)
    if score.raw is None:
        raise NothingToRun("no mutant was both built and compiled.")
    if min_score is not None and score.adjusted is not None and score.adjusted < min_score:
        screen.line(f"That is below --min-score, {min_score:g}%.", "bold red")
        return ExitCode.FAILED
    return ExitCode.PASSED


class _NoQuickVerdict(Exception):
    """Only an optimised build can judge the mutant."""


class Campaign:
    """What is known about the suite: which cases use which text, how long they take, and what they have caught."""

    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog, self._settings = catalog, settings
        self._passed: list[tuple[int, list[str]]] = []  # cases with their builds, the likeliest to catch first
        self.files: set[str] = set()
        self._seconds: dict[int, float] = {}
        self._catches: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)  # by source: a line and a case
        self.skipped: set[str] = set()
        self._has_quick_builds = False
        self._passed_quickly: set[int] = set()

    def prepare(self, ids: Sequence[int], jobs: int, folder: Path) -> list[Mutant]:
        """Check that the suite passes, and learn which case uses which text."""
        self._folder = folder
        with Pool(self._settings, jobs) as pool:
            self.devices = pool.connect_to(self._catalog)
            results = self._run_unchanged(pool, ids, replace(self._settings, trace_dir=folder))
        passed = [(result.id, result.builds) for result in results]
        used = sorted({build for result in results for build in result.builds})
        traces = {build: load_trace(folder, build) for build in used}
        if not traces:
            raise NothingToRun(
                " ".join(
                    ["no selected case that passes launches a Kernel, or Triton in a Function.", *sorted(self.skipped)]
                )
            )
        self._settings = replace(self._settings, only_backends=frozenset(trace.backend for trace in traces.values()))
        self._has_quick_builds = not self._settings.sanitize and any(each.has_quick_build for each in traces.values())
        self._passed = self._likeliest_first(passed)
        self.files = {text.file for trace in traces.values() for text in trace.texts}
        return mutants_of(traces)

    def run(self, mutants: Sequence[Mutant], jobs: int) -> Iterator[Mutant]:
        """Each as soon as it has its fate."""
        waiting, stop = iter(mutants), threading.Event()
        done: queue.SimpleQueue[Mutant | BaseException] = queue.SimpleQueue()
        for _ in range(min(jobs, len(mutants))):
            threading.Thread(target=self._work, args=(waiting, done.put, stop), daemon=True).start()
        try:
            for _ in mutants:
                if isinstance(outcome := done.get(), BaseException):
                    raise outcome
                yield outcome
        finally:
            stop.set()

    def _run_unchanged(self, pool: Pool, ids: Sequence[int], settings: Settings) -> list[Result]:
        """The cases that pass. Raises UsageError if one fails."""
        passed = []
        with closing(pool.run(ids, settings)) as results:
            for result in results:
                _check_machine(result)
                if result.status in FAILING:
                    raise UsageError(
                        f"The suite must pass before faults are planted, and {result.name} is {result.status}. "
                        f"Mend it, or leave it out with --exclude.\n{error_messages(result)[0]}"
                    )
                if result.status is Outcome.SUCCESS:
                    passed.append(result)
                    self._seconds[result.id] = result.seconds
                elif result.status is Outcome.SKIPPED:
                    self.skipped.add(result.reason)
        return passed

    def _likeliest_first(self, passed: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
        """Neighbouring cases are alike, so a shuffle meets a new kind of case soonest. Slow ones come last."""
        slow = _SLOW * statistics.median(self._seconds.values())
        shuffled = random.Random(0).sample(sorted(passed), len(passed))
        return sorted(shuffled, key=lambda case: self._seconds[case[0]] > slow)

    def _work(
        self, waiting: Iterator[Mutant], report: Callable[[Mutant | BaseException], None], stop: threading.Event
    ) -> None:
        try:
            with Pool(self._settings, jobs=1) as pool:
                pool.connect_to(self._catalog)
                while not stop.is_set() and (mutant := next(waiting, None)):
                    if cases := [case for case, builds in self._passed if not mutant.builds.isdisjoint(builds)]:
                        self._judge(pool, mutant, cases)
                    report(mutant)
        except BaseException as error:
            report(error)

    def _judge(self, pool: Pool, mutant: Mutant, cases: list[int]) -> None:
        nearest = sorted(self._catches[mutant.text.key], key=lambda catch: abs(catch[0] - mutant.line))
        relevant = set(cases)
        catchers = list(dict.fromkeys(case_id for _, case_id in nearest if case_id in relevant))[:_NEAREST_CATCHERS]
        order = list(dict.fromkeys([*catchers, *cases]))
        timeout = _timeout(map(self._seconds.__getitem__, cases))
        settings = replace(
            self._settings,
            mutation=Mutation(mutant.text.key, mutant.fault, self._folder),
            timeout_cap=timeout,
            stop_on_error=True,
        )
        failure = self._failure_of(mutant, pool, order, settings)
        if failure is None:
            mutant.fate = Fate.EQUIVALENT if mutant.reason else Fate.SURVIVED
        elif FailureKind.BUILD in kinds_of(failure):
            mutant.fate = Fate.INVALID
        else:
            mutant.fate = {Outcome.CRASHED: Fate.CRASHED, Outcome.TIMEOUT: Fate.HUNG}.get(failure.status, Fate.CAUGHT)
            mutant.caught_by = failure.name
            self._catches[mutant.text.key].append((mutant.line, failure.id))

    def _failure_of(self, mutant: Mutant, pool: Pool, ids: Sequence[int], settings: Settings) -> Result | None:
        """Most mutants fail at once, so their time is their build's, and they are first tried without optimisation.

        Under conditions a survivor makes so many launches that an optimised build pays.
        """
        most_quick = len(ids)
        if settings.conditions:
            most_quick = 0 if mutant.reason else _QUICK_CASES  # one that is excused is likely to survive
        if self._has_quick_builds and most_quick:
            with suppress(_NoQuickVerdict):
                failure = self._quick_failure(pool, ids[:most_quick], settings)
                if failure or len(ids) <= most_quick:
                    return failure
        return _mutants_failure(pool, ids, settings)

    def _quick_failure(self, pool: Pool, ids: Sequence[int], settings: Settings) -> Result | None:
        """It counts only if the unchanged text passes that case without optimisation. Raises _NoQuickVerdict."""
        quickly = replace(settings, quick_builds=True)
        try:
            failure = _mutants_failure(pool, ids, quickly)
        except MachineError:  # some sources link only when they are optimised. Any other cause will show again
            self._has_quick_builds = False
            raise _NoQuickVerdict from None
        if failure and failure.status is Outcome.TIMEOUT:  # the optimiser may make short work of a long loop
            raise _NoQuickVerdict
        if failure and failure.id not in self._passed_quickly:
            (control,) = pool.run([failure.id], replace(quickly, mutation=None))
            if control.status is not Outcome.SUCCESS or control.seconds > _SLOWER * self._seconds[failure.id] + 1:
                self._has_quick_builds = False
                raise _NoQuickVerdict
            self._passed_quickly.add(failure.id)
        return failure


def _mutants_failure(pool: Pool, ids: Sequence[int], settings: Settings) -> Result | None:
    failure = _first_failure(pool, ids, settings)
    # Outside the kernel, the worker may have died of what an earlier mutant has damaged.
    if failure and FailureKind.DEATH in kinds_of(failure) and not pool.lost_in_launch:
        return _first_failure(pool, ids[ids.index(failure.id) :], settings)
    return failure


def _timeout(seconds: Iterable[float]) -> float:
    """The slowest case has also built its kernel, so this leaves time for that."""
    return 5 + 3 * max(seconds)


def _first_failure(pool: Pool, ids: Sequence[int], settings: Settings) -> Result | None:
    """A case that the mutant makes skip has not caught it."""
    with closing(pool.run(ids, settings)) as results:
        failure = next((result for result in results if result.status in BROKEN), None)
    if failure:
        _check_machine(failure)
    return failure


def _check_machine(result: Result) -> None:
    """A full disk must neither catch a mutant nor take it out of the score."""
    for failure in result.failures:
        if failure.kind == FailureKind.MACHINE:
            raise MachineError(failure.text)
    if result.status is Outcome.CRASHED:
        require_temporary_room()
