"""Run one case and make its record."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..case import connection
from ..checks.elements import Array, is_float
from ..checks.operands import is_array, to_numpy
from ..checks.outputs import DeviceTensor
from ..declare.catalog import Case, overridden
from ..model.conditions import Stress, Survey, asked_for
from ..model.enums import BROKEN, FailureKind, Outcome
from ..model.errors import ConnectionLost, DeviceLost
from ..model.excuses import kinds_of, try_broad_excuse
from ..model.records import Failure, Result
from ..model.settings import Settings
from .execution import Execution
from .tapes import passes_on_tape, save_tape
from .trials import Announce, Trials, is_worth_trials


@connection.unbroken()
def execute(case: Case, settings: Settings, announce: Announce = lambda trial, is_replay: None) -> Result:
    """`announce` hears of each trial before it starts, since the process may not survive it. Raises ConnectionLost."""
    case, test = overridden(case, settings.overrides), case.test
    result = blank_result(case)
    if test.disabled:
        result.reason = test.disabled
        return result
    if test.skipped:
        return skipped_result(case, test.skipped)
    started = time.perf_counter()
    if settings.mutation and settings.replays and (verdict := _from_tape(case, settings, announce)):
        return verdict
    warm_ups = 1 if settings.is_measuring else 0
    wanted = asked_for(settings.stress, settings.under) | test.under
    survey = Survey(wanted - test.not_under.keys(), test.not_under)
    # A sanitizer may report each fault only once, and a replay would use that up.
    may_replay = bool(survey or settings.trace_dir) and settings.replays and not settings.sanitize
    for iteration in range(warm_ups + settings.iterations):
        execution = Execution(case, settings, result, survey, records=may_replay and iteration == 0)
        execution.run()
        if iteration == 0:
            first_trail = execution.trail
        if result.status is not Outcome.SUCCESS:
            result.measurements.clear()  # the time of a wrong answer means nothing
            break
        if iteration >= warm_ups:
            execution.meter.append_to(result.measurements)
    passed_trials = []
    if wanted and is_worth_trials(result):
        trials = Trials(case, settings, result, survey, first_trail, announce)
        trials.run()
        execution, passed_trials = trials.failed or execution, trials.passed
        result.obstacles |= {name: reason for name, reason in test.not_under.items() if name in wanted}
    elif result.failures and FailureKind.NEVER_WRITTEN in kinds_of(result) and not settings.mutation:
        has_time_to_spare = 4 * (time.perf_counter() - started) < (test.timeout or settings.timeout)
        if has_time_to_spare:
            _tell_why_unwritten(case, settings, result)
    result.seconds = time.perf_counter() - started
    if settings.trace_dir and result.status is Outcome.SUCCESS:
        save_tape(settings.trace_dir, case, [(Stress(), first_trail.recording), *passed_trials])
    if test.expected_failure and not result.only_configured:
        _expect_failure(result, test.expected_failure)
    if settings.dump_dir and result.status in BROKEN:
        result.failures.append(dump(settings.dump_dir, settings.dump_suffix, result, execution.arrays()))
    if settings.delay > 0:
        time.sleep(settings.delay)
    return result


def execute_here(case: Case, settings: Settings) -> Result:
    """`execute` for a process that no runner would replace. After a lost connection, the case gets a new one."""
    with contextlib.suppress(ConnectionLost):
        return execute(case, settings)
    return execute(case, settings)


def blank_result(case: Case) -> Result:
    return Result(
        case.id, case.name, Outcome.DISABLED, row=dict(zip(case.test.dataset.columns, case.labels, strict=True))
    )


def skipped_result(case: Case, reason: str) -> Result:
    return replace(blank_result(case), status=Outcome.SKIPPED, reason=reason)


def _from_tape(case: Case, settings: Settings, announce: Announce) -> Result | None:
    """A mutant's result, if a replay settles it."""
    try:
        if passes_on_tape(case, settings, announce):
            return replace(blank_result(case), status=Outcome.SUCCESS)
    except DeviceLost as fault:
        return replace(blank_result(case), status=Outcome.CRASHED, failures=[Failure(fault.kind, str(fault))])
    announce(None, False)
    return None


def _expect_failure(result: Result, reason: str) -> None:
    if result.status is Outcome.SUCCESS:
        result.status, result.reason = Outcome.UNEXPECTED_PASS, reason
    elif result.status is Outcome.FAILED and try_broad_excuse("expected_failure", result):
        result.status, result.reason = Outcome.EXPECTED_FAILURE, reason


def _tell_why_unwritten(case: Case, settings: Settings, result: Result) -> None:
    """Arithmetic passes a NaN on, so poison in an output may also have been read. One more run can tell."""
    traced = blank_result(case)
    execution = Execution(case, replace(settings, instruments="none"), traced)
    execution.trail.traces_poison = True
    execution.run()
    if [failure.kind for failure in traced.failures] == [failure.kind for failure in result.failures]:
        result.failures = traced.failures


# Save a failing case's arrays.

MAX_BYTES = 1 << 30  # of all .npz files in the folder
MAX_FILES = 1000


def dump(folder: Path, suffix: str, result: Result, values: Mapping[str, object]) -> Failure:
    """Those of `values` that are arrays. The answer is a line for the case's failures."""
    arrays = dict(_arrays(values))
    if not arrays:
        return Failure(FailureKind.DUMP, "No data was saved: the case had no arrays.")
    path = folder / f"{result.id}-{re.sub(r'[^A-Za-z0-9=,]+', '_', result.name)[:120]}{suffix}.npz"
    try:
        with _locked(folder):
            others = [file.stat().st_size for file in folder.glob("*.npz") if file != path]
            if len(others) >= MAX_FILES or sum(others) + sum(a.nbytes + 512 for a in arrays.values()) > MAX_BYTES:
                return Failure(
                    FailureKind.DUMP, f"No data was saved: {folder} takes 1 GiB in {MAX_FILES:,} files at most."
                )
            np.savez(path, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        with contextlib.suppress(OSError):
            path.unlink()
        return Failure(FailureKind.DUMP, f"No data was saved in {folder}: {error.strerror}.")
    return Failure(FailureKind.DUMP, f"Its data is saved here: {', '.join(arrays)}.", str(path))


def _arrays(values: Mapping[str, object]) -> Iterator[tuple[str, Array]]:
    seen = set()
    for name, value in sorted(values.items(), key=lambda item: item[0].startswith("input")):
        if not (isinstance(value, DeviceTensor) or is_array(value)) or (id(value) in seen and name.startswith("input")):
            continue
        seen.add(id(value))
        with contextlib.suppress(Exception):  # a tensor with no memory yet, or on a device that is lost
            array = value.peek() if isinstance(value, DeviceTensor) else to_numpy(value)
            if is_float(array.dtype) and array.dtype.type.__module__ != "numpy":
                array = array.astype(np.float32)  # .npz cannot name bfloat16
            if not array.dtype.hasobject:
                yield name, array


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Workers share the budget."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
