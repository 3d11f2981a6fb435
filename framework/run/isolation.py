"""No case changes another: what a case may change in its process is put back when it ends."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, NoReturn, TextIO

from .. import attempt
from ..checks.history import renew_shared_outputs
from ..declare.importing import neighbourhoods
from ..declare.suite import Test
from ..floating_point import standard_floating_point
from ..places import working_folder_kept


def run_isolated(test: Test, work: Callable[[], None]) -> None:
    """`work` starts in the state that the import of its suite has left."""
    environment: Any = os.environ
    variables = environment._data.copy()  # decoding them all would take as long as a small case
    streams = sys.stdout, sys.stderr
    if test.root:
        neighbourhoods.enter(test.root)
    renew_shared_outputs()
    try:
        with working_folder_kept() as here, standard_floating_point(), warnings.catch_warnings():
            if test.folder and test.folder != here:
                os.chdir(test.folder)
            copy_context().run(work)  # NumPy keeps its error state in the context
    finally:
        sys.stdout, sys.stderr = _reopened(streams[0], 1), _reopened(streams[1], 2)
        if environment._data != variables:
            for name in environment._data.keys() - variables.keys():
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
