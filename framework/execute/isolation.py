"""No case changes another, and nothing that a case starts fails unseen."""

import concurrent.futures
import contextlib
import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from multiprocessing.pool import ApplyResult
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any, NoReturn, TextIO, TypeVar

from ..case import attempt, relay
from ..checks.outputs import renew_shared_outputs
from ..declare.collect import neighbourhoods
from ..declare.suite import Test
from ..host.places import is_users, located, working_folder_kept
from ..host.process import raw_environment, standard_floating_point
from ..model.enums import Weakness
from ..model.records import Failure, Remark

T = TypeVar("T")

# No case changes another: what a case may change in its process is put back when it ends.


def run_isolated(test: Test, work: Callable[[], T]) -> T:
    """`work` starts in the state that the import of its suite has left."""
    variables = raw_environment().copy()
    streams = sys.stdout, sys.stderr
    if test.root:
        neighbourhoods.enter(test.root)
    renew_shared_outputs()
    try:
        with working_folder_kept() as here, standard_floating_point(), warnings.catch_warnings():
            if test.folder and test.folder != here:
                os.chdir(test.folder)
            return copy_context().run(work)  # NumPy keeps its error state in the context
    finally:
        sys.stdout, sys.stderr = _reopened(streams[0], 1), _reopened(streams[1], 2)
        if raw_environment() != variables:
            for name in raw_environment().keys() - variables.keys():
                del os.environb[name]
            os.environb.update(variables)


@functools.cache
def refuse_quiet_exit() -> None:
    """For cases that run in the runner's own process, where `os._exit(0)` would end the whole run as a pass."""
    process, leave = os.getpid(), os._exit

    def leave_loudly(status: int) -> NoReturn:
        if os.getpid() == process and attempt.current:
            os.write(2, f"{attempt.current.name} has ended the run with os._exit({status}).\n".encode())
            status = 1
        leave(status)

    os._exit = leave_loudly


def _reopened(stream: TextIO, descriptor: int) -> TextIO:
    try:
        if not stream.closed:
            return stream
    except ValueError:  # its buffer was detached
        pass
    return open(descriptor, "w", buffering=1, encoding=stream.encoding, errors="backslashreplace", closefd=False)


# What fails in a case's threads and child processes fails that case.
#
# Python tells nobody of a future, a pool's task or a process whose outcome is never looked at. So their classes are
# wrapped, once, to note which ones the user's code starts, and which ones it asks about.

_SECONDS_TO_END = 1  # for what is still running when its case is over

Job = threading.Thread | BaseProcess | Future[Any] | ApplyResult[Any]
Note = Callable[["Background", Job, FrameType], None]

_stray_processes: set[int | None] = set()


class Background:
    """The work that one execution of a case does apart from its own thread. `fail` gets each error in it."""

    running: "Background | None" = None

    def __init__(self, fail: Callable[[BaseException], None]) -> None:
        self.jobs: dict[Job, str] = {}  # each with the place where it was started, until the case asks how it went
        self._fail = fail

    def __enter__(self) -> "Background":
        _watch_jobs()
        relay.receive()  # from before this case
        self._outer = Background.running, threading.excepthook, sys.unraisablehook
        Background.running, threading.excepthook, sys.unraisablehook = self, self._in_thread, self._in_callback
        return self

    def __exit__(self, *error: object) -> None:
        Background.running, threading.excepthook, sys.unraisablehook = self._outer

    def wait(self) -> None:
        """Give the jobs a moment to end."""
        deadline = time.monotonic() + _SECONDS_TO_END
        for job in list(self.jobs):
            _has_ended(job, max(0, deadline - time.monotonic()))

    def hear_children(self) -> None:
        state = attempt.active()
        for message in relay.receive():
            if message["process"] in _stray_processes:
                continue
            if "failure" in message:
                state.add_failure(Failure(**message["failure"]))
            elif "empty_check" in message:
                state.add_empty_check(Failure(**message["empty_check"]))
            elif "remark" in message:
                state.add_remark(Remark(**message["remark"]))
            else:
                state.checks += 1

    def finish(self) -> None:
        self.wait()
        self.hear_children()
        for job, where in list(self.jobs.items()):
            if not _has_ended(job, 0):
                _abandon(job, where)
            elif not attempt.active().failures and (error := _error_of(job, where)):
                self._fail(error)

    def _in_thread(self, arguments: threading.ExceptHookArgs) -> None:
        if arguments.thread in attempt.stray_threads:
            text = f"A thread that an earlier case left running has failed: {arguments.exc_value}"
            assert attempt.current
            attempt.current.add_remark(Remark(Weakness.LEFT_RUNNING, attempt.clipped(text, 400)))
        elif arguments.exc_value and not isinstance(arguments.exc_value, SystemExit):
            self._fail(arguments.exc_value)

    def _in_callback(self, arguments: Any) -> None:
        """Python can only print an error in a function that native code has called."""
        if isinstance(arguments.exc_value, AssertionError) and attempt.is_in_case():
            self._fail(arguments.exc_value)
        else:
            self._outer[2](arguments)


