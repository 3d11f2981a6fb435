"""Read the ids of `--filter-id` and the fraction of `--shard`."""

import re
import sys
from collections.abc import Iterable

from ..errors import UsageError

_ELLIPSIS = re.compile(r"(^|,)\s*\.\.\.\s*(,|$)")  # with its commas, which separate no items
_ONE_ID = re.compile(r"\d{1,19}")
_DASHED = re.compile(r"(\d{1,19})\s*-\s*(\d{1,19})")
_DOTTED = re.compile(r"(\d{0,19})(?:\s*…\s*(\d{0,19}))+")  # either end may be open
_SHARD = re.compile(r"(\d{1,6})\s*/\s*(\d{1,6})")


def parse_ids(text: str | None) -> list[range]:
    """`3,7`, `3-7`, `3,...,7`, `...,7` or `3,...`, as ascending ranges that do not overlap. None is all ids."""
    if text is None:
        return [range(sys.maxsize)]
    spans = []
    for item in map(str.strip, _ELLIPSIS.sub("…", text).split(",")):
        if _ONE_ID.fullmatch(item):
            first = last = int(item)
        elif ends := _DASHED.fullmatch(item) or _DOTTED.fullmatch(item):
            first, last = int(ends[1] or 0), int(ends[2] or sys.maxsize)
        else:
            raise UsageError(f"--filter-id: cannot read {text!r}. Write ids and ranges, as in 3,7 or 3-7 or 3,...,7.")
        if last < first:
            raise UsageError(f"--filter-id: the range from {first} to {last} is empty. Put the smaller id first.")
        spans.append(range(first, last + 1))
    return _merged(spans)


def parse_shard(text: str | None) -> tuple[int, int]:
    """Which part, from 1, and of how many. None is the whole."""
    if text is None:
        return 1, 1
    if found := _SHARD.fullmatch(text.strip()):
        part, parts = int(found[1]), int(found[2])
        if 1 <= part <= parts:
            return part, parts
    raise UsageError(f"--shard: cannot use {text!r}. Write I/N with I from 1 to N, as in 2/4.")


def _merged(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged
