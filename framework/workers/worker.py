"""The program of a worker process. Its arguments are the descriptors for its orders, replies and stacks."""

import os
import sys

from ..host.process import loading_kerncheck

if __name__ == "__main__":
    orders, replies, stacks = descriptors = list(map(int, sys.argv[1:]))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    for stream in sys.stdout, sys.stderr:  # as the runner reads them, whatever the terminal takes
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    with loading_kerncheck():
        from .serving import serve
    serve(os.fdopen(orders, "rb"), os.fdopen(replies, "wb"), stacks)
