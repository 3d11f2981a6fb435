"""Try a case that has passed under each condition that would change something.

A condition on memory or vector length changes no data, so its trial begins as a replay of the plain run's launches,
which passes if they give the same bits. Any other outcome, and any other condition, runs the whole case again, and only
that can fail. Where alignment allows it, one replay stands for a trial of `fenced` and one of `dirty`.
"""

from collections.abc import Callable
from dataclasses import replace

from ..case.launch_context import LaunchContext, Trail
from ..case.recording import Recording
from ..declare.catalog import Case
from ..model.conditions import OF_DATA, REPLAYABLE, Condition, InTrial, InTwoTrials, Stress, Survey, Trial, When
from ..model.enums import BROKEN, FailureKind, Outcome
from ..model.errors import CaseEnded, ConnectionLost, DeviceLost
from ..model.records import ArgumentLayout, Failure, Result
from ..model.settings import Settings
from .execution import Execution
from .isolation import run_isolated

Announce = Callable[[Trial | None, bool], None]  # the trial that starts, and whether as a replay
Tape = list[tuple[Stress, Recording]]  # runs of one case, each with its conditions and its launches

_NUDGED_RUNS = 4
_OWN_CHECKS = {FailureKind.ASSERTION, FailureKind.EXPECTATION, FailureKind.MORE}
_OTHER_DATA = "Note: if the kernel is not meant for such data, give uniform its bounds, or the test not_under."
_NO_DRAW, _NO_CHANGE = "the case draws nothing from uniform", "the case has nothing that it could change"
_BLIND = "on such data the tracked bound is so wide that zeros would pass"
_OWN_TOLERANCE = "the case's own assert has a tolerance for plain data, so only NaN and infinity were looked for"


class Trials:
    """Those of one case, whose plain run has left `survey` and `trail`. They add what they find to `result`."""

    def __init__(
        self, case: Case, settings: Settings, result: Result, survey: Survey, trail: Trail, announce: Announce
    ) -> None:
        self._case, self._result, self._survey, self._plain, self._announce = case, result, survey, trail, announce
        self._settings = replace(settings, instruments="none") if settings.is_measuring else settings
        self.failed: Execution | None = None  # the first run that has
        self.passed: Tape = []  # for `mutate`
        self._replayed: dict[Trial, InTrial] = {}  # those that have passed together with another
        self._succeeded: set[Trial] = set()  # those that were not skipped either
        self._sharp: set[str] = set()  # the checks that zeros would have failed in some trial

    def run(self) -> None:
        """A case whose plain run was `boundless` passes if a condition gives each such check sharper data."""
        result = self._result
        boundless, result.failures, result.status = result.failures, [], Outcome.SUCCESS
        self._run_all()
        blind = {use.where for use in result.tolerances if use.derived and use.zeros_pass}
        if boundless and result.status is Outcome.SUCCESS and not blind <= self._sharp:
            result.status, result.failures = Outcome.FAILED, boundless

    def _run_all(self) -> None:
        result = self._result
        for condition in Condition:
            trials = self._survey.trials(condition)
            if reason := self._survey.obstacle(condition) or (None if trials else self._why_idle(condition)):
                result.obstacles[condition] = reason
            if condition is Condition.FENCED:
                self._replay_pairs()
            self._try_all(trials)
            if result.status is Outcome.CRASHED or (result.status in BROKEN and self._settings.stop_on_error):
                break

    def _try_all(self, trials: list[Trial]) -> None:
        """Try those of one condition until one fails. Under `strided`, each argument gets a verdict of its own."""
        failed: set[str] = set()
        for trial in trials:
            argument = _argument_of(trial)
            if trial.within and trial.within not in self._succeeded:
                continue
            if argument not in failed and _is_due(trial, self._result) and self._try(trial) in BROKEN:
                failed.add(argument)
                if self._result.status is Outcome.CRASHED or self._settings.stop_on_error:
                    break

    def _replay_pairs(self) -> None:
        """Trials that this does not settle are made one by one."""
        for fenced, dirty in self._survey.pairs():
            both = InTwoTrials(fenced, dirty, self._survey)
            if not replay(self._case, self._settings, self._plain.recording, both, self._announce):
                return
            self._replayed |= {fenced: both, dirty: both.second}
            self.passed.append((both, self._plain.recording))

    def _try(self, trial: Trial) -> Outcome:
        found, stress = (self._blank(), self._replayed[trial]) if trial in self._replayed else self._try_alone(trial)
        if found.status is Outcome.SUCCESS:
            self._succeeded.add(trial)
        _add(found, trial, stress.obstacle, self._result)
        return found.status

    def _try_alone(self, trial: Trial) -> tuple[Result, InTrial]:
        stress, recording = InTrial(trial, self._survey), self._plain.recording
        if not (trial.condition in REPLAYABLE and (found := self._replay(stress))):
            execution, found, stress = self._run_whole(trial)
            recording = execution.trail.recording
            if found.status in BROKEN:
                self.failed = self.failed or execution
        if found.status not in BROKEN:
            self.passed.append((InTrial(trial, self._survey), recording))
            self._sharp |= {use.where for use in found.tolerances if not use.zeros_pass}
        return found, stress

    def _replay(self, stress: InTrial) -> Result | None:
        """None if that settles nothing."""
        found = self._blank()
        try:
            return found if replay(self._case, self._settings, self._plain.recording, stress, self._announce) else None
        except DeviceLost as fault:  # nothing can run in this process now, so the replay's word has to stand
            return replace(found, status=Outcome.CRASHED, failures=[Failure(fault.kind, str(fault), fault.where)])

    def _run_whole(self, trial: Trial) -> tuple[Execution, Result, InTrial]:
        """checks/harsh_data.py says which failures are put down to the data."""
        execution, found = self._execute(stress := InTrial(trial, self._survey))
        if found.status is Outcome.FAILED and stress.has_finite_miss:
            nudged = [InTrial(trial, self._survey, nudge) for nudge in range(1, _NUDGED_RUNS + 1)]
            for each in nudged:
                self._execute(each)
            stress = InTrial(trial, self._survey, nearby=[each.references for each in nudged])
            execution, found = self._execute(stress)
        are_own = found.status is Outcome.FAILED and {failure.kind for failure in found.failures} <= _OWN_CHECKS
        if are_own and not execution.is_assert_convincing(self._plain):
            found.status, found.failures, stress.obstacle = Outcome.SUCCESS, [], _OWN_TOLERANCE
        return execution, found, stress

    def _execute(self, stress: InTrial) -> tuple[Execution, Result]:
        self._announce(stress.trial, False)
        found = self._blank()
        execution = Execution(self._case, self._settings, found, stress, records=bool(self._settings.trace_dir))
        execution.run()
        return execution, found

    def _blank(self) -> Result:
        return Result(self._case.id, self._case.name, Outcome.SUCCESS)

    def _why_idle(self, condition: Condition) -> str | None:
        """For a condition that has no trial. Said only where it would surprise."""
        if not self._survey.wants(condition):
            return None
        if condition in OF_DATA and not self._survey.draws:
            return _NO_DRAW
        return _NO_CHANGE if condition in self._case.test.under else None


