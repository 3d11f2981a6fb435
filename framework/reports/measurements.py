"""Measurements, as lines of text."""

import statistics
from collections.abc import Iterable

from ..instruments import SECONDS_IN
from ..records import Measurement, Result
from .screen import Screen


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
