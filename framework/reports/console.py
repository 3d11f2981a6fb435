"""The default output: a header, then the failures and the reasons for skips."""

import itertools
from collections.abc import Sequence

from ..enums import Outcome
from ..records import Header, Result
from ..stored.results import Results
from .groups import Group
from .measurements import print_measurements
from .screen import Screen
from .tally import Tally

_SHOWN_REASONS = 10
_SHOWN_IDS = 8
_SHOWN_SEEDS = 5
_FEW_FAILURES = 30
_ROOM_FOR_EXAMPLES, _ROOM_FOR_HEADLINES = 60, 85  # in lines


def print_header(screen: Screen, *headers: Header) -> None:
    seeds = list(dict.fromkeys(str(header.seed) for header in headers))
    more = f", ... ({len(seeds)} seeds)" if len(seeds) > _SHOWN_SEEDS else ""
    screen.line(f"Seed = {', '.join(seeds[:_SHOWN_SEEDS])}{more}", "blue")
    if labels := dict.fromkeys(header.label for header in headers if header.label):
        screen.line(f"Label = {', '.join(labels)}", "blue")
    screen.line(f"Paths = {', '.join(dict.fromkeys(header.paths for header in headers))}", "blue")
    for backend, device in dict.fromkeys(pair for header in headers for pair in header.devices.items()):
        screen.line(f"Device {backend} = {device}", "blue")


def print_findings(screen: Screen, results: Results, tally: Tally, rerun: bool) -> None:
    if any(header.settings["instruments"] != "none" for header in results.headers):
        print_measurements(screen, results)
    _print_groups(screen, results, tally.groups, rerun)
    if tally.failing_tests or tally.skips or tally.flaky:
        screen.line()
    for result in tally.flaky:
        screen.line(f"FLAKY [{result.id}] {result.title}: {result.reason}", "yellow")
    for reason, count in tally.skips.most_common(_SHOWN_REASONS):
        screen.line(f"SKIPPED {count} case(s): {reason}", "yellow")
    if len(tally.skips) > _SHOWN_REASONS:
        screen.line(f"... and {len(tally.skips) - _SHOWN_REASONS} more reasons, in the results file.", "yellow")


def _print_groups(screen: Screen, results: Results, groups: Sequence[Group], rerun: bool) -> None:
    """An example of each group while there is room, then headlines, then a count."""
    are_few = sum(len(group.positions) for group in groups) <= _FEW_FAILURES
    start, has_left_out = screen.lines_written, False
    for shown, group in enumerate(groups):
        used = 0 if are_few else screen.lines_written - start
        if used > _ROOM_FOR_HEADLINES:
            screen.line(f"... and {len(groups) - shown:,} more groups of failures.", "bold")
            break
        if used <= _ROOM_FOR_EXAMPLES or not has_left_out:
            screen.line()
        screen.line(f"{group.test}: {group.summary}", "bold")
        if has_left_out := used > _ROOM_FOR_EXAMPLES:
            continue
        print_failure(screen, results[group.positions[0]], rerun)
        if more := len(group.positions) - 1:
            ids = _first_ids(results, group.positions[1:])
            rest = ", ..." if len(ids) > _SHOWN_IDS else ""
            screen.line(f"... and {more:,} more in this group: ids {', '.join(ids[:_SHOWN_IDS])}{rest}")
        if group.other_kinds:
            kinds = ", ".join(f"{kind} (id {case_id})" for kind, case_id in group.other_kinds)
            screen.line(f"Some of them fail in another way: {kinds}")
    if has_left_out:
        screen.line("`kerncheck report` shows them all, with --log-level=errors or --html-file.")


def _first_ids(results: Results, positions: Sequence[int]) -> list[str]:
    """One more than are shown. With several runs, an id may come many times."""
    distinct = itertools.groupby(results[position].id for position in positions)
    return [str(case_id) for case_id, _ in itertools.islice(distinct, _SHOWN_IDS + 1)]


def print_failure(screen: Screen, result: Result, rerun: bool) -> None:
    screen.line(f"{result.status} [{result.id}] {result.title}", "bold red")
    for message in error_messages(result):
        screen.line(message.replace("\n", "\n  "), indent=2)
    if rerun:
        screen.line(f"Rerun: {result.rerun_command}", "cyan")


def error_messages(result: Result) -> list[str]:
    if result.status is Outcome.UNEXPECTED_PASS:
        return [f"It passed, but is expected to fail: {result.reason}"]
    return [*map(str, result.failures), *([f"It printed:\n{result.output}"] if result.output else [])]
