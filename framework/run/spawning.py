"""Start the process of a worker. This imports little, so that one can start before the runner has loaded NumPy."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

from . import capture


class Spawned:
    """A worker that waits for its first order, and the runner's ends of its pipes and files."""

    def __init__(self, wrapper: Sequence[str] = (), folder: str | None = None) -> None:
        self.output, self.stacks = capture.capture_file(), capture.capture_file()
        # Its input closes when this process ends, in whatever way. It then kills the worker and all that it started.
        self._sentinel = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0
        )
        their_orders, orders = os.pipe()
        self.replies, their_replies = os.pipe()
        theirs = their_orders, their_replies, self.stacks.fileno()
        self.process = subprocess.Popen(
            [*wrapper, sys.executable, "-P", "-u", "-m", f"{__package__}.worker", *map(str, theirs)],
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            pass_fds=theirs,
            cwd=folder,
            process_group=self._sentinel.pid,
        )
        os.close(their_orders)
        os.close(their_replies)
        os.set_blocking(self.replies, False)
        self.orders = os.fdopen(orders, "wb")

    def dismiss(self) -> None:
        """An idle worker now exits by itself, so that the suites' own clean-up runs."""
        with contextlib.suppress(BrokenPipeError):
            self.orders.close()

    def wait(self, seconds: float) -> None:
        """Until it has exited, at most so long. Popen's own timeout would sleep up to 50 ms past the exit."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.002)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._sentinel.pid, signal.SIGKILL)
        self.process.kill()  # it may have left the group
        self.process.wait()
        self._sentinel.communicate()
        self.dismiss()
        self.output.close()
        self.stacks.close()
        os.close(self.replies)


_ahead: list[Spawned] = []


@contextlib.contextmanager
def one_started_ahead() -> Iterator[None]:
    """The block's first worker starts now, and imports kerncheck while the runner does."""
    with contextlib.suppress(OSError):  # whoever needs a worker meets that again, and explains it
        _ahead.append(Spawned())
    try:
        yield
    finally:
        while _ahead:
            _ahead.pop().kill()


def spawn(wrapper: Sequence[str], folder: str | None) -> Spawned:
    return _ahead.pop() if _ahead and not (wrapper or folder) else Spawned(wrapper, folder)
