"""Measurements, as lines of text."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple, Self

from ..instruments import SECONDS_IN
from ..records import Measurement, Result
from .screen import Screen


class Figures(NamedTuple):
    unit: str
    median: float
    samples: int
    spread: float | None  # between the quartiles, in percent
    bandwidth: float | None  # in GB/s

    @classmethod
    def of(cls, measurement: Measurement) -> Self:
        raw, median = measurement.raw, statistics.median(measurement.raw)
        spread = bandwidth = None
        if measurement.unit in SECONDS_IN and median > 0:
            if len(raw) > 1:
                low, _, high = statistics.quantiles(raw, method="inclusive")
                spread = 100 * (high - low) / median
            if measurement.bytes:
                bandwidth = measurement.bytes / median / SECONDS_IN[measurement.unit] / 1e9
        return cls(measurement.unit, median, len(raw), spread, bandwidth)

    def __str__(self) -> str:
        median = f"{self.median:,.0f}" if self.median >= 1000 else f"{self.median:.4g}"
        parts = [f"median {median} {self.unit}"]
        if self.spread is not None:
            parts.append(f"spread {self.spread:.1f}% over {self.samples} samples")
        if self.bandwidth:
            parts.append(f"{self.bandwidth:.4g} GB/s")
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
            screen.line(f"[{result.id}] {result.title}")
        for key, measurement in sorted(result.measurements.items()):
            screen.line(f"{key}: {Figures.of(measurement)}", "yellow", indent=2)
    if screen.lines_written == start:
        screen.line("Nothing was measured. Instruments watch a fixture's run() and Kernel calls, in cases that pass.")
