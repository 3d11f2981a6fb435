"""The guard as pytest sees it: which runs a test gets, and what its report then says."""

import os
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.runner import call_and_report

from kerncheck.framework.model.conditions import GUARD_CONDITIONS, Condition, InTrial, Stress, Survey
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.excuses import checked_exemptions

from ..generators import saved_generators
from .launches import KernelCall, Launches

if TYPE_CHECKING:
    from .relocation import GuardedRun

_PLAINLY_GUARDED = "with guard bands around its tensors, and poison in `empty`"
_UNSEEN = "its launches are in a shared fixture, behind a cache or under a tracer, or take no tensor."
_POISON = "A NaN there is poison: an element that was never written, or was read from outside a tensor."
_LOST_DEVICE = "A kernel has stopped the GPU for this process. With pytest-xdist and -n 1, a new process goes on."
_LEAVING_OUT = (
    'If that is meant, mark the test with kerncheck_guard(not_under={{"{condition}": "the reason"}}), '
    "or give --kerncheck-not-under={condition}."
)
_SHARED = "The guard has run {test} several times, which shares the fixture {fixture}. If that matters, this is why."
_MOST_REMARKS = 10


@dataclass
class _Findings:
    """What the further runs of a test have shown. It travels on the test's report, also from xdist's workers."""

    launches: int = 0
    conditions: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    failure: str = ""
    has_lost_device: bool = False


