"""A check that brings its own verdict where no case is running, as in plain pytest or a script."""

import unittest
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from ..case import attempt
from ..model.conditions import OF_DATA, InTrial, Stress, Survey, asked_for
from ..model.enums import EMPTY_CHECKS
from ..model.errors import DeviceLost, Skipped, UsageError
from ..model.excuses import checked_allowances, checked_exemptions
from ..model.records import ArgumentLayout, Failure
from ..model.settings import Settings

_OPTIONS = "Note: outside a suite, the call itself takes not_under and allow."


class WeakCheckWarning(UserWarning):
    """A remark, which in a case would fail only a `--strict` run."""


def run_check(check: Callable[[], None], not_under: Mapping[str, str], allow: Mapping[str, str]) -> None:
    """Run it as part of the running case, or else as a case of its own.

    There it is also tried under the conditions that change no data, and raises AssertionError for its failures.
    A skip becomes `unittest.SkipTest`, which pytest honours too.
    """
    __tracebackhide__ = True  # for pytest
    if attempt.is_in_case():
        if not_under or allow:
            raise UsageError("In a suite, give not_under and allow to test_case.")
        check()
        return
    excused, allowed = checked_exemptions(not_under), checked_allowances(allow)
    survey = Survey(asked_for(stress=True, under=()) - OF_DATA - excused.keys(), excused)
    try:
        plain = _attempted(check, survey, allowed)
        lines = list(map(str, plain.failures)) or _failures_in_trials(check, survey)
    except Skipped as reason:
        raise unittest.SkipTest(str(reason)) from None
    except UsageError as error:
        raise type(error)(*error.args) from None  # without our frames
    for remark in plain.weak:
        warnings.warn(str(remark), WeakCheckWarning, stacklevel=3)
    if lines:
        has_advice_for_tests = any(option in line for line in lines for option in ("not_under=", "allow="))
        raise AssertionError("\n".join([*lines, _OPTIONS] if has_advice_for_tests else lines))


def would_pass(check: Callable[[], None]) -> bool:
    """Whether it finds nothing wrong, be it an empty check or not. The running case hears nothing of it."""
    with suppress(UsageError):
        return not _attempted(check, Stress(), EMPTY_CHECKS).failures
    return False


def _failures_in_trials(check: Callable[[], None], survey: Survey) -> list[str]:
    """Those of the first trial that has any."""
    for trial in survey.all_trials():
        preamble = f"It passes plainly, and fails under `{trial.condition}` ({trial.words}):"
        try:
            failures = _attempted(check, InTrial(trial, survey), ()).failures
        except Skipped:  # the code has refused such memory
            continue
        except Exception as error:
            error.add_note(preamble.removesuffix(":"))
            raise
        if failures:
            advice = [f"Note: {trial.variant.advice}"] if isinstance(trial.variant, ArgumentLayout) else []
            return [preamble, *map(str, failures), *advice]
    return []


def _attempted(check: Callable[[], None], stress: Stress, allowed: Collection[str]) -> attempt.Attempt:
    state = attempt.Attempt("", Settings(), stress, allowed)
    outer, attempt.current = attempt.current, state
    try:
        check()
    except DeviceLost as fault:
        state.add_failure(Failure(fault.kind, str(fault)))
    except Skipped:
        if not state.failures:
            raise
    finally:
        attempt.current = outer
    return state
