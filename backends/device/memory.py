"""Memory on a device, from plain bytes up to an array between guard bands.

An `Allocator` gives `Memory`. A `Buffer` takes some, and surrounds the bytes that a kernel may use with guard bands, or
under a condition puts them somewhere harsher. A `View` is one array in a buffer.
"""

import functools
import math
import mmap
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.checks.elements import Array, bits, is_float
from kerncheck.framework.checks.outputs import noise
from kerncheck.framework.model.conditions import Condition, Stress
from kerncheck.framework.model.errors import UsageError

from .fences import Fence, HostFence
from .layout import GUARD_BYTES, Box, Layout, Piece, StridedLayout

# Plain bytes on a device, and where they come from.

_HOST_ALIGNMENT = 256  # enough for any vector type
_LARGEST_POOLED = 1 << 20  # above this, filling the memory takes longer than getting it
_POOL_BYTES = 1 << 23
_FENCED_POOL_BYTES = 1 << 22  # fewer, for each takes megabytes of addresses


class Memory(ABC):
    """One allocation of a device API. All data are one-dimensional arrays of `uint8`."""

    size: int
    alignment = 1
    """A kernel can be pointed only at multiples of this many bytes into it."""

    @property
    def pointer(self) -> int:
        """The address of its first byte on the device, for an API that has such."""
        raise NotImplementedError

    @abstractmethod
    def write(self, start: int, data: Array) -> None:
        """Copy `data` to the bytes from `start` on, and wait until that is done."""

    @abstractmethod
    def read(self, start: int, size: int) -> Array:
        """These bytes, as they are now. It may be a view of the memory itself."""


class HostMemory(Memory):
    """For a device that works in the host's own memory."""

    def __init__(self, host: Array) -> None:
        self.host = host
        self.size = host.size

    @property
    def pointer(self) -> int:
        return int(self.host.ctypes.data)

    def write(self, start: int, data: Array) -> None:
        self.host[start : start + data.size] = data

    def read(self, start: int, size: int) -> Array:
        return self.host[start : start + size]


def aligned_bytes(size: int) -> Array:
    spare = np.empty(size + _HOST_ALIGNMENT, np.uint8)
    start = -spare.__array_interface__["data"][0] % _HOST_ALIGNMENT
    return spare[start : start + size]


class Placement(NamedTuple):
    """Where a buffer lies in its memory: how many bytes of guard band come before it, and after."""

    before: int
    after: int


class _Fenced(NamedTuple):
    """Host memory, as a device has adopted it, and the fence around it."""

    memory: Memory
    fence: Fence

    @property
    def size(self) -> int:
        return self.memory.size


Pooled = TypeVar("Pooled", Memory, _Fenced)


class MemoryPool(Generic[Pooled]):
    """Small allocations that are free again. The collector may give one back at any time, so it takes no lock."""

    def __init__(self, most_bytes: int = _POOL_BYTES) -> None:
        self._idle: dict[int, list[Pooled]] = {}  # by their sizes
        self._idle_bytes, self._most_bytes = 0, most_bytes
        self._lent: dict[weakref.ref[object], Pooled] = {}  # by their borrowers

    def take(self, size: int) -> Pooled | None:
        try:
            memory = self._idle[size].pop()
        except LookupError:
            return None
        self._idle_bytes -= size
        return memory

    def give_back(self, memory: Pooled) -> None:
        if memory.size > _LARGEST_POOLED:
            return
        if self._idle_bytes > self._most_bytes:  # start afresh, since most has sizes that only earlier tests used
            self._idle, self._idle_bytes = {}, 0
        self._idle.setdefault(memory.size, []).append(memory)
        self._idle_bytes += memory.size

    def lend(self, borrower: object, size: int, make: Callable[[int], Pooled]) -> Pooled:
        """It comes back when `borrower` goes."""
        memory = self.take(size) or make(size)
        # Not __del__, or the collector could finalise both at once. weakref.finalize takes several times as long.
        self._lent[weakref.ref(borrower, self._take_back)] = memory
        return memory

    def _take_back(self, borrower: weakref.ref[object]) -> None:
        self.give_back(self._lent.pop(borrower))


