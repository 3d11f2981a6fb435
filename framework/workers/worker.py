"""The program of a worker process. Its arguments are the descriptors for its orders, replies, stacks and flag."""

import os
import sys

from ..host.process import in_launch, loading_kerncheck

if __name__ == "__main__":
    orders, replies, stacks, in_launch.descriptor = descriptors = list(map(int, sys.argv[1:]))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    for stream in sys.stdout, sys.stderr:  # as the runner reads them, whatever the terminal takes
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    with loading_kerncheck():
        from .serving import serve
    serve(os.fdopen(orders, "rb"), os.fdopen(replies, "wb"), stacks)
