"""The global random generators, for code that has to draw the same numbers twice. This does not import PyTorch."""

import functools
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np


def saved_generators() -> Callable[[], None]:
    """A function that puts them back as they are now. That of a lost GPU cannot be reached, and is passed over."""
    steps: list[Callable[[], object]] = []
    with suppress(RuntimeError):
        steps.extend(_restoring_steps())

    def restore() -> None:
        with suppress(RuntimeError):
            for step in steps:
                step()

    return restore


@contextmanager
def same_draws() -> Iterator[None]:
    """The next block finds them as this one did."""
    restore = saved_generators()
    try:
        yield
    finally:
        restore()


def _restoring_steps() -> Iterator[Callable[[], object]]:
    yield functools.partial(random.setstate, random.getstate())
    yield functools.partial(np.random.set_state, np.random.get_state())  # noqa: NPY002
    if not (torch := sys.modules.get("torch")):
        return
    yield functools.partial(torch.set_rng_state, torch.get_rng_state())
    if (cuda := torch.cuda).is_initialized():
        yield functools.partial(cuda.set_rng_state, cuda.get_rng_state())
    else:  # nothing has been drawn there yet
        yield lambda: cuda.is_initialized() and cuda.manual_seed_all(cuda.initial_seed())
