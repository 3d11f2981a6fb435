"""What makes a process of ours quick to start and to exit. This imports little, so that it can come first."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_kerncheck() -> Iterator[None]:
    """Around the first imports of kerncheck and NumPy, and never around the user's.

    What they make lives as long as the process, so the collector is spared it, now and at the exit.
    """
    # NumPy's BLAS threads spin for 2^28 cycles after the import and after each product, on cores that workers need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
