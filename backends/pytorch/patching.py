"""Replace another library's methods or settings for a while."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

Methods = dict[tuple[Any, str], Any]  # by their owners, such as classes or modules, and their names


@contextmanager
def replaced(methods: Mapping[tuple[Any, str], Any]) -> Iterator[None]:
    """Inside the block each owner has its new method, in all threads. Blocks may nest."""
    originals = {(owner, name): vars(owner).get(name) for owner, name in methods}
    for (owner, name), method in methods.items():
        setattr(owner, name, method)
    try:
        yield
    finally:
        for (owner, name), original in originals.items():
            if original:
                setattr(owner, name, original)
            else:
                delattr(owner, name)


@contextmanager
def switched_off(switches: Sequence[tuple[Any, str]]) -> Iterator[None]:
    """Each is an owner in `torch.backends`, and the name of a flag."""
    import torch

    were_on = [switch for switch in switches if getattr(*switch)]

    def turn(is_on: bool) -> None:
        with torch.backends.__allow_nonbracketed_mutation():  # noqa: SLF001 - PyTorch's test tools lock the switches
            for switch in were_on:
                setattr(*switch, is_on)

    turn(False)
    try:
        yield
    finally:
        turn(True)