class Allocator:
    """Where buffers get their memory. As it stands, that is the host's."""

    has_guard_bands = True
    """Not under a sanitizer, to which a read of one would look legal."""

    checks_indices = False
    """Whether its programs notice a stray access by themselves, in every run. It then needs no trial of `fenced`."""

    promised_alignment = 1
    """Kernels may count on buffers that start at multiples of this, whatever a `Memory` allows."""
    has_fences = False
    """Whether it has `allocate_fenced`."""
    fence_kind: type[Fence] = HostFence
    """Otherwise, what goes around memory that it adopts."""

    def require_device(self) -> None:
        """The host is always there."""

    def allocate(self, size: int) -> Memory:
        """New memory of `size` bytes, with any contents. Call `skip` if the device cannot hold that many."""
        return HostMemory(aligned_bytes(size))

    def allocate_fenced(self, size: int, at_end: bool) -> Memory:
        """Memory that ends, or else starts, where the device has none. A kernel that gets there raises DeviceFault."""
        raise NotImplementedError

    def adopt(self, host: Array) -> Memory | None:
        """Memory that is these very bytes, if the device can work in them.

        That saves a copy of a large output, and the conditions `fenced` and `unaligned` need it.
        """
        return HostMemory(host) if type(self).allocate is Allocator.allocate else None


class Stock:
    """What is kept for the device that an allocator has open. It is apart, since a subclass may use any name."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator  # which also keeps its id its own
        self.plain: MemoryPool[Memory] = MemoryPool()
        self.fenced: MemoryPool[_Fenced] = MemoryPool(_FENCED_POOL_BYTES)

    @functools.cached_property
    def host_alignment(self) -> int | None:
        """Of the host's memory, once the device has adopted it. None if it cannot."""
        sample = self._allocator.adopt(aligned_bytes(1))
        return sample.alignment if sample else None

    def new_fenced(self, size: int) -> _Fenced:
        fence = self._allocator.fence_kind(size)
        memory = self._allocator.adopt(fence.inside)
        assert memory
        return _Fenced(memory, fence)


_stocks: dict[int, Stock] = {}


def stock_of(allocator: Allocator) -> Stock:
    if id(allocator) not in _stocks:
        renew_stock(allocator)
    return _stocks[id(allocator)]


def renew_stock(allocator: Allocator) -> None:
    """For one that has opened a device."""
    _stocks[id(allocator)] = Stock(allocator)


# What guard bands and gaps hold.

_ELEMENTS = 1 << 14
_FLOATS = {np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)}
# As the top byte of any float type, these make it large and finite.
_DIRT = {0x77: "unset memory holds large positive values", 0xF7: "unset memory holds large negative values"}
NAN_BYTE = 0xFF
LOCAL_DIRTS = *_DIRT, NAN_BYTE


def dirt_under(stress: Stress) -> int | None:
    """The top byte for memory that a kernel has no right to read, if this run is under `dirty`."""
    for byte, words in _DIRT.items():
        if stress.meets(Condition.DIRTY, words, byte):
            return byte
    return None


def local_dirt_under(stress: Stress) -> int | None:
    """The same for the memory of a work group. That has no poison in a plain run, so one more trial gives it NaNs."""
    dirt = dirt_under(stress)
    return NAN_BYTE if stress.meets(Condition.DIRTY, "unset local memory holds NaN", NAN_BYTE) else dirt


