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
    gaps = Counter({Outcome.CRASHED: bool(tally.gaps)})
    totals = _counts(tally.counts + gaps, skipped=False)  # Jenkins's schema has no such attribute on the root
    file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="kerncheck" {totals}>\n')
    budget = _ALL_DETAILS
    for test, cases in itertools.groupby(results, key=lambda result: result.test):
        file.write(f'<testsuite name="{_text(test[:_MAX_NAME])}" {_counts(tally.by_test[test])}>\n')
        class_name = _text(test[:_MAX_NAME].replace("/", "."))
        for result in cases:
            # The full name, because it is unique by itself and can be pasted after --case.
            name = result.name if len(result.name) <= _MAX_NAME else f"{result.name[:_MAX_NAME]}... [{result.id}]"
            content = _content(result, with_detail=budget > 0)
            budget -= len(content.encode()) * bool(result.failures)
            file.write(f'<testcase classname="{class_name}" name="{_text(name)}" time="{result.seconds:.3f}"')
            file.write(f">{content}</testcase>\n" if content else "/>\n")
        file.write("</testsuite>\n")
    if tally.gaps:  # a reader that sees only this file must not show green
        file.write(
            f'<testsuite name="kerncheck" {_counts(gaps)}>\n<testcase classname="kerncheck" name="Run is complete">'
            f'<error message="{_text(" ".join(tally.gaps))}"/></testcase>\n</testsuite>\n'
        )
    file.write("</testsuites>\n")


def _counts(outcomes: Counter[Outcome], skipped: bool = True) -> str:
    elements: Counter[str | None] = Counter()
    for outcome, count in outcomes.items():
        elements[_ELEMENTS.get(outcome)] += count
    text = f'tests="{outcomes.total()}" failures="{elements["failure"]}" errors="{elements["error"]}"'
    return f'{text} skipped="{elements["skipped"]}"' if skipped else text


def _content(result: Result, with_detail: bool) -> str:
    if result.status is Outcome.SUCCESS:
        return ""
    element = _ELEMENTS.get(result.status)
    if element == "skipped":
        return f'<skipped message="{_first_line(f"{result.status}: {result.reason}")}"/>'
    messages = error_messages(result)
    detail = _text(clipped("\n".join([*messages, f"Rerun: {result.rerun_command}"]), _MAX_DETAIL)) * with_detail
    if element is None:
        return f"<system-out>{_first_line(f'{result.status}: {result.reason}')}\n{detail}</system-out>"
    message = _first_line(messages[0]) if messages and with_detail else "See the results file."
    return f'<{element} type="{result.status}" message="{message}">{detail}</{element}>'


def _first_line(text: str) -> str:
    return _text(text.partition("\n")[0][:_MAX_MESSAGE])


def _text(text: str) -> str:
    return html.escape(printable(text))
