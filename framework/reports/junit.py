"""JUnit XML, as Jenkins and GitLab read it. It is written a case at a time."""

import html
import itertools
from collections import Counter
from typing import TextIO

from ..attempt import clipped
from ..enums import Outcome
from ..records import Result
from ..stored.results import Results
from .console import error_messages
from .screen import printable
from .tally import Tally

_PROLOGUE = '<?xml version="1.0" encoding="UTF-8"?>\n'
_MAX_NAME = 1000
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


def write_junit(file: TextIO, results: Results, tally: Tally) -> None:
    problems = {"Run is complete": tally.gaps, "Run meets its gates": tally.unmet_gates}
    problems = {name: texts for name, texts in problems.items() if texts}
    totals = _counts(
        tally.counts + Counter({Outcome.CRASHED: len(problems)}), skipped=False
    )  # Jenkins's schema has no such attribute on the root
    file.write(f'{_PROLOGUE}<testsuites name="kerncheck" {totals}>\n')
    budget = _ALL_DETAILS
    for test, cases in itertools.groupby(results, key=lambda result: result.test):
        file.write(f'<testsuite name="{_text(test[:_MAX_NAME])}" {_counts(tally.by_test[test])}>\n')
        class_name = _text(test[:_MAX_NAME].replace("/", "."))
        for result in cases:
            # The full name, because it is unique by itself and can be pasted after --case.
            name = result.name if len(result.name) <= _MAX_NAME else f"{result.name[:_MAX_NAME]}... [{result.id}]"
            content = _verdict(result, with_detail=budget > 0) + _asides(result, with_detail=budget > 0)
            budget -= len(content.encode()) if result.failures or result.weak else 0
            file.write(f'<testcase classname="{class_name}" name="{_text(name)}" time="{result.seconds:.3f}"')
            file.write(f">{content}</testcase>\n" if content else "/>\n")
        file.write("</testsuite>\n")
    file.write(f"{_own_suite(problems) if problems else ''}</testsuites>\n")


def unfinished_junit(text: str) -> str:
    totals = _counts(Counter({Outcome.CRASHED: 1}), skipped=False)
    return f'{_PROLOGUE}<testsuites name="kerncheck" {totals}>\n{_own_suite({"Run is complete": [text]})}</testsuites>'


def _own_suite(problems: dict[str, list[str]]) -> str:
    """What fails the run and no case. A reader that sees only this file must not show green."""
    cases = "".join(
        f'<testcase classname="kerncheck" name="{name}"><error message="{_text(" ".join(texts))}"/></testcase>\n'
        for name, texts in problems.items()
    )
    return f'<testsuite name="kerncheck" {_counts(Counter({Outcome.CRASHED: len(problems)}))}>\n{cases}</testsuite>\n'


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
