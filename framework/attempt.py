"""The state of the case that is running. Checks and backends report to it."""

import hashlib
from collections import deque
from functools import cached_property

from .measure.instruments import Meter
from .records import Failure, ToleranceUse
from .settings import Settings

MAX_FAILURES = 20
MAX_NOTES = 10
MAX_TEXT = 16_384


class CaseEnded(BaseException):
    """Unwinds a case. Not an Exception, so that a broad `except` in the case cannot swallow it."""


class Skipped(CaseEnded):
    """The argument is the reason."""


class Attempt:
    """One execution of one case."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        self.checks = 0
        self.failures: list[Failure] = []
        self.failures_left_out = 0
        self.notes: deque[str] = deque(maxlen=MAX_NOTES)
        self.tolerances: dict[str, ToleranceUse] = {}
        self.meter = Meter(settings.instruments)
        self.builds: set[str] = set()
        self.arrays: dict[str, object] = {}  # for --dump-dir
        self._noise_seeds = 0

    @cached_property
    def seed(self) -> int:
        """Depends only on the run's seed and the case's name, so not on order, shard or process."""
        digest = hashlib.sha256(f"{self.settings.seed} {self.name}".encode()).digest()
        return int.from_bytes(digest[:16], "little")

    def next_noise_seed(self) -> int:
        """A different seed for each buffer, drawn apart from `rng` so that it leaves the case's data alone."""
        self._noise_seeds += 1
        return self.seed + self._noise_seeds * 1_000_003


current: Attempt | None = None
_between_cases = Attempt("", Settings())


def active() -> Attempt:
    """The running attempt, or a stand-in when kernels and checks are used from a plain script."""
    return current or _between_cases


def record(failure: Failure) -> None:
    attempt = active()
    failure.text = clipped("\n".join([failure.text, *(f"Note: {text}" for text in attempt.notes)]))
    attempt.notes.clear()
    if current is None:
        raise AssertionError(str(failure))  # no runner would ever look at a soft failure
    if len(attempt.failures) < MAX_FAILURES:
        attempt.failures.append(failure)
    else:
        attempt.failures_left_out += 1


def clipped(text: str, limit: int = MAX_TEXT) -> str:
    """Both ends of a long text, for either may hold the cause."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[... {len(text) - limit:,} characters left out ...]\n{text[-(limit // 2) :]}"