def _has_ended(job: Job, seconds: float) -> bool:
    if isinstance(job, Future):
        return job.cancelled() or bool(concurrent.futures.wait([job], seconds).done)
    if isinstance(job, ApplyResult):
        job.wait(seconds)
        return job.ready()
    try:
        job.join(seconds)
        return not job.is_alive()
    except (ValueError, RuntimeError, AssertionError):  # it is closed, or it never started
        return True


def _error_of(job: Job, where: str) -> BaseException | None:
    """Of a job that has ended. A thread has reported its own."""
    try:
        if isinstance(job, Future):
            return job.exception()
        if isinstance(job, ApplyResult):
            job.get()
    except Exception as error:
        return error
    with contextlib.suppress(ValueError):  # it is closed
        if isinstance(job, BaseProcess) and job.exitcode:
            return ChildProcessError(f"The process that {where} started has ended with code {job.exitcode}.")
    return None


def _abandon(job: Job, where: str) -> None:
    text = "This was still running when its case ended, so a failure in it would be lost. Wait for it, or stop it."
    attempt.remark(Weakness.LEFT_RUNNING, text, where)
    if isinstance(job, threading.Thread):
        attempt.stray_threads.add(job)
    elif isinstance(job, BaseProcess):
        _stray_processes.add(job.pid)


@functools.cache
def _watch_jobs() -> None:
    _before(threading.Thread, ["start"], _note_direct_start)
    _before(BaseProcess, ["start"], _note_direct_start)
    _before(BaseProcess, ["exitcode", "terminate", "kill"], _note_look)
    _before(Future, ["__init__"], _note_task)
    _before(Future, ["result", "exception", "cancel"], _note_look)
    _before(ApplyResult, ["__init__"], _note_task)
    _before(ApplyResult, ["get", "successful"], _note_look)


def _before(owner: type, names: list[str], note: Note) -> None:
    for name in names:
        member = vars(owner)[name]
        setattr(
            owner, name, property(_noting(member.fget, note)) if isinstance(member, property) else _noting(member, note)
        )


def _noting(function: Any, note: Note) -> Callable[..., Any]:
    @functools.wraps(function)
    def noting(job: Job, /, *arguments: Any, **keywords: Any) -> Any:
        if Background.running and attempt.is_in_case():
            note(Background.running, job, sys._getframe(1))
        return function(job, *arguments, **keywords)

    return noting


def _note_direct_start(background: Background, job: Job, caller: FrameType) -> None:
    """The threads and processes of a pool or a library may idle on, and serve later cases."""
    if is_users(caller.f_code.co_filename):
        background.jobs[job] = located(caller.f_code.co_filename, caller.f_lineno)


def _note_look(background: Background, job: Job, caller: FrameType) -> None:
    """Its outcome is then the case's own business. Letting go also frees what a future holds."""
    background.jobs.pop(job, None)


def _note_task(background: Background, job: Job, caller: FrameType) -> None:
    while caller.f_globals.get("__name__", "").startswith(("concurrent.", "multiprocessing.")) and caller.f_back:
        caller = caller.f_back
    _note_direct_start(background, job, caller)
