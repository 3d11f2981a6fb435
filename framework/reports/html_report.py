"""One self-contained page. The results go in as JSON, and its script shows them as text only."""

import base64
import hashlib
import heapq
import itertools
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any, TextIO

from ..attempt import clipped
from ..enums import Outcome
from ..records import Result, run_command
from ..stored.results import Results
from .console import error_messages
from .groups import Group
from .measurements import summarised
from .screen import printable

_ALL_DETAILS = 8_000_000  # bytes of messages and pictures, so that the page opens quickly
_SLOWEST = 15
_STATUSES = list(Outcome)


def write_html(file: TextIO, results: Results, summary: Sequence[str], passed: bool, groups: Sequence[Group]) -> None:
    template, style, script = (
        resources.files(__package__).joinpath(f"page/page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    before, after = Template(template).substitute(style=style, script=script, digest=digest, data="\0").split("\0")
    runs = {id(header): index for index, header in enumerate(results.headers)}
    examples = {group.positions[0] for group in groups}
    slowest: list[tuple[float, int]] = []
    budget = _ALL_DETAILS
    file.write(f'{before}{{"tests":[')
    for number, (test, cases) in enumerate(itertools.groupby(enumerate(results), lambda pair: pair[1].test)):
        if number:
            file.write(",")
        file.write(f"[{_json(test)}")
        for position, result in cases:
            row = [result.name[len(test) :], _STATUSES.index(result.status), result.seconds, runs[id(result.header)]]
            wanted = bool(result.status is not Outcome.SUCCESS or result.measurements or result.weak) and (
                budget > 0 or position in examples
            )
            text = _json([*row, _details(result)] if wanted else row)
            if wanted:
                budget -= len(text)
            file.write(f",{text}")
            heapq.heappush(slowest, (result.seconds, position))
            if len(slowest) > _SLOWEST:
                heapq.heappop(slowest)
        file.write("]")
    rest = {
        "statuses": _STATUSES,
        "summary": list(map(printable, summary)),
        "passed": passed,
        "runs": [
            {
                "devices": header.devices,
                "command_line": printable(header.command_line),
                "started": header.started,
                "seed": str(header.seed),
                "rerun": run_command(header.rerun),
            }
            for header in results.headers
        ],
        "groups": [{"test": group.test, "summary": group.summary, "positions": group.positions} for group in groups],
        "slowest": [position for _, position in sorted(slowest, reverse=True)],
    }
    file.write(f"],{_json(rest)[1:]}{after}")


def _details(result: Result) -> dict[str, Any]:
    lines = [*(error_messages(result) or [result.reason]), *(f"WEAK: {remark}" for remark in result.weak)]
    return {
        "text": printable(clipped("\n".join(filter(None, lines)))),
        "measurements": [[key, summarised(m), m.raw] for key, m in sorted(result.measurements.items())],
        "picture": next((failure.picture for failure in result.failures if failure.picture), None),
        "rerun": result.rerun_command if result.failing_conditions else None,
    }


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")  # so that no text can end the element