def is_worth_trials(result: Result) -> bool:
    """For a plain run."""
    if result.status is Outcome.FAILED:
        return all(failure.kind == FailureKind.BOUNDLESS for failure in result.failures)
    return result.status is Outcome.SUCCESS and not result.only_configured


def replay(case: Case, settings: Settings, recording: Recording, stress: Stress, announce: Announce) -> bool:
    """Whether each launch gives the same bits, and touches nothing that it should not. Raises DeviceLost."""
    if not (recording.is_complete and settings.replays):
        return False
    announce(stress.trial, True)
    faults: list[Failure] = []
    context = LaunchContext(settings, fail=faults.append, stress=stress, case_name=case.name)
    kept: dict[object, object] = {}

    def repeat_all() -> bool:
        """It goes on after other bits, since a later launch may undo what an earlier one has set in some library."""
        is_same = True
        for launch in recording.launches:
            try:
                is_same &= launch.repeat(context, kept)
            except DeviceLost as fault:
                fault.where = launch.where
                raise
            except ConnectionLost:
                raise
            except (Exception, CaseEnded):  # the whole case will meet it too, and knows what it means
                return False
        return is_same and not faults

    return run_isolated(case.test, repeat_all)


def attribute(failures: list[Failure], trial: Trial) -> None:
    """Say that they came about in this trial."""
    failures[0].text = f"{trial.preamble} {failures[0].text}"
    if trial.condition in OF_DATA:
        failures[0].text += f"\n{_OTHER_DATA}"
    if isinstance(trial.variant, ArgumentLayout):
        failures[0].text += f"\nNote: {trial.variant.advice}"
    for failure in failures:
        failure.condition, failure.argument = trial.condition, _argument_of(trial)


def _argument_of(trial: Trial) -> str:
    return trial.variant.argument if isinstance(trial.variant, ArgumentLayout) else ""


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
