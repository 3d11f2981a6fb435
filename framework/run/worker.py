"""The program of a worker process.

It reads pickled orders: first the settings, then batches of ids. It answers in lines: first a greeting, then a record
as soon as each case ends, behind one byte that says what comes next.
"""

import faulthandler
import json
import os
import pickle
import signal
import sys
import time
from collections.abc import Sequence
from typing import IO

from ..backend import Backend, connect_backends, device_names
from ..declare.catalog import Catalog
from ..declare.collect import collect
from ..enums import BROKEN, FAILING
from ..errors import UsageError
from ..settings import Settings
from . import capture
from .execute import execute

MORE, IDLE, RETIRING = b"+", b".", b"!"
DUMP_STACK = signal.SIGURG  # no driver takes this one; LLVM takes SIGUSR1

_BATCH_SECONDS = 0.2  # the rest of a slow batch goes back, for other workers to share


def serve(orders: IO[bytes], replies: IO[bytes], stacks: int) -> None:
    settings = pickle.load(orders)
    try:
        catalog = collect(settings.paths)
        backends = connect_backends(settings)
    except UsageError as error:
        _reply(replies, f"{json.dumps({'error': str(error)})}\n".encode())
        return
    faulthandler.enable(stacks)  # only now, because drivers install handlers of their own
    faulthandler.register(DUMP_STACK, stacks)
    capture.take(1)
    greeting = {
        "suites": catalog.fingerprint(),
        "devices": device_names(backends),
        "on_gpu": any(backend.device and backend.device.is_gpu for backend in backends),
    }
    _reply(replies, f"{json.dumps(greeting)}\n".encode())
    while orders.peek(1):  # type: ignore[attr-defined]
        settings, ids = pickle.load(orders)
        _run_batch(catalog, backends, settings, ids, replies)


def _run_batch(
    catalog: Catalog, backends: Sequence[Backend], settings: Settings, ids: Sequence[int], replies: IO[bytes]
) -> None:
    process, deadline = os.getpid(), time.monotonic() + _BATCH_SECONDS
    for case_id in ids:
        result = execute(catalog.case(case_id), settings)
        if os.getpid() != process:
            os._exit(0)  # a child that the case forked
        output, failing = capture.take(1), result.status in FAILING
        result.output = output if failing else ""
        is_last = case_id == ids[-1] or time.monotonic() > deadline or (failing and settings.stop_on_error)
        state = IDLE if is_last else MORE
        if result.status in BROKEN and any(backend.is_lost() for backend in backends):
            state = RETIRING
        _reply(replies, state + result.to_line())
        if state != MORE:
            return


def _reply(replies: IO[bytes], line: bytes) -> None:
    replies.write(line)
    replies.flush()


if __name__ == "__main__":
    descriptors = list(map(int, sys.argv[1:]))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    serve(os.fdopen(descriptors[0], "rb"), os.fdopen(descriptors[1], "wb"), descriptors[2])
