"""`run --watch`: run again whenever a file that a run has read is saved.

Each run has a runner and workers of its own, so no process that has seen the old code ever gives a verdict. This one,
the watcher, loads no suite. It keeps a spare runner waiting, whose worker is warm. The journal of the running one says
which files it has read, what they held, and which cases have failed.

The files are polled, as there are few. That also finds a save which came just after a file was read.
"""

import os
import pickle
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from ..case.provenance import GENERATED, USED, digest_of_file
from ..declare.collect import suite_files
from ..host.files import Stamp, stamp_of
from ..host.places import is_installed, shortened
from ..model.errors import UsageError
from ..reports.screen import Screen
from ..workers.journal import CaseJudged, FileRead, Warmth, entries_in

_SPARE = "kerncheck.framework.cli.spare"
_TICK = 0.01  # seconds
_SETTLING = 0.025  # an editor may save in steps, and a run takes a file that is any newer for one of its own making
_LISTING_TICK = 0.25
_SECONDS_BEFORE_A_SPARE = 2  # which in a shorter run would only take a core
_MOST_FAILURES_FIRST = 1000
_MEND_LINE = "\r\x1b[2K\x1b[?25h"  # a progress bar that is cut off leaves its line, and no cursor


class Turn(NamedTuple):
    """What the watcher adds to the options of one run."""

    journal: Path
    first: tuple[str, ...]  # the cases that have last failed
    seed: int  # unless one is given. With another each time, a failure could vanish by chance


def watch(paths: Sequence[str], other_files: Sequence[Path]) -> NoReturn:
    """Until it is interrupted. `other_files` are those that a run reads before it has a journal."""
    with closing(_Watcher(paths, other_files)) as watcher:
        while True:
            watcher.run_until_a_save()


class _Watcher:
    def __init__(self, paths: Sequence[str], other_files: Sequence[Path]) -> None:
        self._screen, self._files = Screen(sys.stdout, sys.stdout.isatty()), _Files(paths, other_files)
        self._seed = random.SystemRandom().getrandbits(32)
        self._failures: dict[str, None] = {}  # in the order in which they came
        self._warmth = Warmth()
        self._running: _Runner | None = None
        self._spare: _Runner | None = None

    def run_until_a_save(self) -> None:
        self._files.begin_run()
        self._running, self._spare = self._spare or _Runner(self._warmth), None
        self._running.start(tuple(self._failures)[:_MOST_FAILURES_FIRST], self._seed)
        if saved := self._await_end(self._running):
            print(_MEND_LINE if sys.stderr.isatty() else "", end="", file=sys.stderr, flush=True)
        self._running.close()
        if not saved:
            self._say(f"Watching {self._files.count} file(s). Ctrl-C ends it.")
            while not (saved := self._files.saved_since_run()):
                time.sleep(_TICK)
        self._say(f"\n{shortened(saved)} has changed.")
        self._files.settle()

    def close(self) -> None:
        for runner in filter(None, [self._running, self._spare]):
            runner.close()

    def _await_end(self, runner: "_Runner") -> str | None:
        """A file that has been saved meanwhile, which ends the wait at once."""
        started = time.monotonic()
        while True:
            has_ended = runner.has_ended
            self._hear(runner)
            if has_ended or time.monotonic() > started + _SECONDS_BEFORE_A_SPARE:
                self._keep_spare(renews=has_ended)
            if has_ended:
                self._files.end_run()
            if self._files.outdated():
                self._hear(runner)  # a suite that writes a file says so first
                if saved := self._files.outdated():
                    return saved
            if has_ended:
                return None
            time.sleep(_TICK)

    def _hear(self, runner: "_Runner") -> None:
        for entry in entries_in(runner.journal):
            match entry:
                case FileRead(file, digest):
                    self._files.note(file, digest)
                case CaseJudged(case, fails=True):
                    self._failures[case] = None
                case CaseJudged(case):
                    self._failures.pop(case, None)
                case Warmth():
                    self._warmth = entry

    def _keep_spare(self, renews: bool) -> None:
        if self._spare and self._spare.warmth != self._warmth and (renews or self._spare.warmth == Warmth()):
            self._spare.close()
            self._spare = None
        self._spare = self._spare or _Runner(self._warmth)

    def _say(self, text: str) -> None:
        self._screen.line(text, "blue")
        self._screen.flush()


