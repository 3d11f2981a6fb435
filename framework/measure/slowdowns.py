"""What has changed between two runs. docs/instruments.md gives the rule for noise."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..enums import BROKEN, NOT_RUN, Outcome
from ..instruments import SECONDS_IN
from ..records import Measurement, Result

FEWEST_SAMPLES = 5
_SMALLEST_CHANGE = math.log(1.15)
_FEWEST_FOR_A_SCATTER = 8
_FALSE_ALARM_RATE = 0.001  # for a whole comparison


class Samples(NamedTuple):
    """In seconds. A disturbance only ever adds time, so the slower half says little."""

    fastest: float
    low: float  # the lower quartile
    median: float

    @property
    def spread(self) -> float:
        return 2 * math.log(self.median / self.low)


@dataclass(frozen=True)
class Change:
    name: str
    key: str
    before: Samples
    after: Samples

    def exceeds(self, noise: float) -> bool:
        fast, slow = sorted((self.before, self.after), key=lambda samples: samples.median)
        ratio = min(slow.median / fast.median, slow.fastest / fast.fastest)
        return slow.low > fast.median and math.log(ratio) > noise

    @property
    def log_ratio(self) -> float:
        return math.log(self.after.median / self.before.median)

    @property
    def percent(self) -> float:
        return 100 * math.expm1(self.log_ratio)


@dataclass
class Differences:
    newly_failing: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    no_longer_run: list[str] = field(default_factory=list)
    slower: list[Change] = field(default_factory=list)
    faster: list[Change] = field(default_factory=list)
    timings: int = 0
    too_few_samples: int = 0
    noise: float = 0.0  # in percent


def compare_runs(new: Iterable[Result], old: Iterable[Result]) -> Differences:
    earlier = {result.name: (_outcome(result), result.measurements or None) for result in old}
    found, changes = Differences(), []
    for result in new:
        before, measurements = earlier.pop(result.name, (Outcome.SKIPPED, None))
        after = _outcome(result)
        if after in BROKEN and before not in BROKEN:
            found.newly_failing.append(result.name)
        elif after in NOT_RUN and before not in NOT_RUN:
            found.no_longer_run.append(result.name)
        elif before in BROKEN and after is Outcome.SUCCESS:
            found.fixed.append(result.name)
        for key, measurement in result.measurements.items():
            if measurements and key in measurements and measurement.unit in SECONDS_IN:
                change = _change(result.name, key, measurements[key], measurement)
                changes += [change] if change else []
                found.too_few_samples += not change
    found.no_longer_run += [name for name, (outcome, _) in earlier.items() if outcome not in NOT_RUN]
    noise = _noise(changes)
    found.timings, found.noise = len(changes), 100 * math.expm1(noise)
    for change in sorted(changes, key=lambda change: -abs(change.log_ratio)):
        if change.exceeds(noise):
            (found.slower if change.log_ratio > 0 else found.faster).append(change)
    return found


def _outcome(result: Result) -> Outcome:
    """What the case did, whatever was expected of it."""
    if result.only_configured:
        return Outcome.SKIPPED
    expectations = {Outcome.EXPECTED_FAILURE: Outcome.FAILED, Outcome.UNEXPECTED_PASS: Outcome.SUCCESS}
    return result.before_baseline or expectations.get(result.status, result.status)


def _change(name: str, key: str, old: Measurement, new: Measurement) -> Change | None:
    if min(len(old.raw), len(new.raw)) < FEWEST_SAMPLES or min(*old.raw, *new.raw) <= 0:
        return None
    before, after = (Samples(*np.quantile(m.raw, [0, 0.25, 0.5]) * SECONDS_IN[m.unit]) for m in (old, new))
    return Change(name, key, before, after)


def _noise(changes: list[Change]) -> float:
    """The logarithm of the largest ratio that could be chance."""
    if not changes:
        return _SMALLEST_CHANGE
    within_runs = 1.5 * statistics.median(change.before.spread + change.after.spread for change in changes)
    if len(changes) < _FEWEST_FOR_A_SCATTER:
        return max(_SMALLEST_CHANGE, within_runs)
    ratios = np.array([change.log_ratio for change in changes])
    deviation = 1.4826 * float(np.median(np.abs(ratios - np.median(ratios))))
    between_runs = deviation * statistics.NormalDist().inv_cdf(1 - _FALSE_ALARM_RATE / len(ratios))
    # Ratios that scatter far more than the samples do are real changes, which must not hide themselves.
    return max(_SMALLEST_CHANGE, within_runs, min(between_runs, 2 * within_runs))
