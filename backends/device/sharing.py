"""Put a launch's arrays into buffers. Views of one output that overlap get the same memory."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.history import history_of, owner_of
from kerncheck.framework.conditions import Condition, Stress
from kerncheck.framework.errors import UsageError
from kerncheck.framework.launch_context import LaunchContext

from .arrays import Output
from .buffer import Buffer, View
from .layout import Layout
from .memory import Allocator, Memory
from .placing import Need


@dataclass(eq=False)
class HostArray:
    name: str
    values: Array
    layout: Layout
    is_writable: bool
    over_aligned: bool = False

    @property
    def address(self) -> int:
        return int(self.values.__array_interface__["data"][0])

    def is_same_as(self, other: "HostArray") -> bool:
        """The same elements, seen in the same way."""
        if self.layout != other.layout:
            return False
        if self.values is other.values:
            return True
        return self.overlaps(other) and (self.address, self.values.strides) == (other.address, other.values.strides)

    def overlaps(self, other: "HostArray") -> bool:
        owner = owner_of(self.values)
        is_one_output = isinstance(owner, Output) and owner is owner_of(other.values)
        return is_one_output and np.shares_memory(self.values, other.values)


def uploaded(arrays: Sequence[HostArray], allocator: Allocator, context: LaunchContext) -> list[View]:
    """A view for each of these arrays, which holds its values."""
    views: dict[HostArray, View] = {}
    for group in _groups(arrays):
        if all(group[0].is_same_as(other) for other in group[1:]):
            views |= dict.fromkeys(group, _in_own_buffer(group, allocator, context))
        elif any(array.is_writable for array in group):
            views |= _in_shared_buffer(group, allocator, context)
        else:  # no kernel can tell copies from these
            views |= {array: _in_own_buffer([array], allocator, context) for array in group}
    return [views[array] for array in arrays]


def in_place(arrays: Sequence[HostArray], kernel: str, stress: Stress) -> Sequence[HostArray]:
    """Under that condition, one new output takes an input's values, and is also passed in its place."""
    for target, source in itertools.permutations(arrays, 2):
        history = history_of(target.values)
        is_new_output = target.is_writable and history and history.poison_seed is not None and not history.was_launched
        if not is_new_output or source.is_writable or source.layout != target.layout or source.overlaps(target):
            continue
        words = f"`{target.name}` is the same memory as `{source.name}`"
        if target.values.size and stress.meets(Condition.IN_PLACE, words, (kernel, target.name, source.name)):
            target.values[...] = source.values
            return [replace(array, values=target.values) if array.is_same_as(source) else array for array in arrays]
    return arrays


def _groups(arrays: Sequence[HostArray]) -> list[list[HostArray]]:
    """Arrays that overlap, directly or through others. The rest stay apart, so that each has guards of its own."""
    by_owner: dict[int, list[list[HostArray]]] = {}  # so that a long table of pointers is not compared pair by pair
    for array in arrays:
        owner = owner_of(array.values)
        groups = by_owner.setdefault(id(owner if isinstance(owner, Output) else array.values), [])
        met = [group for group in groups if any(array.is_same_as(other) or array.overlaps(other) for other in group)]
        groups[:] = [group for group in groups if group not in met]
        groups.append([*(other for group in met for other in group), array])
    return [group for groups in by_owner.values() for group in groups]


def _in_own_buffer(twins: Sequence[HostArray], allocator: Allocator, context: LaunchContext) -> View:
    array, layout = twins[0], twins[0].layout
    may_adopt = any(twin.is_writable for twin in twins) and not context.stress.trial
    memory = _adopted(array, allocator) if may_adopt else None
    need = Need.of(array.name, layout, any(twin.over_aligned for twin in twins))
    if memory:
        need = need._replace(guard_bytes=(memory.size - need.size) // 2)
    view = Buffer(allocator, need, context, memory).view(layout)
    if not memory:
        view.write(array.values)
    return view


def _adopted(array: HostArray, allocator: Allocator) -> Memory | None:
    """The array's own memory, if it is the whole of a large output whose old values will not be asked for."""
    owner, history = owner_of(array.values), history_of(array.values)
    if not (isinstance(owner, Output) and owner.with_margins is not None and history) or history.was_validated:
        return None
    is_whole = array.values.flags.c_contiguous and array.values.nbytes == owner.nbytes and not array.layout.has_gaps
    has_room = owner.with_margins.size >= owner.nbytes + 2 * array.layout.guard_bytes
    return allocator.adopt(owner.with_margins) if is_whole and has_room and allocator.has_guard_bands else None


def _in_shared_buffer(
    group: Sequence[HostArray], allocator: Allocator, context: LaunchContext
) -> dict[HostArray, View]:
    first = min(group, key=lambda array: array.address)
    for array in group:
        if array.layout.has_gaps or not array.values.flags.c_contiguous:
            raise _cannot_share(group, f"`{array.name}` is padded or not contiguous")
    size = max(array.address + array.values.nbytes for array in group) - first.address
    over_aligned = any(array.over_aligned for array in group)
    guard_bytes = max(array.layout.guard_bytes for array in group)
    buffer = Buffer(allocator, Need(first.name, size, first.layout.dtype, over_aligned, guard_bytes), context)
    views = {}
    for array in group:
        distance, alignment = array.address - first.address, buffer.memory.alignment
        if distance % alignment:
            obstacle = f"they start {distance:,} bytes apart, and this device needs a multiple of {alignment}"
            raise _cannot_share([first, array], obstacle)
        views[array] = buffer.view(array.layout, distance)
        views[array].write(array.values)
    return views


def _cannot_share(arrays: Sequence[HostArray], obstacle: str) -> UsageError:
    names = " and ".join(f"`{array.name}`" for array in arrays)
    return UsageError(
        f"{names} overlap, so they have to be the same memory, but {obstacle}. "
        "Pass the whole array for each, and an offset as a number."
    )
