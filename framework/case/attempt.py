"""The state of the case that is running. Checks report to it."""

import hashlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from ..model.conditions import Stress
from ..model.enums import FailureKind, Weakness
from ..model.errors import Skipped
from ..model.instruments import Meter
from ..model.records import Failure, Remark, ToleranceUse
from ..model.settings import Settings
from . import relay
from .launch_context import LaunchContext, Trail

MAX_FAILURES = 20
MAX_NOTES = 10
MAX_TEXT = 16_384


class Attempt:
    """One execution of one case."""

    def __init__(
        self, name: str, settings: Settings, stress: Stress | None = None, allowed: Collection[str] = ()
    ) -> None:
        self.name = name
        self.allowed = allowed  # the kinds of empty check that its test means
        self.empty_checks: set[str] = set()  # the kinds that it has met, allowed or not
        self.declared_at = "", 0  # the file and line of its test
        self.settings = settings
        self.stress = Stress() if stress is None else stress
        self.started = time.time()
        self.checks = 0
        self.backends: list[str] = []  # those whose device it has asked for
        self.failures: list[Failure] = []
        self.failures_left_out = 0
        self.weak: list[Remark] = []
        self.notes: deque[str] = deque(maxlen=MAX_NOTES)
        self.tolerances: dict[str, ToleranceUse] = {}
        self.meter = Meter(settings.instruments)
        self.trail = Trail(keeps_arrays=bool(settings.dump_dir))
        self.unentered: dict[Any, None] = {}  # the call sites of expectations that wait for their `with`
        self.has_overflowed = False  # on harsh data, its own arithmetic has gone beyond what an output can hold
        self.fixture_variables: Mapping[str, object] = {}
        self.foreign_operands: Any = None  # the two arrays of NumPy's or PyTorch's assert, until it passes
        # For checks/outputs.py:
        self.awaited: dict[int, tuple[Any, str]] = {}  # outputs that no `validate` has seen, and where each is from
        self.awaited_bytes = 0
        self.has_doubt = False
        self.suspects: dict[object, Any] = {}  # where each comparison has found poison
        self.earlier_suspects: dict[object, Any] | None = None  # set in the run that settles a doubt
        self._noise_seeds = 0

    @cached_property
    def seed(self) -> int:
        """Depends only on the run's seed and the case's name, so not on order, shard or process."""
        digest = hashlib.sha256(f"{self.settings.seed} {self.name}".encode()).digest()
        return int.from_bytes(digest[:16], "little")

    @property
    def is_next_failure_shown(self) -> bool:
        """Whether anybody will read it. Advice and a picture would be wasted on a mutant's."""
        return not self.settings.mutation and len(self.failures) < MAX_FAILURES

    def next_noise_seed(self) -> int:
        """A different seed for each buffer, drawn apart from `rng` so that it leaves the case's data alone."""
        self._noise_seeds += 1
        return self.seed + self._noise_seeds * 1_000_003 + (self.earlier_suspects is not None)

    def add_failure(self, failure: Failure, *, is_last: bool = False) -> None:
        """Past the limit only a new kind is kept, since excuses go by kind, and so is what ends the case."""
        self.trail.keeps_arrays = False
        if is_last and len(self.failures) == MAX_FAILURES and self._has_kind(self.failures[-1], among=-1):
            self.failures.pop()
            self.failures_left_out += 1
        if is_last or len(self.failures) < MAX_FAILURES or not self._has_kind(failure):
            self.failures.append(failure)
        else:
            self.failures_left_out += 1

    def add_empty_check(self, failure: Failure) -> None:
        """One of each kind. Not in a trial, whose data are not those that the suite has chosen."""
        if not (failure.kind in self.empty_checks or failure.kind in self.allowed or self.stress.trial):
            failure.text += f'\nIf the test means it, give it allow={{"{failure.kind}": "the reason"}}.'
            self.add_failure(failure)
        self.empty_checks.add(failure.kind)

    def add_remark(self, remark: Remark) -> None:
        if all(earlier.kind != remark.kind for earlier in self.weak):
            self.weak.append(remark)

    def _has_kind(self, failure: Failure, among: int | None = None) -> bool:
        return any(earlier.kind == failure.kind for earlier in self.failures[:among])


current: Attempt | None = None
stray_threads: set[threading.Thread] = set()  # they have outlived their case, and belong to no other
hear_backend: Callable[[str], None] = lambda name: None  # noqa: E731 - a worker tells its runner, for it may not survive
_between_cases = Attempt("", Settings())


def active() -> Attempt:
    """The running attempt, or a stand-in when kernels and checks are used from a plain script."""
    if current is None or (stray_threads and threading.current_thread() in stray_threads):
        return _between_cases
    return current


def launch_context() -> LaunchContext:
    """All of the running case that a backend gets to see."""
    attempt = active()
    return LaunchContext(
        attempt.settings,
        attempt.meter,
        attempt.trail,
        record,
        attempt.next_noise_seed,
        attempt.stress,
        attempt.name,
        remark,
    )


os.register_at_fork(before=lambda: active().trail.recording.count_call())  # the child may launch, unrecorded


def is_in_case() -> bool:
    return active() is not _between_cases


def note_backend(name: str) -> None:
    """The running case is about to use this backend's device. It is skipped if a baseline keeps it away from that."""
    if is_in_case() and name not in (state := active()).backends:
        hear_backend(name)
        for barred, reason in state.settings.barred_backends:
            if barred == name:
                raise Skipped(reason)
        state.backends.append(name)


def count_check() -> None:
    active().checks += 1
    if relay.is_child():
        relay.send(check=True)


def record(failure: Failure, *, is_last: bool = False) -> None:
    attempt = active()
    failure.text = clipped("\n".join([failure.text, *(f"Note: {text}" for text in attempt.notes)]))
    attempt.notes.clear()
    is_heard = relay.send(failure=failure) if relay.is_child() else True
    if not (is_heard and is_in_case()):
        raise AssertionError(str(failure))  # no runner would ever look at a soft failure
    attempt.add_failure(failure, is_last=is_last)


def fail_empty_check(kind: FailureKind, text: str, where: str) -> None:
    """A check has compared nothing. That fails the case, unless its test allows this kind."""
    if relay.is_child():
        relay.send(empty_check=Failure(kind, text, where))
    elif is_in_case():
        active().add_empty_check(Failure(kind, text, where))


def remark(kind: Weakness, text: str, where: str = "") -> None:
    """A check is weak. The case keeps its status."""
    active().add_remark(Remark(kind, text, where))
    if relay.is_child():
        relay.send(remark=Remark(kind, text, where))


def clipped(text: str, limit: int = MAX_TEXT) -> str:
    """Both ends of a long text, for either may hold the cause."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[... {len(text) - limit:,} characters left out ...]\n{text[-(limit // 2) :]}"
