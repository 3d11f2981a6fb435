"""Replace another library's methods for a while."""

from collections.abc import Iterator, Mapping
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
