"""Take a case through its steps once."""

import copy
import functools
import os
import sys
import textwrap
import time
import traceback
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import ContextDecorator, suppress
from typing import Any

import numpy as np

from ..case import attempt, relay
from ..case.attempt import Attempt
from ..case.launch_context import Trail
from ..case.recording import Recording
from ..checks.call_site import CallSite
from ..checks.expectations import check_blocks_were_entered
from ..checks.harsh_data import is_assert_convincing, note_variables
from ..checks.outputs import check_outputs_were_written, history_of, shared_outputs, start_with_poison
from ..declare.catalog import Case
from ..declare.seeding import seed_generators
from ..declare.suite import Fixture
from ..host.places import format_error, is_ours, is_users, located, user_frames
from ..model.conditions import OF_DATA, Stress
from ..model.enums import FailureKind, Outcome, Weakness
from ..model.errors import CaseEnded, Skipped, UsageError
from ..model.records import Failure, Result
from ..model.settings import Settings
from .isolation import Background, run_isolated

_CHECKED_NOTHING = (
    "The case checked nothing. Call validate, expect or require in its body, or assert. "
    "A check counts when it runs. A fixture's own checks do not count, nor does an empty tensor, region or mask, "
    "nor an array against itself."
)
_ONLY_CONFIGURED = "Only configured: nothing was run or compared."
_NOT_SANITIZED = "--sanitize did nothing for this test: it launches no kernel on a device that reports faults."
_RETURNED_FALSE = "The body returned False, which fails nothing. Write expect(...) in place of return."
_NEVER_RUN = (Generator, Coroutine, AsyncGenerator, ContextDecorator, map, filter)


class Execution:
    """It starts from fresh data, and writes the outcome into `result`. If it `records`, its trail has its launches."""

    def __init__(
        self, case: Case, settings: Settings, result: Result, stress: Stress | None = None, *, records: bool = False
    ) -> None:
        self._case = case
        self._test = case.test
        self._result = result
        self._prepare(settings, stress)
        self.trail.recording = Recording(is_on=records)

    def is_assert_convincing(self, plain: Trail) -> bool:
        return is_assert_convincing(self._attempt, plain)

    def run(self) -> None:
        run_isolated(self._test, self._run)
        if (first := self._attempt).has_doubt and first.failures and not first.trail.traces_poison:
            self._prepare(first.settings, first.stress)
            self._attempt.earlier_suspects = first.suspects
            run_isolated(self._test, self._run)

    def _prepare(self, settings: Settings, stress: Stress | None) -> None:
        self._attempt = Attempt(self._case.name, settings, stress, self._test.allow)
        self._attempt.stress.restart()
        self._attempt.declared_at = self._test.file, self._test.line
        self.meter, self.trail = self._attempt.meter, self._attempt.trail
        self._fixture: Fixture | None = copy.copy(self._test.fixture)

    def _run(self) -> None:
        result, state = self._result, self._attempt
        if state.stress.condition in OF_DATA:
            np.seterr(all="call", under="ignore")  # references overflow on such data
            np.seterrcall(self._note_overflow)
        seed_generators(state.seed)
        result.status = Outcome.SUCCESS
        outer, attempt.current = attempt.current, state
        try:
            with Background(self._note_ending) as background:
                try:
                    self._guarded(functools.partial(self._steps, background))
                finally:
                    self.meter.is_on = False
                    if self._fixture:
                        self._guarded(functools.partial(_call, "teardown", self._fixture.teardown))
                background.finish()
            for check in state.trail.last_checks.values():
                if result.status is not Outcome.CRASHED:
                    self._guarded(check)
            if result.status is Outcome.SUCCESS and not (state.failures or result.only_configured):
                check_outputs_were_written()
            if state.settings.sanitize and result.status is Outcome.SUCCESS and not state.trail.was_sanitized:
                attempt.remark(Weakness.NOT_SANITIZED, _NOT_SANITIZED)
        finally:
            attempt.current = outer
            state.awaited.clear()
        result.failures, result.weak, result.builds = state.failures, state.weak, sorted(state.trail.builds)
        result.backends = state.backends
        result.allowed = list(self._test.allow) if state.failures else []
        result.tolerances = list(state.tolerances.values())
        if state.failures_left_out:
            result.failures.append(
                Failure(FailureKind.MORE, f"{state.failures_left_out:,} more failures are not shown.")
            )
        if result.failures and result.status is not Outcome.CRASHED:
            result.status, result.reason, result.only_configured = Outcome.FAILED, "", False
        elif result.status is Outcome.CRASHED:
            result.reason = ""  # of a skip before it

    def arrays(self) -> dict[str, object]:
        """All that may be worth saving. An attribute or a column that is no array is passed over later."""
        values = dict(zip(self._test.dataset.columns, self._case.values, strict=True))
        values |= vars(self._fixture) if self._fixture else {}
        return {
            name if name in ("input", "target", "reference") else f"input_{name}": value
            for name, value in values.items()
            if not name.startswith("_")
        } | self._attempt.trail.arrays

    def _steps(self, background: Background) -> None:
        test, fixture, state = self._test, self._fixture, self._attempt
        wants_rng = "rng" in test.body_parameters or "rng" in test.setup_parameters
        values = (*self._case.values, np.random.default_rng(state.seed) if wants_rng else None, fixture)
        for output in shared_outputs():
            if (history := history_of(output)) and history.poison_seed is not None:
                start_with_poison(output)
        if fixture:
            state.fixture_variables = vars(fixture)
            _call("setup", fixture.setup, **_arguments(test.setup_parameters, values))
            _call("configure", fixture.configure)
            if state.settings.configure_only:
                self._result.reason, self._result.only_configured = _ONLY_CONFIGURED, True
                return
            fixture.target = self._run_timed(fixture)
            fixture.reference = fixture.compute_reference()
            background.hear_children()
        state.checks, self.meter.is_on = 0, True
        answer = _call("The body", test.body, **_arguments(test.body_parameters, values))
        if relay.is_child():
            return
        if (answer is False or answer is np.False_) and not state.failures:
            attempt.fail_empty_check(FailureKind.UNUSED_EXPECTATION, _RETURNED_FALSE, located(test.file, test.line))
        check_blocks_were_entered()
        if not state.checks:
            background.wait()
            background.hear_children()
        is_skipped = self._result.status is Outcome.SKIPPED  # by one of its threads
        if state.checks or test.has_uncounted_asserts or state.failures or is_skipped:
            return
        if state.stress.trial:
            raise Skipped("nothing was left to compare")
        attempt.record(Failure(FailureKind.CHECKED_NOTHING, _CHECKED_NOTHING, located(test.file, test.line)))

    def _run_timed(self, fixture: Fixture) -> Any:
        """Kernel calls time their own launches, so only what lies between them is added here."""
        self.meter.overhead = 0
        self.meter.is_on, started = type(fixture).run is not Fixture.run, time.perf_counter()
        target = fixture.run()
        self.meter.add_wall_time(time.perf_counter() - started - self.meter.overhead)
        self.meter.is_on = False
        return target

    def _guarded(self, step: Callable[[], object]) -> None:
        try:
            step()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # also SystemExit: sys.exit(0) is no pass
            if relay.is_child():
                _end_forked_child(error)
            if self._attempt.settings.throw_errors and not (
                isinstance(error, Skipped) or self._is_refusal_of_data(error)
            ):
                if isinstance(error, CaseEnded):
                    raise AssertionError(str(self._attempt.failures[-1]))  # noqa: B904 - the context shows the way there
                raise
            self._note_ending(error)
        if relay.is_child():
            os._exit(0)

    def _note_overflow(self, kind: str, flags: int) -> None:
        self._attempt.has_overflowed |= not is_ours(sys._getframe(1).f_code.co_filename)

    def _note_ending(self, error: BaseException) -> None:
        """Of a step, or of one of the case's threads or tasks."""
        if self._is_refusal_of_data(error):
            error = Skipped(f"on such data the case raises {type(error).__name__}: {textwrap.shorten(str(error), 100)}")
        if isinstance(error, Skipped):
            if self._result.status is Outcome.SUCCESS:
                self._result.status, self._result.reason = Outcome.SKIPPED, str(error)
        elif not isinstance(error, CaseEnded):
            if not isinstance(error, AssertionError):
                self._result.status = Outcome.CRASHED
            note_variables(traceback.walk_tb(error.__traceback__), self._attempt)
            failure = _failure_from(error)
            failure.where = failure.where or located(self._test.file, self._test.line)
            attempt.record(failure, is_last=True)

    def _is_refusal_of_data(self, error: BaseException) -> bool:
        """A reference or a tolerance that cannot be computed for harsh data says nothing about the kernel."""
        is_wrong_call = isinstance(error, UsageError) and error.kind is FailureKind.USAGE
        # Such as a singular matrix. But int(nan) is one too, and that may be the kernel's doing.
        is_outside_domain = isinstance(error, ValueError) and not self.trail.nans
        is_refusal = is_wrong_call or is_outside_domain or isinstance(error, ArithmeticError)
        return is_refusal and self._attempt.stress.condition in OF_DATA


