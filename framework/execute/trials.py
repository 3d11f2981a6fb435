"""Run a case that has passed again, under each condition that would change something."""

from collections.abc import Callable
from dataclasses import replace

from ..declare.catalog import Case
from ..declare.suite import Test
from ..model.conditions import OF_DATA, RESCALING, Condition, Stress, Trial, When
from ..model.enums import BROKEN, FailureKind, Outcome
from ..model.records import Failure, Result
from ..model.settings import Settings
from .execution import Execution

Announce = Callable[[Trial], None]

_OTHER_DATA = "Note: if the kernel is not meant for such data, give uniform its bounds, or the test not_under."
_OWN_CHECK = "Only validate widens a tolerance for them."
_NO_DRAW, _NO_CHANGE = "the case draws nothing from uniform", "the case has nothing that it could change"
_BLIND = "on such data the tracked bound is so wide that zeros would pass"


def run_trials(case: Case, settings: Settings, result: Result, plain: Stress, announce: Announce) -> Execution | None:
    """Add what they find to `result`. The answer is the first that fails."""
    settings, failed = replace(settings, instruments="none"), None
    for condition in Condition:
        trials = plain.trials(condition)
        if reason := plain.obstacle(condition) or (None if trials else _why_idle(condition, plain, case.test)):
            result.obstacles[condition] = reason
        for stress in trials:
            assert stress.trial
            if not _is_due(stress.trial, result):
                continue
            announce(stress.trial)
            found = Result(case.id, case.name, Outcome.SUCCESS)
            execution = Execution(case, settings, found, stress)
            execution.run()
            _add(found, stress.trial, stress.obstacle(condition), result)
            if found.status in BROKEN:
                failed = failed or execution
                break
        if result.status is Outcome.CRASHED or (failed and settings.stop_on_error):
            break
    return failed


def attribute(failures: list[Failure], trial: Trial) -> None:
    """Say that they came about in this trial."""
    failures[0].text = f"{trial.preamble} {failures[0].text}"
    if trial.condition in OF_DATA:
        failures[0].text += f"\n{_OTHER_DATA}"
    if trial.condition in RESCALING and failures[0].kind in (FailureKind.ASSERTION, FailureKind.EXPECTATION):
        failures[0].text += f" {_OWN_CHECK}"
    for failure in failures:
        failure.condition = trial.condition


def _why_idle(condition: Condition, plain: Stress, test: Test) -> str | None:
    """For a condition that has no trial. Said only where it would surprise."""
    if not plain.wants(condition):
        return None
    if condition in OF_DATA and not plain.draws:
        return _NO_DRAW
    return _NO_CHANGE if condition in test.under else None


def _is_due(trial: Trial, result: Result) -> bool:
    if trial.when is When.AS_FALLBACK:
        return trial.condition not in result.conditions
    return trial.when is When.ALWAYS or (bool(result.tolerances) and all(use.derived for use in result.tolerances))


def _is_blind(result: Result) -> bool:
    return any(use.derived and use.zeros_pass for use in result.tolerances)


def _add(found: Result, trial: Trial, obstacle: str | None, result: Result) -> None:
    """Weak remarks and the use of tolerances are left out: both speak of the data that the suite has chosen."""
    if trial.when is When.AS_FALLBACK:
        result.obstacles.pop(trial.condition, None)
    if trial.condition is Condition.OFFSET and trial.when is When.ALWAYS and _is_blind(found) and not _is_blind(result):
        obstacle = _BLIND
    if reason := found.reason or obstacle:
        result.obstacles[trial.condition] = reason
    if found.status is not Outcome.SKIPPED and trial.condition not in result.conditions:
        result.conditions.append(trial.condition)
    result.builds = sorted({*result.builds, *found.builds})
    if found.status in BROKEN:
        attribute(found.failures, trial)
        result.status, result.failures = found.status, result.failures + found.failures
        result.allowed = found.allowed
        result.measurements.clear()
