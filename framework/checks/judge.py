"""The judge: whether a kernel's errors are those of rounding.

A formula is evaluated exactly, and then again and again with noise of the size of each step's rounding. The spread of
those runs, *sigma*, is how far a correct kernel strays at each element. A result fails if

- an element is *far out*, by many sigmas,
- its errors are *noisy*: their root mean square is a few sigmas, or
- they *lean* towards zero or away from it.

The last two are averages, and an average over errors with one cause, such as a row's mean, varies as much as a single
error does. The runs show how alike the errors of the elements are, and the limits widen by that.

Few runs can underrate sigma badly, and hardly overrate it. So a result may pass after two runs, and fails only after
many. Each run is added to a few sums and then dropped.

Nothing here knows how a formula is evaluated, or where. The arrays are float64, of any library that is given as `xp`
and spells the basic functions as NumPy and PyTorch do.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from types import ModuleType
from typing import Any, NamedTuple, Protocol

FAR = 12.0  # sigmas
MOST_RUNS = 64
FEW_RUNS = 8  # enough to describe errors, where no verdict hangs on it

_NOISY = 2.5  # sigmas, for the root mean square
_LEANING = 0.2  # sigmas, for the mean
_LEANING_IF_NARROW = 2.0  # there built-in functions may lean by as much as a store that truncates
_CHANCE = 6  # standard deviations of an average
_SHARES = {2: 0.5, 4: 0.5, 8: 0.75, 16: 1.0, 32: 1.0, MOST_RUNS: 1.0}  # of the limits, that passes after so many runs
_RUNS_IF_WIDESPREAD = 16  # a few elements need more, for they may have taken a branch that few runs take
_WIDESPREAD = 32  # elements that are far out
_JUST_BELOW = 1 - 2.0**-30


class Formula(Protocol):
    """A reference that can be evaluated again. An error is NaN or infinite where a run can tell nothing."""

    def errors(self, run: int) -> Any:
        """How far the run of this number is from the exact values. Runs two apart have the same kind of noise."""

    def own_errors(self) -> Any:
        """The same for a run that really rounds, in the formula's own types."""


class Storage(NamedTuple):
    """How a result is stored. Its rounding is known, so it is no part of the noise."""

    relative_step: float  # between neighbouring values near 1; 0 for integers
    least_step: float
    lowest: float
    highest: float
    flushed_below: float = 0.0
    truncates: bool = False

    @property
    def must_not_lean(self) -> bool:
        """In wider types, leaning by a sigma is the right of built-in functions and of tensor cores."""
        return self.relative_step > 2.0**-12 and not self.truncates

    def steps(self, xp: ModuleType, values: Any) -> Any:
        """From each value to its neighbour that is further from zero."""
        binades = xp.exp2(xp.floor(xp.log2(abs(values))))
        return xp.clip(self.relative_step * binades, self.least_step, None)

    def spread(self, xp: ModuleType, values: Any) -> Any:
        """The standard deviation of its rounding."""
        return self.steps(xp, values) * (2 if self.truncates else 1) / math.sqrt(12)

    def excess(self, xp: ModuleType, found: Any, exact: Any) -> Any:
        """How far at least the kernel was from `exact` before it stored `found`. Infinite if that is not finite.

        It must not be underrated. A result would then pass after few runs, and be held to their unsure limits.
        """
        errors = found - xp.clip(exact, self.lowest, self.highest)
        went_outward = xp.sign(errors) * found > 0
        # Just below a power of two, the steps are half as wide.
        rounding = self.steps(xp, xp.where(went_outward, found * _JUST_BELOW, found)) / 2
        if self.truncates:
            rounding = xp.where(went_outward, rounding, 2 * rounding)
        rounding = xp.where(found == 0, xp.clip(rounding, self.flushed_below, None), rounding)
        return xp.where(xp.isfinite(found), abs(errors) - rounding, math.inf)


class Flaw(Enum):
    FAR_OUT = auto()
    NOISY = auto()
    LEANING = auto()


@dataclass(frozen=True)
class Verdict:
    """What the judge has found. The figures are in sigmas."""

    flaw: Flaw | None  # the one that describes the errors best
    limits: Any  # how far each element may be from its exact value, before it is stored. Infinite if that is unknown
    runs: int
    root_mean_square: float
    lean: float  # positive if it is away from zero


