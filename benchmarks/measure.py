"""Timing and printing for the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

from kerncheck.backends.device.launch import run_measured
from kerncheck.framework.model.instruments import Meter

SCRIPTS = Path(sys.executable).parent


@dataclass
class Usage:
    seconds: float
    megabytes: float  # the peak of the largest process

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB"


def command(folder, program, *arguments, env=None, exit_code=0):
    """Run an installed program from start to exit."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [SCRIPTS / program, *arguments], cwd=folder, env={**os.environ, **(env or {})}, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != exit_code:
        sys.exit(f"{program} {' '.join(arguments)} exited with {process.returncode}")
    return Usage(time.perf_counter() - started, usage.ru_maxrss / 1024)


def typical(*arguments, **options):
    """The middle one of three runs, after one that warms the caches."""
    runs = [command(*arguments, **options) for _ in range(4)][1:]
    return sorted(runs, key=lambda usage: usage.seconds)[1]


def in_turns(folder, commands, repeats):
    """The median seconds of each. They take turns, since the machine's speed drifts. A first turn warms the caches."""
    caches = [{"KERNCHECK_CACHE": f"{folder}/cache-{number}"} for number in range(len(commands))]
    pairs = list(zip(commands, caches, strict=True))
    turns = [[command(folder, *each, env=cache).seconds for each, cache in pairs] for _ in range(1 + repeats)]
    return [statistics.median(seconds) for seconds in zip(*turns[1:], strict=True)]


def median_seconds(function, repeats=9):
    function()
    samples = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples)


def repeated_launches(run, instrument, repeats=11):
    """The seconds of an operator's kernels. Each is launched again and again on its buffers, as the peers' are."""
    medians = []

    def repeatedly(program, launch, *arguments):
        measurements = {}
        for _ in range(repeats):
            meter = Meter(f"{instrument}_s")
            meter.is_on = True
            run_measured(program, replace(launch, context=replace(launch.context, meter=meter)), *arguments)
            meter.append_to(measurements)
        (measurement,) = measurements.values()
        medians.append(statistics.median(measurement.raw[2:]))

    with mock.patch("kerncheck.backends.device.kernel.run_measured", repeatedly):
        run()
    return sum(medians)


def row(*cells):
    """A line of a Markdown table, ready for docs/figures.md."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