class Guard:
    """The plugin. It has to be made before the project's extensions are imported."""

    def __init__(self) -> None:
        self._launches = Launches()
        self._tests = 0
        self._findings: list[_Findings] = []
        self._repeated_with: dict[object, str] = {}  # for each fixture that tests share: one that was run again

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._launches.follow_new_libraries()
        test = _Test(item, self._launches)
        reports = test.run_plainly(nextitem)
        findings = test.run_guarded() if test.needs_guard else _Findings()
        if test.needs_guard:
            _add(findings, reports[1])
            reports[2] = _torn_down(item, nextitem) or reports[2]
        self._note_sharing(item, reports, test.needs_guard)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if findings.has_lost_device:
            if hasattr(item.config, "workerinput"):
                os._exit(1)  # xdist starts another
            item.session.shouldfail = _LOST_DEVICE
        return True

    def _note_sharing(self, item: pytest.Item, reports: Sequence[pytest.TestReport], was_repeated: bool) -> None:
        """A test may count on what an earlier one has done to their fixture, which the guard has had it do again."""
        shared = _shared_fixtures(item)
        for fixture in (fixture for fixture in shared if fixture in self._repeated_with):
            for report in (report for report in reports if report.failed and not hasattr(report, "kerncheck_guard")):
                text = _SHARED.format(test=self._repeated_with[fixture], fixture=fixture.argname)
                report.sections.append(("kerncheck guard", text))
        if was_repeated:
            self._repeated_with |= dict.fromkeys(shared, item.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._tests += report.when == "setup"
        if fields := getattr(report, "kerncheck_guard", None):
            self._findings.append(_Findings(**fields))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        guarded = [each for each in self._findings if each.launches]
        counts = Counter(condition for each in guarded for condition in each.conditions)
        under = "".join(f", {counts[condition]} under {condition}" for condition in Condition if counts[condition])
        failed = sum(bool(each.failure) for each in self._findings)
        line = f"kerncheck guard: {len(guarded)} of {self._tests} test(s) guarded{under}; {failed} failed by the guard."
        if self._tests and not guarded:
            line += " It follows Triton's kernels, custom operators and extensions, in tests that pass."
        terminalreporter.write_line(line, yellow=not guarded)
        by_place = {remark.partition(": ")[0]: remark for each in self._findings for remark in each.remarks}
        remarks = list(by_place.values())
        shown = remarks if terminalreporter.verbosity > 0 else remarks[:_MOST_REMARKS]
        for remark in shown:
            terminalreporter.write_line(f"  {remark}", yellow=True)
        if len(remarks) > len(shown):
            terminalreporter.write_line(f"  -v shows {len(remarks) - len(shown)} more.", yellow=True)


class _Test:
    """The runs of one test. Each has new fixtures of function scope, and the same random numbers."""

    def __init__(self, item: pytest.Item, launches: Launches) -> None:
        self._item, self._launches = item, launches
        self._restore_generators = saved_generators()
        self._has_launched = self.needs_guard = False
        self._findings = _Findings()

    def run_plainly(self, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
        """If it `needs_guard`, the fixtures that it shares with other tests are left standing."""

        def make(call: KernelCall) -> Any:
            self._has_launched = True
            return call.make()

        def following(has_passed: bool) -> Any:
            self.needs_guard = (self._launches.follow_new_libraries() or self._has_launched) and has_passed
            self.needs_guard &= "torch" in sys.modules
            return self._item.parent if self.needs_guard else nextitem

        return self._run(make, following)

    def run_guarded(self) -> _Findings:
        leave_generators = saved_generators()
        try:
            survey = Survey(GUARD_CONDITIONS - self._exempted())
        except UsageError as error:
            return _Findings(failure=f"The marker kerncheck_guard: {error}")
        if self._passes(survey, _PLAINLY_GUARDED):
            for trial in survey.all_trials():
                self._findings.conditions = sorted({*self._findings.conditions, str(trial.condition)})
                if not self._passes(InTrial(trial, survey), f"under `{trial.condition}` ({trial.words})"):
                    break
        if self._has_launched and not (self._findings.launches or self._findings.remarks):
            self._findings.remarks.append(f"{self._item.nodeid} is not guarded: {_UNSEEN}")
        leave_generators()
        return self._findings

    def _exempted(self) -> set[Condition]:
        markers = self._item.iter_markers("kerncheck_guard")
        marked = {condition for marker in markers for condition in checked_exemptions(marker.kwargs.get("not_under"))}
        return marked | set(map(Condition, self._item.config.getoption("kerncheck_not_under") or ()))

    def _passes(self, stress: Stress, words: str) -> bool:
        """Its own assertion has to fail twice, and hold in between without the guard. Or the test is to blame."""
        run, report = self._run_under(stress)
        findings = self._findings
        findings.launches = max(findings.launches, run.launches)
        findings.remarks += map(str, run.remarks)
        if not (run.failures or report):
            return True
        findings.has_lost_device = _is_device_lost()
        is_certain = bool(run.failures) or findings.has_lost_device
        if not is_certain and (self._run_again(KernelCall.make) or not self._run_under(stress)[1]):
            findings.launches = 0
            findings.remarks.append(f"{self._item.nodeid} is not guarded: it does not pass each time that it is run.")
            return False
        lines = [f"The test passes plainly, and fails {words}.", *map(str, run.failures.values())]
        if stress.trial:
            lines.append(_LEAVING_OUT.format(condition=stress.condition))
        if report and not (run.failures and findings.has_lost_device):
            lines += ["", report.longreprtext, *([_POISON] if "nan" in report.longreprtext.lower() else [])]
        findings.failure = "\n".join(lines)
        return False

    def _run_under(self, stress: Stress) -> tuple["GuardedRun", pytest.TestReport | None]:
        from .relocation import GuardedRun

        run = GuardedRun(stress)
        with run.around_test():
            return run, self._run_again(run.make)

    def _run_again(self, make: Callable[[KernelCall], Any]) -> pytest.TestReport | None:
        """The first report that has failed."""
        self._restore_generators()
        with _unheard(self._item.config) as subtests:
            reports = self._run(make, lambda _: self._item.parent)
        return next((report for report in [*subtests, *reports] if report.failed), None)

    def _run(self, make: Callable[[KernelCall], Any], following: Callable[[bool], Any]) -> list[pytest.TestReport]:
        """pytest's own protocol. But what comes next, which decides what is torn down, is known only after the call."""
        item: Any = self._item
        if getattr(item, "_request", None) is False:
            item._initrequest()  # noqa: SLF001
        self._launches.handle = make
        try:
            reports = [call_and_report(item, "setup", log=False)]
            if reports[0].passed and not item.config.getoption("setuponly", False):
                reports.append(call_and_report(item, "call", log=False))
            has_passed = len(reports) > 1 and reports[1].passed
            return [*reports, call_and_report(item, "teardown", log=False, nextitem=following(has_passed))]
        finally:
            self._launches.handle = KernelCall.make
            if hasattr(item, "_request"):
                item._request, item.funcargs = False, None  # noqa: SLF001


@contextmanager
def _unheard(config: pytest.Config) -> Iterator[list[pytest.TestReport]]:
    """Keep the block's warnings from pytest, and gather the reports that it logs by itself, as subtests do."""
    reports, call_hook = [], config.pluginmanager._inner_hookexec  # noqa: SLF001

    def call_unless_report(name: str, methods: Any, arguments: Any, firstresult: bool) -> Any:
        if name == "pytest_runtest_logreport":
            return reports.append(arguments["report"])
        return call_hook(name, methods, arguments, firstresult)

    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack, warnings.catch_warnings(record=True):
        patch.setattr(config.pluginmanager, "_inner_hookexec", call_unless_report)
        if key := getattr(sys.modules.get("_pytest.subtests"), "failed_subtests_key", None):  # it fails their test
            stack.callback(config.stash.__setitem__, key, config.stash[key])
            config.stash[key] = defaultdict(int)
        yield reports


def _shared_fixtures(item: pytest.Item) -> list[Any]:
    """Those of a wider scope that it asks for by name."""
    info = getattr(item, "_fixtureinfo", None)
    asked = [info.name2fixturedefs[name][-1] for name in info.argnames if name in info.name2fixturedefs] if info else []
    return [fixture for fixture in asked if fixture.scope != "function"]


def _add(findings: _Findings, report: pytest.TestReport) -> None:
    report.kerncheck_guard = vars(findings)  # type: ignore[attr-defined]
    if findings.failure:
        report.outcome, report.longrepr = "failed", findings.failure
        vars(report).pop("wasxfail", None)


def _torn_down(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.TestReport | None:
    """End the fixtures that were left standing. There is a report only if that fails."""
    call = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(nextitem), "teardown")  # noqa: SLF001
    return pytest.TestReport.from_item_and_call(item, call) if call.excinfo else None


def _is_device_lost() -> bool:
    cuda = sys.modules["torch"].cuda
    try:
        if cuda.is_initialized():
            cuda.synchronize()
    except RuntimeError:
        return True
    return False