def _end_forked_child(error: BaseException) -> None:
    """A child that the case has forked must not go on to run cases."""
    if isinstance(error, SystemExit):
        os._exit(error.code if isinstance(error.code, int) else int(error.code is not None))
    with suppress(AssertionError):
        attempt.record(_failure_from(error))
    os._exit(1)


def _call(step: str, function: Callable[..., object], /, **arguments: Any) -> object:
    """A decorator can hide that a function is async or a generator, so look at what it has returned."""
    if (returned := function(**arguments)) is not None and isinstance(returned, _NEVER_RUN):
        if isinstance(returned, Coroutine):
            returned.close()  # or Python would warn of it in some later case
        raise UsageError(
            f"{step} returned a {type(returned).__name__}, whose code never ran. "
            "Make it a plain function, without async or yield."
        )
    return returned


def _arguments(parameters: dict[str, int], values: tuple[Any, ...]) -> dict[str, Any]:
    return {name: values[position] for name, position in parameters.items()}


def _failure_from(error: BaseException) -> Failure:
    frames = user_frames(error)
    frames = [frame for frame in frames if is_users(frame.filename)] or frames  # not the inside of NumPy's assert
    where = located(frames[-1].filename, frames[-1].lineno) if frames else ""
    if isinstance(error, UsageError):
        return Failure(error.kind, str(error), where)
    if not isinstance(error, AssertionError):
        return Failure(FailureKind.EXCEPTION, f"Raised {type(error).__name__}.\n{format_error(error)}", where)
    if not error.__traceback__:  # it was raised in another process
        return Failure(FailureKind.ASSERTION, f"An assertion failed.\n{format_error(error)}", where)
    site = CallSite.of_traceback(error.__traceback__)
    if site.statement().startswith("assert ") or not error.args:
        return Failure(
            FailureKind.ASSERTION, "\n".join([site.condition("Assertion '{}' failed."), *map(str, error.args)]), where
        )
    return Failure(FailureKind.ASSERTION, f"An assertion failed.\n{format_error(error)}", where)
