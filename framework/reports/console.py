"""The default output: a header, then the failures and the reasons for skips."""

from collections.abc import Iterable

from ..enums import FAILING, Outcome
from ..records import Header, Result
from .screen import Screen
from .tally import Tally

_SHOWN_REASONS = 10


def print_header(screen: Screen, header: Header) -> None:
    screen.line(f"Seed = {header.seed}", "blue")
    for backend, device in header.devices.items():
        screen.line(f"Device {backend} = {device}", "blue")


def print_findings(screen: Screen, header: Header, results: Iterable[Result], tally: Tally, rerun: bool) -> None:
    for result in results if tally.failing_tests else ():
        if result.status in FAILING:
            screen.line()
            print_failure(screen, header, result, rerun)
    if tally.failing_tests or tally.skips:
        screen.line()
    for reason, count in tally.skips.most_common(_SHOWN_REASONS):
        screen.line(f"SKIPPED {count} case(s): {reason}", "yellow")
    if len(tally.skips) > _SHOWN_REASONS:
        screen.line(f"... and {len(tally.skips) - _SHOWN_REASONS} more reasons, in the results file.", "yellow")


def print_failure(screen: Screen, header: Header, result: Result, rerun: bool) -> None:
    screen.line(f"{result.status} [{result.id}] {result.name}", "bold red")
    for message in error_messages(result):
        screen.line(message.replace("\n", "\n  "), indent=2)
    if rerun:
        screen.line(f"Rerun: {header.rerun_command(result.name)}", "cyan")


def error_messages(result: Result) -> list[str]:
    if result.status is Outcome.UNEXPECTED_PASS:
        return [f"It passed, but is expected to fail: {result.reason}"]
    return [str(failure) for failure in result.failures]
