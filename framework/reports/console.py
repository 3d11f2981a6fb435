"""The default output: a header, then the failures and the reasons for skips."""

from collections.abc import Iterable

from ..enums import FAILING, Outcome
from ..records import Header, Result
from .screen import Screen
from .tally import Tally

_SHOWN_REASONS = 10


def print_header(screen: Screen, *headers: Header) -> None:
    screen.line(f"Seed = {', '.join(dict.fromkeys(str(header.seed) for header in headers))}", "blue")
    for backend, device in dict.fromkeys(pair for header in headers for pair in header.devices.items()):
        screen.line(f"Device {backend} = {device}", "blue")


def print_findings(screen: Screen, results: Iterable[Result], tally: Tally, rerun: bool) -> None:
    for result in results if tally.failing_tests else ():
        if result.status in FAILING:
            screen.line()
            print_failure(screen, result, rerun)
    if tally.failing_tests or tally.skips or tally.flaky:
        screen.line()
    for result in tally.flaky:
        screen.line(f"FLAKY [{result.id}] {result.name}: {result.reason}", "yellow")
    for reason, count in tally.skips.most_common(_SHOWN_REASONS):
        screen.line(f"SKIPPED {count} case(s): {reason}", "yellow")
    if len(tally.skips) > _SHOWN_REASONS:
        screen.line(f"... and {len(tally.skips) - _SHOWN_REASONS} more reasons, in the results file.", "yellow")


def print_failure(screen: Screen, result: Result, rerun: bool) -> None:
    screen.line(f"{result.status} [{result.id}] {result.name}", "bold red")
    for message in error_messages(result):
        screen.line(message.replace("\n", "\n  "), indent=2)
    if rerun:
        screen.line(f"Rerun: {result.rerun_command}", "cyan")


def error_messages(result: Result) -> list[str]:
    if result.status is Outcome.UNEXPECTED_PASS:
        return [f"It passed, but is expected to fail: {result.reason}"]
    return [*map(str, result.failures), *([f"It printed:\n{result.output}"] if result.output else [])]
