"""JUnit XML, as Jenkins and GitLab read it. It is written a case at a time."""

import html
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TextIO

from ..case.attempt import clipped
from ..model.enums import Outcome
from ..model.records import ALONE, Header, Result
from ..results.reader import Results
from .console import error_messages
from .screen import printable
from .tally import Tally

_PROLOGUE = '<?xml version="1.0" encoding="UTF-8"?>\n'
_MAX_NAME = 1000
_MOST_PROPERTIES = 25
_MAX_MESSAGE = 200
_MAX_DETAIL = 8192
_ALL_DETAILS = 10_000_000  # GitLab reads no file above 30 MB
_ELEMENTS = {
    Outcome.FAILED: "failure",
    Outcome.UNEXPECTED_PASS: "failure",
    Outcome.CRASHED: "error",
    Outcome.TIMEOUT: "error",
    Outcome.SKIPPED: "skipped",
    Outcome.DISABLED: "skipped",
    Outcome.EXPECTED_FAILURE: "skipped",
}


class _Problem(NamedTuple):
    """It fails the run, and no case. A reader that sees only this file must not show green."""

    name: str
    outcome: Outcome
    texts: list[str]


def write_junit(file: TextIO, results: Results, tally: Tally) -> None:
    problems = [
        _Problem("Run is complete", Outcome.CRASHED, tally.gaps),
        _Problem("Run meets its gates", Outcome.CRASHED, tally.unmet_gates),
        _Problem("Run is within --max-slowdown", Outcome.FAILED, tally.slowdowns),
    ]
    problems = [problem for problem in problems if problem.texts]
    # Jenkins's schema has no `skipped` on the root.
    totals = _counts(tally.counts + Counter(problem.outcome for problem in problems), skipped=False)
    properties = _properties(results.headers)
    file.write(f'{_PROLOGUE}<testsuites name="kerncheck" {totals}>\n')
    budget = _ALL_DETAILS
    for test, cases in itertools.groupby(results, key=lambda result: result.test):
        file.write(f'<testsuite name="{_text(test[:_MAX_NAME])}" {_counts(tally.by_test[test])}>\n{properties}')
        class_name = _text(test[:_MAX_NAME].replace("/", "."))
        for result in cases:
            content = _verdict(result, with_detail=budget > 0) + _asides(result, with_detail=budget > 0)
            budget -= len(content.encode()) if result.failures or result.weak else 0
            file.write(
                f'<testcase classname="{class_name}" name="{_text(_name_of(result))}" time="{result.seconds:.3f}"'
            )
            file.write(f">{content}</testcase>\n" if content else "/>\n")
        file.write("</testsuite>\n")
    file.write(f"{_own_suite(problems) if problems else ''}</testsuites>\n")


def unfinished_junit(text: str) -> str:
    totals = _counts(Counter({Outcome.CRASHED: 1}), skipped=False)
    suite = _own_suite([_Problem("Run is complete", Outcome.CRASHED, [text])])
    return f'{_PROLOGUE}<testsuites name="kerncheck" {totals}>\n{suite}</testsuites>'


def _own_suite(problems: Sequence[_Problem]) -> str:
    cases = "".join(
        f'<testcase classname="kerncheck" name="{name}">'
        f'<{_ELEMENTS[outcome]} message="{_text(" ".join(texts))}"/></testcase>\n'
        for name, outcome, texts in problems
    )
    counts = _counts(Counter(problem.outcome for problem in problems))
    return f'<testsuite name="kerncheck" {counts}>\n{cases}</testsuite>\n'


def _name_of(result: Result) -> str:
    """GitLab keeps only the first of a name. That of a single run suits --case, and stays from day to day."""
    name = result.name if len(result.name) <= _MAX_NAME else f"{result.name[:_MAX_NAME]}... [{result.id}]"
    if result.origin is ALONE or not result.header:
        return name
    return f"{name} [{result.origin}, {result.header.label}]" if result.header.label else f"{name} [{result.origin}]"


def _properties(headers: Sequence[Header]) -> str:
    facts = [("label", header.label) for header in headers if header.label]
    facts += [(f"device.{backend}", name) for header in headers for backend, name in header.devices.items()]
    facts += [("seed", str(header.seed)) for header in headers]
    shown = itertools.islice(dict.fromkeys(facts), _MOST_PROPERTIES)
    elements = "".join(f'<property name="{_text(name)}" value="{_text(value)}"/>' for name, value in shown)
    return f"<properties>{elements}</properties>\n"


def _counts(outcomes: Counter[Outcome], skipped: bool = True) -> str:
    elements: Counter[str | None] = Counter()
    for outcome, count in outcomes.items():
        elements[_ELEMENTS.get(outcome)] += count
    text = f'tests="{outcomes.total()}" failures="{elements["failure"]}" errors="{elements["error"]}"'
    return f'{text} skipped="{elements["skipped"]}"' if skipped else text


def _verdict(result: Result, with_detail: bool) -> str:
    if not (element := _ELEMENTS.get(result.status)):
        return ""
    if element == "skipped":
        return f'<skipped message="{_first_line(f"{result.status}: {result.reason}")}"/>'
    messages = error_messages(result)
    message = _first_line(messages[0]) if messages and with_detail else "See the results file."
    detail = _detail(result) if with_detail else ""
    return f'<{element} type="{result.status}" message="{message}">{detail}</{element}>'


def _asides(result: Result, with_detail: bool) -> str:
    lines = [_text(f"WEAK: {remark if with_detail else remark.kind}") for remark in result.weak]
    if result.status is Outcome.FLAKY:
        lines += [_first_line(f"{result.status}: {result.reason}"), _detail(result) if with_detail else ""]
    return "<system-out>{}</system-out>".format("\n".join(lines)) if lines else ""


def _detail(result: Result) -> str:
    return _text(clipped("\n".join([*error_messages(result), f"Rerun: {result.rerun_command}"]), _MAX_DETAIL))


def _first_line(text: str) -> str:
    return _text(text.partition("\n")[0][:_MAX_MESSAGE])


def _text(text: str) -> str:
    return html.escape(printable(text))