class _Runner:
    """The process of one run, which waits for its start. It ends when this one does, and its workers with it."""

    def __init__(self, warmth: Warmth) -> None:
        self.warmth = warmth
        self.journal = tempfile.NamedTemporaryFile("rb", prefix="kerncheck-")  # noqa: SIM115
        theirs, ours = os.pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", _SPARE, str(theirs), *sys.argv[1:]],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs],
            process_group=0,  # Ctrl-C is for the watcher alone
        )
        os.close(theirs)
        self._orders = os.fdopen(ours, "wb", buffering=0)
        self._send(warmth)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def start(self, first: tuple[str, ...], seed: int) -> None:
        self._send(Turn(Path(self.journal.name), first, seed))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._orders.close()
        self.journal.close()

    def _send(self, order: object) -> None:
        with suppress(BrokenPipeError):  # it has said why
            pickle.dump(order, self._orders)


class _Files:
    """All that any run has read, and the suite files that there are.

    In a run, only other content than it has read counts as a save, since its own programs may write a file anew.
    """

    def __init__(self, paths: Sequence[str], other_files: Sequence[Path]) -> None:
        self._paths, self._other_files = paths, [str(file.absolute()) for file in other_files]
        self._stamps: dict[str, Stamp] = {}
        self._generated: set[str] = set()
        self._digests: dict[str, str] = {}  # as the latest run has read them
        self._checked: dict[str, Stamp] = {}  # the stamps with which they still held that
        self._suites, self._listed_at = set[str](), 0.0

    @property
    def count(self) -> int:
        return sum(map(bool, self._stamps.values()))

    def begin_run(self) -> None:
        self._digests, self._checked, self._suites = {}, {}, self._listing()
        for file in self._other_files:
            self.note(file, digest_of_file(file))

    def note(self, file: str, digest: str) -> None:
        if digest == GENERATED:
            self._generated.add(file)
            self._stamps.pop(file, None)
            self._digests.pop(file, None)
        elif file not in self._generated and not (digest == USED and is_installed(file)):
            self._stamps[file] = None
            if digest != USED:
                self._digests.setdefault(file, digest)

    def outdated(self) -> str | None:
        """A file that no longer holds what the run has read."""
        for file, digest in self._digests.items():
            if (stamp := stamp_of(file)) != self._checked.get(file, ()):
                if digest_of_file(file) != digest:
                    return file
                self._checked[file] = stamp
        return self._new_or_gone()

    def end_run(self) -> None:
        self._stamps = self._stamps_now()

    def saved_since_run(self) -> str | None:
        return next((file for file, stamp in self._stamps.items() if stamp_of(file) != stamp), self._new_or_gone())

    def settle(self) -> None:
        """Wait until no file has changed for a moment."""
        stamps = None
        while stamps != (stamps := self._stamps_now()):
            time.sleep(_SETTLING)

    def _stamps_now(self) -> dict[str, Stamp]:
        return {file: stamp_of(file) for file in self._stamps}

    def _new_or_gone(self) -> str | None:
        """A suite file."""
        if time.monotonic() < self._listed_at + _LISTING_TICK:
            return None
        if differing := (self._listing() ^ self._suites) - self._generated:
            self._listed_at = 0  # so that it is found again
        return min(differing, default=None)

    def _listing(self) -> set[str]:
        self._listed_at = time.monotonic()
        with suppress(UsageError, OSError):  # the run says what is wrong with the paths
            return set(map(str, suite_files(self._paths)))
        return set()
