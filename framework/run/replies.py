"""What a worker and its runner agree on."""

import signal
from enum import Enum

DUMP_STACK = signal.SIGURG  # no driver takes this one; LLVM takes SIGUSR1


class Reply(bytes, Enum):
    """The first byte of each line that a worker sends. JSON follows it."""

    IMPORTING = b"<"  # a suite file
    IMPORTED = b">"  # all of them, or as many as could be
    GREETING = b"="  # what it has found, or an error
    SOURCES = b"#"  # files that it has read
    BACKEND = b"@"  # the running case is about to use its device
    TRIAL = b"?"  # the running case goes on under a condition
    # The record of a case, and what comes next:
    MORE = b"+"
    IDLE = b"."
    RETIRING = b"!"
