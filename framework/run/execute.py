"""Run one case and make its record."""

import copy
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import attempt
from ..attempt import Attempt, CaseEnded, Skipped
from ..checks.call_site import CallSite
from ..declare.catalog import Case
from ..declare.fixture import Fixture
from ..declare.overrides import overridden
from ..enums import BROKEN, Outcome
from ..errors import UsageError
from ..explain.dump import dump
from ..records import ONLY_CONFIGURED, Failure, Result
from ..settings import Settings
from ..tracebacks import format_error, located, user_frames

_CHECKED_NOTHING = (
    "The case checked nothing. Call validate, expect or require in its body, or assert. "
    "A fixture's own checks do not count, nor does an empty tensor, region or mask."
)


def execute(case: Case, settings: Settings) -> Result:
    case, test = overridden(case, settings.overrides), case.test
    result = blank_result(case)
    if test.disabled:
        result.reason = test.disabled
        return result
    started = time.perf_counter()
    for iteration in range(-1 if settings.is_measuring else 0, settings.iterations):  # -1 is the warm-up
        execution = _Execution(case, settings, result)
        execution.run()
        if result.status is not Outcome.SUCCESS:
            result.measurements.clear()  # the time of a wrong answer means nothing
            break
        if iteration >= 0:
            execution.meter.append_to(result.measurements)
    result.seconds = time.perf_counter() - started
    if test.expected_failure and result.reason != ONLY_CONFIGURED:
        _expect_failure(result, test.expected_failure)
    if settings.dump_dir and result.status in BROKEN:
        result.failures.append(dump(settings.dump_dir, result, execution.arrays()))
    if settings.delay > 0:
        time.sleep(settings.delay)
    return result


def blank_result(case: Case) -> Result:
    return Result(
        case.id, case.name, Outcome.DISABLED, row=dict(zip(case.test.dataset.columns, case.labels, strict=True))
    )


def _expect_failure(result: Result, reason: str) -> None:
    if result.status is Outcome.SUCCESS:
        result.status, result.reason = Outcome.UNEXPECTED_PASS, reason
    elif result.status is Outcome.FAILED and result.failures[0].kind != "checked_nothing":
        result.status, result.reason = Outcome.EXPECTED_FAILURE, reason


class _Execution:
    """Takes a case through its steps once, from fresh data, and writes the outcome into `result`."""

    def __init__(self, case: Case, settings: Settings, result: Result) -> None:
        self._case = case
        self._test = case.test
        self._result = result
        self._attempt = Attempt(case.name, settings)
        self.meter = self._attempt.meter
        self._fixture: Fixture | None = copy.copy(case.test.fixture)

    def run(self) -> None:
        result, state = self._result, self._attempt
        result.status = Outcome.SUCCESS
        outer, attempt.current = attempt.current, state
        try:
            try:
                self._guarded(self._steps)
            finally:
                self.meter.is_on = False
                if self._fixture:
                    self._guarded(self._fixture.teardown)
        finally:
            attempt.current = outer
        result.failures, result.builds = state.failures, sorted(state.builds)
        result.tolerances = list(state.tolerances.values())
        if state.failures_left_out:
            result.failures.append(Failure("more", f"{state.failures_left_out:,} more failures are not shown."))
        if result.failures and result.status is not Outcome.CRASHED:
            result.status, result.reason = Outcome.FAILED, ""

    def arrays(self) -> dict[str, object]:
        """All that may be worth saving. An attribute or a column that is no array is passed over later."""
        values = dict(zip(self._test.dataset.columns, self._case.values, strict=True))
        values |= vars(self._fixture) if self._fixture else {}
        return {
            name if name in ("input", "target", "reference") else f"input_{name}": value
            for name, value in values.items()
            if not name.startswith("_")
        } | self._attempt.arrays

    def _steps(self) -> None:
        test, fixture, state = self._test, self._fixture, self._attempt
        wants_rng = "rng" in test.body_parameters or "rng" in test.setup_parameters
        values = (*self._case.values, np.random.default_rng(state.seed) if wants_rng else None, fixture)
        if fixture:
            fixture.setup(**_arguments(test.setup_parameters, values))
            fixture.configure()
            if state.settings.configure_only:
                self._result.reason = ONLY_CONFIGURED
                return
            fixture.target = self._run_timed(fixture)
            fixture.reference = fixture.compute_reference()
        state.checks, self.meter.is_on = 0, True
        test.body(**_arguments(test.body_parameters, values))
        if not (state.checks or test.body_asserts or state.failures):
            attempt.record(Failure("checked_nothing", _CHECKED_NOTHING, located(test.file, test.line)))

    def _run_timed(self, fixture: Fixture) -> Any:
        """Kernel calls time their own launches, so only what lies between them is added here."""
        self.meter.overhead = 0
        self.meter.is_on, started = type(fixture).run is not Fixture.run, time.perf_counter()
        target = fixture.run()
        self.meter.add_wall_time(time.perf_counter() - started - self.meter.overhead)
        self.meter.is_on = False
        return target

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except KeyboardInterrupt:
            raise
        except Skipped as skipped:
            if self._result.status is Outcome.SUCCESS:
                self._result.status, self._result.reason = Outcome.SKIPPED, str(skipped)
        except CaseEnded:
            if self._attempt.settings.throw_errors:
                raise AssertionError(str(self._attempt.failures[-1]))  # noqa: B904 - the context shows the way there
        except BaseException as error:  # also SystemExit: sys.exit(0) is no pass
            if self._attempt.settings.throw_errors:
                raise
            if not isinstance(error, AssertionError):
                self._result.status = Outcome.CRASHED
            self._attempt.failures_left_out += len(self._attempt.failures[attempt.MAX_FAILURES - 1 :])
            del self._attempt.failures[attempt.MAX_FAILURES - 1 :]  # what ended the case is always shown
            attempt.record(_failure_from(error))


def _arguments(parameters: dict[str, int], values: tuple[Any, ...]) -> dict[str, Any]:
    return {name: values[position] for name, position in parameters.items()}


def _failure_from(error: BaseException) -> Failure:
    frames = user_frames(error)
    where = located(frames[-1].filename, frames[-1].lineno) if frames else ""
    if isinstance(error, UsageError):
        return Failure(error.kind, str(error), where)
    if not isinstance(error, AssertionError):
        return Failure("exception", f"Raised {type(error).__name__}.\n{format_error(error)}", where)
    assert error.__traceback__
    site = CallSite.of_traceback(error.__traceback__)
    if site.statement().startswith("assert ") or not error.args:
        return Failure("assertion", "\n".join([site.condition("Assertion '{}' failed."), *map(str, error.args)]), where)
    return Failure("assertion", f"An assertion failed.\n{format_error(error)}", where)