class Judge:
    """For one formula, and the elements where `compared` is true. An error within `floor` is too small to count.

    The formula `is_narrow` if all of it is computed in 16 bits.
    """

    def __init__(
        self,
        xp: ModuleType,
        formula: Formula,
        exact: Any,
        compared: Any,
        floor: Any,
        storage: Storage,
        is_narrow: bool = False,
    ) -> None:
        self._least_lean = _LEANING_IF_NARROW if is_narrow else _LEANING
        self._xp, self._formula, self._exact, self._floor, self._storage = xp, formula, exact, floor, storage
        self._compared = compared & xp.isfinite(exact)
        self._outward = xp.where(self._compared, xp.sign(exact), 0)
        self.runs = 0
        self._norm = xp.zeros_like(exact)  # of each element's errors so far
        self._own_errors: Any = None
        self._last_signs: deque[Any] = deque(maxlen=2)
        self._likeness = self._leaning = 0.0  # sums of squares, over the runs

    def verdict(self, found: Any, most_runs: int = MOST_RUNS) -> Verdict:
        """With fewer than the usual `most_runs`, a failure is only likely."""
        return verdicts({self: found}, most_runs)[self]

    def add_run(self) -> None:
        if self.runs == min(_SHARES):  # the first round has not settled it
            self._own_errors = self._formula.own_errors()
        xp, errors = self._xp, self._formula.errors(self.runs)
        self._norm = xp.hypot(self._norm, errors)  # a square could underflow
        signs = xp.where(self._compared & xp.isfinite(errors), xp.sign(errors), 0)
        count = max(float(abs(signs).sum()), 1)
        self._leaning += (float((signs * self._outward).sum()) / count) ** 2
        if len(self._last_signs) == 2:
            self._likeness += (float((signs * self._last_signs[0]).sum()) / count) ** 2
        self._last_signs.append(signs)
        self.runs += 1

    def verdict_so_far(self, found: Any, most_runs: int) -> Verdict | None:
        """None if it takes more runs."""
        is_last = self.runs >= most_runs
        verdict, is_widespread = self._weigh(found, 1.0 if is_last else _SHARES[self.runs])
        is_settled = is_last or not verdict.flaw or (is_widespread and self.runs >= _RUNS_IF_WIDESPREAD)
        return verdict if is_settled else None

    def _sigmas(self) -> Any:
        """One that is low for its row is raised, as far as so few runs may have underrated it."""
        xp, sigmas = self._xp, self._norm / math.sqrt(self.runs)
        if sigmas.ndim:
            is_noisy = xp.isfinite(sigmas) & (sigmas > 0)
            typical = xp.exp(xp.where(is_noisy, xp.log(sigmas), 0).sum(-1) / is_noisy.sum(-1))[..., None]
            raised = xp.minimum(typical, sigmas * (1 + 60 / self.runs**2))
            sigmas = xp.where(is_noisy, xp.maximum(sigmas, raised), sigmas)
        if self._own_errors is not None:
            sigmas = xp.maximum(sigmas, abs(self._own_errors) / 2)
        return xp.where(xp.isnan(sigmas), math.inf, sigmas)

    def _weigh(self, found: Any, share: float) -> tuple[Verdict, bool]:
        """The verdict under this share of the limits, and whether a failure rests on many elements."""
        xp, storage, sigmas = self._xp, self._storage, self._sigmas()
        excess = storage.excess(xp, found, self._exact)
        in_range = (self._exact + FAR * sigmas < storage.highest) & (self._exact - FAR * sigmas > storage.lowest)
        is_judged = self._compared & xp.isfinite(sigmas) & (in_range | xp.isfinite(found))
        limits = xp.where(is_judged, xp.maximum(FAR * sigmas, self._floor), math.inf)
        counts = is_judged & (excess > self._floor)
        far_count = int((counts & (excess > share * FAR * sigmas)).sum())

        count = max(float(is_judged.sum()), 1)
        scales = xp.hypot(sigmas, storage.spread(xp, self._exact))

        def in_sigmas(errors: Any, where: Any) -> Any:
            """Capped, so that a few elements cannot decide an average."""
            return xp.clip(xp.where(where & xp.isfinite(errors), errors / scales, 0), -FAR, FAR)

        errors = in_sigmas(found - self._exact, counts)
        root_mean_square = math.sqrt(float((errors * errors).sum()) / count)
        lean = float((errors * self._outward).sum()) / count
        most_noise = _NOISY + FAR * math.sqrt(self._likeness / self.runs + 1 / count)
        most_lean = self._least_lean + _CHANCE * math.sqrt(math.pi / 2 * self._leaning / self.runs + 1 / count)
        if self._own_errors is not None:  # some data make rounding lean, such as a factor just above 1
            most_lean += 1.25 * abs(float((in_sigmas(self._own_errors, is_judged) * self._outward).sum())) / count
        is_noisy = root_mean_square > share * most_noise
        leans = storage.must_not_lean and abs(lean) > share * most_lean

        flaw = None
        if far_count and float((abs(errors) > 1).sum()) < count / 3:  # the rest is as it should be
            flaw = Flaw.FAR_OUT
        elif far_count or is_noisy or leans:
            is_one_sided = abs(lean) > root_mean_square / 2 and abs(lean) > most_lean
            flaw = Flaw.LEANING if is_one_sided or not (far_count or is_noisy) else Flaw.NOISY
        return Verdict(flaw, limits, self.runs, root_mean_square, lean), is_noisy or leans or far_count >= _WIDESPREAD


def verdicts(found: Mapping[Judge, Any], most_runs: int = MOST_RUNS) -> dict[Judge, Verdict]:
    """Each judge's on its result. They take each run together, so that the results of one formula can share it."""
    settled: dict[Judge, Verdict] = {}
    for run in range(MOST_RUNS):
        for judge in [judge for judge in found if judge not in settled and judge.runs <= run + 1]:
            if judge.runs == run:
                judge.add_run()
            if judge.runs in _SHARES and (verdict := judge.verdict_so_far(found[judge], most_runs)):
                settled[judge] = verdict
    return settled