class Filler:
    """An endless run of bytes. It differs between seeds, or a copy from guard to guard would not show."""

    def __init__(self, dtype: np.dtype[Any], seed: int, dirt: int | None = None) -> None:
        """`dirt` is only for floats."""
        start = seed % _ELEMENTS
        self.nans: Array | None = None  # its period, if that is of NaNs
        if dirt and dtype.itemsize <= 8:
            self._period = _large_floats(dtype, dirt)[start : start + _ELEMENTS].view(np.uint8)
        elif dtype in _FLOATS:
            self.nans = _signalling_nans(dtype)[start : start + _ELEMENTS].view(dtype)
            self._period = self.nans.view(np.uint8)
        else:
            self._period = noise(_ELEMENTS, seed)

    def period_at(self, start: int) -> Array:
        """The bytes from `start` on, until they repeat."""
        return self.bytes_at(start, len(self._period))

    def bytes_at(self, start: int, size: int) -> Array:
        """Not to be changed."""
        start %= len(self._period)
        if start + size <= len(self._period):
            return self._period[start : start + size]
        return np.tile(self._period, (start + size) // len(self._period) + 1)[start : start + size]


@functools.cache
def _large_floats(dtype: np.dtype[Any], top_byte: int) -> Array:
    below_top_byte = 8 * (dtype.itemsize - 1)
    digits = bits(noise(2 * _ELEMENTS * dtype.itemsize, 0).view(dtype)) & ((1 << below_top_byte) - 1)
    floats: Array = digits | (top_byte << below_top_byte)
    return floats


@functools.cache
def _signalling_nans(dtype: np.dtype[Any]) -> Array:
    """A stray read of one spoils the result, and any arithmetic on one in place changes its bits."""
    payloads = bits(noise(2 * _ELEMENTS * dtype.itemsize, 0).view(dtype))
    below_quiet_bit = (1 << (np.finfo(dtype).nmant - 1)) - 1
    nans: Array = (payloads & below_quiet_bit) | bits(np.array([np.inf], dtype)) | 1
    return nans


# Where a buffer lies under the conditions `fenced` and `unaligned`.

_PLACING = Condition.FENCED, Condition.UNALIGNED
_VECTOR_ALIGNMENT = 64
_LARGEST_VECTOR = 128  # bytes, in OpenCL C
_ALWAYS_ALIGNED = "the API aligns every buffer"


class Location(NamedTuple):
    placement: Placement
    memory: Memory | None = None  # or any will do
    is_fenced_on_host: bool = False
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


def harsh_location(allocator: Allocator, need: Need, stress: Stress, seed: int) -> Location | None:
    """None if the usual one will do."""
    if not (stress.condition in _PLACING or any(map(stress.wants, _PLACING))):
        return None
    if allocator.checks_indices:
        stress.cannot_meet(Condition.UNALIGNED, _ALWAYS_ALIGNED)
        return None
    if allocator.has_fences:
        alignment = allocator.promised_alignment
    elif host_alignment := stock_of(allocator).host_alignment:
        alignment = host_alignment
    else:
        for condition in _PLACING:
            stress.cannot_meet(condition, "the device does not work in the host's memory, or is under a sanitizer")
        return None
    if alignment > 1:
        stress.cannot_meet(Condition.UNALIGNED, _ALWAYS_ALIGNED)
    elif need.over_aligned or Condition.UNALIGNED in stress.excused:
        alignment = _VECTOR_ALIGNMENT
    elif stress.meets(Condition.UNALIGNED, "pointers aligned only to their element"):
        # The shifts differ, or a kernel that aligns one pointer would find the others aligned too.
        return Location(Placement(need.guard_bytes + need.dtype.alignment * (1 + 2 * (seed % 4)), need.guard_bytes))

    if alignment > 1 and not need.size:  # the API may have no empty buffer
        return None
    total = need.size + GUARD_BYTES + -(need.size + GUARD_BYTES) % mmap.PAGESIZE
    slack = -need.size % alignment
    sides = _Sides(total, Placement(total - need.size - slack, slack), Placement(0, total - need.size))
    if allocator.has_fences:
        return _fenced_on_device(allocator, sides, need.name, stress)
    return _fenced_on_host(allocator, sides, alignment, stress)


class _Sides(NamedTuple):
    """The two places of a buffer in fenced memory."""

    total: int
    at_end: Placement
    at_start: Placement


def _fenced_on_host(allocator: Allocator, sides: _Sides, alignment: int, stress: Stress) -> Location | None:
    if not allocator.fence_kind.is_available():
        stress.cannot_meet(Condition.FENCED, "it needs Linux, and in some sandboxes a C compiler")
        return None
    for verb, placement in ("ends", sides.at_end), ("starts", sides.at_start):
        if stress.meets(Condition.FENCED, f"each buffer {verb} at a page that cannot be read", verb):
            return Location(placement, is_fenced_on_host=True)
        # Only aligned buffers reach a kernel's vector path. On a target, a crash would not tell its cause.
        is_aligned = not placement.before % _HOST_ALIGNMENT or alignment >= _LARGEST_VECTOR
        stress.note_fence(verb, can_take_dirt=is_aligned and allocator.fence_kind is HostFence)
    return None


def _fenced_on_device(allocator: Allocator, sides: _Sides, name: str, stress: Stress) -> Location | None:
    """A device does not say which address it was, so each argument has its own trials. Those without a name share."""
    subject = f"`{name}`" if name else "each buffer"
    if stress.meets(Condition.FENCED, f"{subject} ends at a page that cannot be read", (name, "end")):
        return Location(sides.at_end, allocator.allocate_fenced(sides.total, at_end=True), fatal_side="past the end")
    if stress.meets(Condition.FENCED, f"{subject} starts at a page that cannot be read", (name, "start")):
        memory = allocator.allocate_fenced(sides.total, at_end=False)
        return Location(sides.at_start, memory, fatal_side="before the start")
    return None


# Device memory between two guard bands, and views of it.


class Touched(NamedTuple):
    """Elements that differ from what they should be, by their flat indices."""

    elements: int
    first: int
    last: int

    def joined(self, earlier: "Touched | None") -> "Touched":
        return Touched(earlier.elements + self.elements, earlier.first, self.last) if earlier else self


class _Band(NamedTuple):
    start: int  # in the memory
    content: Array


class Buffer:
    """Memory for a need, with its guard bands. It is taken from the allocator's pool, unless `memory` is given.

    `seed` decides what its bands and gaps hold, and no other buffer of its case has the same.
    """

    def __init__(
        self, allocator: Allocator, need: Need, context: LaunchContext, memory: Memory | None = None, seed: int = 0
    ) -> None:
        self.need, self.size, self.seed = need, need.size, seed or context.next_seed()
        stress = context.stress
        band_width = need.guard_bytes if allocator.has_guard_bands else 0
        usual = Location(Placement(band_width, band_width), memory)
        location = (stress and harsh_location(allocator, need, stress, self.seed)) or usual
        self.placement, self.fatal_side = location.placement, location.fatal_side

        before, after = self.placement.before, self.placement.after
        stock, total = stock_of(allocator), before + need.size + after
        self.fence: Fence | None = None
        if location.is_fenced_on_host:
            self.memory, self.fence = stock.fenced.lend(self, total, stock.new_fenced)
        else:
            self.memory = location.memory or stock.plain.lend(self, total, allocator.allocate)

        dirt = dirt_under(stress) if stress and band_width and is_float(need.dtype) else None
        self.filler = Filler(need.dtype, self.seed, dirt)
        self._first_band = _Band(0, self.filler.bytes_at(0, before))
        self._second_band = _Band(before + need.size, self.filler.bytes_at(before, after))
        for band in self._first_band, self._second_band:
            if band.content.size:
                self.memory.write(band.start, band.content)
        context.meter.note_buffer(self, need.size)

    def view(self, layout: Layout, skipped_bytes: int = 0) -> "View":
        kind = StridedView if isinstance(layout, StridedLayout) else View
        return kind(self, layout, self.placement.before + skipped_bytes)

    def written_before(self) -> Array | None:
        """Which bytes of the first guard band have changed, as places in the memory. The band is then mended."""
        return self._mend(self._first_band)

    def written_after(self) -> Array | None:
        """The same for the second."""
        return self._mend(self._second_band)

    def _mend(self, band: _Band) -> Array | None:
        start, content = band
        if not content.size or (found := self.memory.read(start, content.size)).tobytes() == content.tobytes():
            return None
        changed = start + np.flatnonzero(found != content)
        self.memory.write(start, content)
        return changed


class View:
    """An array in a buffer: what a kernel's pointer is set to.

    It begins `start` bytes into `memory`, and has `size` bytes with its padding.
    """

    def __init__(self, buffer: Buffer, layout: Layout, start: int) -> None:
        self.buffer, self.layout = buffer, layout
        self.memory, self.start, self.size = buffer.memory, start, layout.nbytes

    @property
    def address(self) -> int:
        """The pointer, as an integer. Raises UsageError unless the memory is the host's."""
        return int(self._host_memory().host.ctypes.data) + self.start

    @property
    def pointer(self) -> int:
        """The address on the device, for an API that has such."""
        return self.memory.pointer + self.start

    def as_array(self) -> Array:
        """The values as a NumPy array that lies in this very memory. Raises UsageError unless that is the host's."""
        self._host_memory()
        return self.read()

    def read(self) -> Array:
        """The values. In the host's memory this is no copy."""
        return self.layout.values_in(self._bytes().view(self.layout.dtype))

    def write(self, values: Array) -> None:
        """Set the values, and fill the gaps."""
        source = self._bits_of(values)
        if self.layout.is_one_dense_piece:
            self.restore(source.ravel().view(np.uint8))
            return
        for piece in self.layout.pieces():
            in_piece, in_values = piece.overlap(self.layout.box)
            if self.layout.has_gaps:
                block = self._filler_for(piece)
                block[in_piece] = source[in_values]
            else:
                block = source[in_values]
            self._write_piece(piece, block)

    def read_into(self, values: Array) -> None:
        """Copy the values to this array of their shape and type."""
        destination = self._bits_of(values)
        if self.layout.is_one_dense_piece:
            destination[...] = self._bytes().view(destination.dtype).reshape(destination.shape)
            return
        for piece in self.layout.pieces():
            in_piece, in_values = piece.overlap(self.layout.box)
            destination[in_values] = self._read_piece(piece)[in_piece]

    def differences(self, values: Array) -> Touched | None:
        """Where it does not hold the very bits of `values`."""
        expected, touched = self._bits_of(values), None
        if self.layout.is_one_dense_piece and self._bytes().tobytes() == expected.tobytes():
            return None
        for piece in self.layout.pieces():
            in_piece, in_values = piece.overlap(self.layout.box)
            differs = self._read_piece(piece)[in_piece] != expected[in_values]
            if differs.any():
                flags = np.zeros(piece.shape, bool)
                flags[in_piece] = differs
                touched = _touched(piece, flags).joined(touched)
        return touched

    def written_gaps(self, allowed: Box) -> Touched | None:
        """Which gaps outside `allowed`, a box around the values, have changed. They are then mended."""
        if not self.layout.has_gaps:
            return None
        touched = None
        for piece in self.layout.pieces():
            inside, _ = piece.overlap(allowed)
            found, expected = self._read_piece(piece), self._filler_for(piece)
            expected[inside] = found[inside]
            if (differs := found != expected).any():
                touched = _touched(piece, differs).joined(touched)
                self._write_piece(piece, expected)
        return touched

    def snapshot(self) -> Array:
        """A copy of all its bytes, with the gaps."""
        return np.array(self.memory.read(self.start, self.size))

    def restore(self, snapshot: Array) -> None:
        """Set all its bytes."""
        self.memory.write(self.start, snapshot)

    def element(self, index: int) -> Any:
        """The one at this flat index."""
        size = self.layout.dtype.itemsize
        return np.array(self.memory.read(self.start + index * size, size)).view(self.layout.dtype)[0]

    def _bytes(self) -> Array:
        return self.memory.read(self.start, self.size) if self.size else np.empty(0, np.uint8)

    def _bits_of(self, values: Array) -> Array:
        return self.layout.in_stored_order(bits(np.asarray(values)))

    def _filler_for(self, piece: Piece) -> Array:
        return self._shaped(self.buffer.filler.bytes_at(*self._bytes_of(piece)).copy(), piece)

    def _read_piece(self, piece: Piece) -> Array:
        return self._shaped(self.memory.read(*self._bytes_of(piece)), piece)

    def _write_piece(self, piece: Piece, block: Array) -> None:
        start, _ = self._bytes_of(piece)
        self.memory.write(start, np.ascontiguousarray(block).reshape(-1).view(np.uint8))

    def _bytes_of(self, piece: Piece) -> tuple[int, int]:
        """Its start in the memory, and its size."""
        itemsize = self.layout.dtype.itemsize
        return self.start + piece.start * itemsize, math.prod(piece.shape) * itemsize

    def _shaped(self, data: Array, piece: Piece) -> Array:
        return bits(data.view(self.layout.dtype)).reshape(piece.shape)

    def _host_memory(self) -> HostMemory:
        if not isinstance(self.memory, HostMemory):
            raise UsageError("This memory is on a device, where the host cannot point. Use view.memory and view.start.")
        return self.memory


class StridedView(View):
    """Its values form no box, so it is handled whole, and not in pieces."""

    def write(self, values: Array) -> None:
        elements = self._filler()
        self.layout.values_in(elements)[...] = bits(np.asarray(values))
        self.restore(elements.view(np.uint8))

    def read_into(self, values: Array) -> None:
        bits(np.asarray(values))[...] = bits(self.read())

    def differences(self, values: Array) -> Touched | None:
        flags = np.zeros(self.layout.elements, bool)
        self.layout.values_in(flags)[...] = bits(self.read()) != bits(np.asarray(values))
        return _touched(self._whole, flags) if flags.any() else None

    def written_gaps(self, allowed: Box) -> Touched | None:
        found, expected = self._read_piece(self._whole), self._filler()
        self.layout.values_in(expected)[...] = self.layout.values_in(found)
        if not (differs := found != expected).any():
            return None
        self.restore(expected.view(np.uint8))
        return _touched(self._whole, differs)

    @property
    def _whole(self) -> Piece:
        return Piece(0, (0,), (self.layout.elements,))

    def _filler(self) -> Array:
        return self._filler_for(self._whole)


def _touched(piece: Piece, flags: Array) -> Touched:
    indices = np.flatnonzero(flags)
    return Touched(len(indices), piece.start + int(indices[0]), piece.start + int(indices[-1]))
