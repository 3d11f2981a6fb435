"""Where a buffer lies under the conditions `fenced` and `unaligned`."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.conditions import Condition, Stress

from . import fences
from .fences import Fence
from .memory import GUARD_BYTES, Allocator, Memory, Placement, aligned_bytes

_PLACING = Condition.FENCED, Condition.UNALIGNED
_VECTOR_ALIGNMENT = 64


class Place(NamedTuple):
    placement: Placement
    memory: Memory | None = None  # or any will do
    fence: Fence | None = None


def harsh_place(
    allocator: Allocator, size: int, dtype: np.dtype[Any], stress: Stress, seed: int, over_aligned: bool
) -> Place | None:
    """None if the usual place will do. An `over_aligned` pointer's type may demand more than its elements do."""
    if not any(stress.wants(condition) or stress.condition is condition for condition in _PLACING):
        return None
    if not (sample := allocator.adopt(aligned_bytes(1))):
        for condition in _PLACING:
            stress.cannot_meet(condition, "the device does not work in the host's memory")
        return None
    alignment = sample.alignment
    if alignment > 1:
        stress.cannot_meet(Condition.UNALIGNED, "the API aligns every buffer")
    elif over_aligned or Condition.UNALIGNED in stress.excused:
        alignment = _VECTOR_ALIGNMENT
    elif stress.meets(Condition.UNALIGNED, "pointers aligned only to their element"):
        # The shifts differ, or a kernel that aligns one pointer would find the others aligned too.
        return Place(Placement(GUARD_BYTES + dtype.alignment * (1 + 2 * (seed % 4))))

    if not fences.ARE_AVAILABLE:
        stress.cannot_meet(Condition.FENCED, "it needs Linux on x86-64 or AArch64")
        return None
    if alignment > 1 and not size:  # the API may have no empty buffer
        return None
    total = size + GUARD_BYTES + -(size + GUARD_BYTES) % mmap.PAGESIZE
    if stress.meets(Condition.FENCED, "each buffer ends at a page that cannot be read", "end"):
        slack = -size % alignment
        return _fenced(allocator, Placement(total - size - slack, slack), total)
    if stress.meets(Condition.FENCED, "each buffer starts at a page that cannot be read", "start"):
        return _fenced(allocator, Placement(0, total - size), total)
    return None


def _fenced(allocator: Allocator, placement: Placement, total: int) -> Place:
    fence = Fence(total)
    return Place(placement, allocator.adopt(fence.inside), fence)
