"""Measurements, and the differences between two runs, as lines of text."""

import statistics
from collections.abc import Iterable, Sequence

from ..measure.comparison import FEWEST_SAMPLES, Change, Differences
from ..measure.instruments import SECONDS_IN
from ..records import Header, Measurement, Result
from .screen import Screen

_SHOWN = 20


def summarised(measurement: Measurement) -> str:
    """The median, the spread between the quartiles, and the bandwidth."""
    raw, median = measurement.raw, statistics.median(measurement.raw)
    parts = [f"median {median:,.0f}" if median >= 1000 else f"median {median:.4g}"]
    parts[0] += f" {measurement.unit}"
    if measurement.unit in SECONDS_IN and median > 0:
        if len(raw) > 1:
            low, _, high = statistics.quantiles(raw, method="inclusive")
            parts.append(f"spread {100 * (high - low) / median:.1f}% over {len(raw)} samples")
        if measurement.bytes:
            parts.append(f"{measurement.bytes / median / SECONDS_IN[measurement.unit] / 1e9:.4g} GB/s")
    return ", ".join(parts)


def as_acl_prints(measurement: Measurement) -> str:
    raw, unit, mean = sorted(measurement.raw), measurement.unit, statistics.fmean(measurement.raw)
    if len(raw) == 1:
        return f"AVG={mean:.4f} {unit}"
    return (
        f"AVG={mean:.4f} {unit}, STDDEV={100 * statistics.pstdev(raw) / (mean or 1):.2f} %, MIN={raw[0]:.4f} {unit}, "
        f"MAX={raw[-1]:.4f} {unit}, MEDIAN={raw[len(raw) // 2]:.4f} {unit}"
    )


def print_measurements(screen: Screen, results: Iterable[Result]) -> None:
    start = screen.lines_written
    for result in results:
        if result.measurements:
            screen.line(f"[{result.id}] {result.name}")
        for key, measurement in sorted(result.measurements.items()):
            screen.line(f"{key}: {summarised(measurement)}", "yellow", indent=2)
    if screen.lines_written == start:
        screen.line("Nothing was measured. Instruments watch a fixture's run() and Kernel calls, in cases that pass.")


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
            screen.line("\n".join(lines[:_SHOWN] + ["..."] * (len(lines) > _SHOWN)), indent=2)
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
