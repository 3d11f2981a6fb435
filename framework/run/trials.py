"""Run a case that has passed again, under each condition that would change something."""

from collections.abc import Callable
from dataclasses import replace

from ..conditions import RESCALING, Condition, Stress, Trial
from ..declare.catalog import Case
from ..enums import BROKEN, FailureKind, Outcome, Weakness
from ..records import Failure, Remark, Result
from ..settings import Settings
from .execution import Execution

Announce = Callable[[Trial], None]

_NOT_STRESSED = (
    "--stress did nothing for this test. Draw its data with uniform, and run its code as a Kernel or inside guarded."
)
_OWN_CHECK = "Note: only validate widens a tolerance for such data. If this check has one, see docs/conditions.md."


def run_trials(case: Case, settings: Settings, result: Result, plain: Stress, announce: Announce) -> Execution | None:
    """Add what they find to `result`. The answer is the first that fails."""
    settings, failed = replace(settings, instruments="none"), None
    for condition in Condition:
        if reason := plain.obstacle(condition):
            result.obstacles[condition] = reason
        for stress in plain.trials(condition):
            assert stress.trial
            if stress.trial.is_fallback and condition in result.conditions:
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
    if settings.stress and plain and not result.conditions:
        result.weak.append(Remark(Weakness.NOT_STRESSED, _NOT_STRESSED))
    return failed


def attribute(failures: list[Failure], trial: Trial) -> None:
    """Say that they came about in this trial."""
    failures[0].text = f"{trial.preamble} {failures[0].text}"
    if trial.condition in RESCALING and failures[0].kind in (FailureKind.ASSERTION, FailureKind.EXPECTATION):
        failures[0].text += f"\n{_OWN_CHECK}"
    for failure in failures:
        failure.condition = trial.condition


def _add(found: Result, trial: Trial, obstacle: str | None, result: Result) -> None:
    """Weak remarks and the use of tolerances are left out: both speak of the data that the suite has chosen."""
    if trial.is_fallback:
        result.obstacles.pop(trial.condition, None)
    if reason := found.reason or obstacle:
        result.obstacles[trial.condition] = reason
    if found.status is not Outcome.SKIPPED and trial.condition not in result.conditions:
        result.conditions.append(trial.condition)
    result.builds = sorted({*result.builds, *found.builds})
    if found.status in BROKEN:
        attribute(found.failures, trial)
        result.status, result.failures = found.status, result.failures + found.failures
        result.measurements.clear()
