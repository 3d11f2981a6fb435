"""The differences between two runs, as lines of text."""

from collections.abc import Sequence

from ..records import Header
from ..reports.screen import Screen
from .slowdowns import FEWEST_SAMPLES, Change, Differences

_SHOWN = 20


def print_differences(screen: Screen, found: Differences, new: Sequence[Header], old: Sequence[Header]) -> None:
    screen.line()
    for what in "devices", "settings":
        now, before = ({str(_conditions(header)[what]) for header in headers} for headers in (new, old))
        if now != before:
            screen.line(f"Warning: the {what} differ. Before: {', '.join(before)}. Now: {', '.join(now)}.", "yellow")
    if found.timings and {header.seed for header in new} != {header.seed for header in old}:
        screen.line("Warning: the seeds differ, so cases that draw their sizes did other work.", "yellow")
    for title, style, lines in [
        ("Newly failing", "red", found.newly_failing),
        ("Fixed", "green", found.fixed),
        ("No longer run", "yellow", found.no_longer_run),
        ("Slower", "red", list(map(_change_line, found.slower))),
        ("Faster", "green", list(map(_change_line, found.faster))),
    ]:
        if lines:
            screen.line(f"{title}: {len(lines)}", f"bold {style}")
            screen.line("\n".join(lines[:_SHOWN]), indent=2)
        if len(lines) > _SHOWN:
            screen.line("...", indent=2)
    if not (found.newly_failing or found.fixed):
        screen.line("No case newly fails, and none is fixed.")
    if found.timings:
        screen.line(f"Compared {found.timings} timing(s). A change below {found.noise:.0f}% counts as noise.")
    if found.too_few_samples:
        screen.line(
            f"{found.too_few_samples} timing(s) were not compared: they need --iterations={FEWEST_SAMPLES} or more."
        )


def _conditions(header: Header) -> dict[str, object]:
    return {"devices": header.devices, "settings": {key: header.settings[key] for key in ("threads", "sanitize")}}


def _change_line(change: Change) -> str:
    before, after = change.before.median * 1e3, change.after.median * 1e3
    return f"{change.percent:+.0f}% {change.name}: {change.key}, {before:.4g} to {after:.4g} ms"
