"""Where a buffer lies under the conditions `fenced` and `unaligned`."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.conditions import Condition, Stress

from . import fences
from .fences import Fence
from .layout import Layout
from .memory import GUARD_BYTES, Allocator, Memory, Placement, aligned_bytes

_PLACING = Condition.FENCED, Condition.UNALIGNED
_VECTOR_ALIGNMENT = 64


class Place(NamedTuple):
    placement: Placement
    memory: Memory | None = None  # or any will do
    fence: Fence | None = None  # in the host's memory
    fatal_side: str = ""  # where a touch is a DeviceFault


class Need(NamedTuple):
    """What a buffer is for. An `over_aligned` pointer's type may demand more than its elements do."""

    name: str
    size: int
    dtype: np.dtype[Any]
    over_aligned: bool
    guard_bytes: int

    @classmethod
    def of(cls, name: str, layout: Layout, over_aligned: bool = False) -> "Need":
        return cls(name, layout.nbytes, layout.dtype, over_aligned, layout.guard_bytes)


def harsh_place(allocator: Allocator, need: Need, stress: Stress, seed: int) -> Place | None:
    """None if the usual place will do."""
    if not any(stress.wants(condition) or stress.condition is condition for condition in _PLACING):
        return None
    if allocator.has_fences:
        alignment = allocator.promised_alignment
    elif sample := allocator.adopt(aligned_bytes(1)):
        alignment = sample.alignment
    else:
        for condition in _PLACING:
            stress.cannot_meet(condition, "the device does not work in the host's memory, or is under a sanitizer")
        return None
    if alignment > 1:
        stress.cannot_meet(Condition.UNALIGNED, "the API aligns every buffer")
    elif need.over_aligned or Condition.UNALIGNED in stress.excused:
        alignment = _VECTOR_ALIGNMENT
    elif stress.meets(Condition.UNALIGNED, "pointers aligned only to their element"):
        # The shifts differ, or a kernel that aligns one pointer would find the others aligned too.
        return Place(Placement(GUARD_BYTES + need.dtype.alignment * (1 + 2 * (seed % 4)), GUARD_BYTES))

    if alignment > 1 and not need.size:  # the API may have no empty buffer
        return None
    total = need.size + GUARD_BYTES + -(need.size + GUARD_BYTES) % mmap.PAGESIZE
    slack = -need.size % alignment
    sides = _Sides(total, Placement(total - need.size - slack, slack), Placement(0, total - need.size))
    if allocator.has_fences:
        return _fenced_on_device(allocator, sides, need.name, stress)
    return _fenced_on_host(allocator, sides, stress)


class _Sides(NamedTuple):
    """The two places of a buffer in fenced memory."""

    total: int
    at_end: Placement
    at_start: Placement


def _fenced_on_host(allocator: Allocator, sides: _Sides, stress: Stress) -> Place | None:
    if not fences.are_available():
        stress.cannot_meet(Condition.FENCED, "it needs Linux, and in some sandboxes a C compiler")
        return None
    for verb, placement in ("ends", sides.at_end), ("starts", sides.at_start):
        if stress.meets(Condition.FENCED, f"each buffer {verb} at a page that cannot be read", verb):
            fence = Fence(sides.total)
            return Place(placement, allocator.adopt(fence.inside), fence)
    return None


def _fenced_on_device(allocator: Allocator, sides: _Sides, name: str, stress: Stress) -> Place | None:
    """A device does not say which address it was, so each argument has its own trials."""
    if stress.meets(Condition.FENCED, f"`{name}` ends at a page that cannot be read", (name, "end")):
        return Place(sides.at_end, allocator.allocate_fenced(sides.total, at_end=True), fatal_side="past the end")
    if stress.meets(Condition.FENCED, f"`{name}` starts at a page that cannot be read", (name, "start")):
        memory = allocator.allocate_fenced(sides.total, at_end=False)
        return Place(sides.at_start, memory, fatal_side="before the start")
    return None
