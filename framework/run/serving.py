"""What a worker does.

It reads pickled orders: first the settings, then batches of ids. It answers in lines, each a `Reply` and then JSON.
"""

import faulthandler
import functools
import json
import os
import pickle
import signal
import time
from collections.abc import Sequence
from typing import IO

from .. import attempt, provenance, relay, watching
from ..backend import Backend, connect_backends, device_names, device_turns
from ..conditions import Trial
from ..declare.collect import collect
from ..enums import BROKEN, FAILING, Weakness
from ..errors import UsageError
from ..settings import Settings
from . import capture
from .replies import DUMP_STACK, Reply
from .wrapped import Execute, executing

_BATCH_SECONDS = 0.2  # the rest of a slow batch goes back, for other workers to share


def serve(orders: IO[bytes], replies: IO[bytes], stacks: int) -> None:
    say = functools.partial(_say, replies)
    settings, only_imports = pickle.load(orders)
    relay.open_inbox()
    watching.watch()
    _dump_stacks_to(stacks)
    try:
        try:
            catalog = collect(settings.paths, settings.pythonpath, lambda file: say(Reply.IMPORTING, str(file)))
        finally:
            say(Reply.IMPORTED)
        if only_imports:
            return
        provenance.follow(catalog.folder, lambda digests: say(Reply.SOURCES, digests))
        backends = connect_backends(settings)
        run_case = executing(catalog, backends, settings)
    except UsageError as error:
        say(Reply.GREETING, {"error": str(error)})
        return
    _dump_stacks_to(stacks)  # again, because drivers install handlers of their own
    capture.take(1)
    on_gpu = any(backend.device and backend.device.is_gpu for backend in backends)
    found = {"devices": device_names(backends), "turns": device_turns(backends, settings.devices), "on_gpu": on_gpu}
    say(Reply.GREETING, {"suites": catalog.fingerprint(), **found})
    attempt.hear_backend = functools.partial(say, Reply.BACKEND)
    output = os.dup(1)
    while orders.peek(1):  # type: ignore[attr-defined]
        settings, ids = pickle.load(orders)
        _run_batch(run_case, backends, settings, ids, replies, output)


def _dump_stacks_to(descriptor: int) -> None:
    faulthandler.disable()
    faulthandler.enable(descriptor)
    faulthandler.register(DUMP_STACK, descriptor)


def _run_batch(
    run_case: Execute,
    backends: Sequence[Backend],
    settings: Settings,
    ids: Sequence[int],
    replies: IO[bytes],
    output: int,
) -> None:
    deadline = time.monotonic() + _BATCH_SECONDS

    def announce(trial: Trial) -> None:
        _say(replies, Reply.TRIAL, [trial.condition, trial.words])

    for case_id in ids:
        result = run_case(case_id, settings, announce)
        signal.alarm(0)  # one that the case has set would end the next
        for standard in 1, 2:  # the case may have closed or redirected them
            os.dup2(output, standard)
        printed, failing = capture.take(output), result.status in FAILING
        result.output = (result.output or printed) if failing else ""
        is_last = case_id == ids[-1] or time.monotonic() > deadline or (failing and settings.stop_on_error)
        state = Reply.IDLE if is_last else Reply.MORE
        has_left_work = any(remark.kind == Weakness.LEFT_RUNNING for remark in result.weak)
        if has_left_work or (result.status in BROKEN and any(backend.is_lost() for backend in backends)):
            state = Reply.RETIRING
        _reply(replies, state, result.to_line())
        if state is not Reply.MORE:
            return


def _say(replies: IO[bytes], kind: Reply, content: object = None) -> None:
    if not relay.is_child():
        _reply(replies, kind, f"{json.dumps(content)}\n".encode())


def _reply(replies: IO[bytes], kind: Reply, line: bytes) -> None:
    replies.write(kind + line)
    replies.flush()
