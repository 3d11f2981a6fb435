"""Device memory between two guard bands, and views of it."""

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from kerncheck.framework.checks.elements import Array, bits, is_float
from kerncheck.framework.errors import UsageError
from kerncheck.framework.launch_context import LaunchContext

from .filler import Filler, dirt_under
from .layout import Box, Layout, Piece, StridedLayout
from .memory import Allocator, HostMemory, Memory, Placement, pool_of
from .placing import Need, Place, harsh_place


class Touched(NamedTuple):
    """Elements that differ from what they should be, by their flat indices."""

    elements: int
    first: int
    last: int

    def joined(self, earlier: "Touched | None") -> "Touched":
        return Touched(earlier.elements + self.elements, earlier.first, self.last) if earlier else self


class Buffer:
    """Memory for a need, with its guard bands. It is taken from the allocator's pool, unless `memory` is given."""

    def __init__(self, allocator: Allocator, need: Need, context: LaunchContext, memory: Memory | None = None) -> None:
        self.need, self.size = need, need.size
        seed, stress = context.next_seed(), context.stress
        width = need.guard_bytes if allocator.has_guard_bands else 0
        place = harsh_place(allocator, need, stress, seed) if stress else None
        self.placement, memory, self.fence, self.fatal_side = place or Place(Placement(width, width), memory)
        has_floats_to_dirty = stress and width and is_float(need.dtype)
        self.filler = Filler(need.dtype, seed, dirt_under(stress) if has_floats_to_dirty else None)
        total, pool = self.placement.before + need.size + self.placement.after, pool_of(allocator)
        self.memory = memory or pool.take(total) or allocator.allocate(total)
        if not memory:
            # Not __del__, or the collector could finalise the memory along with the buffer.
            weakref.finalize(self, pool.give_back, self.memory)
        # Each band: where it starts in the memory, and what it holds.
        self._before = 0, self.filler.bytes_at(0, self.placement.before)
        self._after = total - self.placement.after, self.filler.bytes_at(self.placement.before, self.placement.after)
        for start, band in self._before, self._after:
            if band.size:
                self.memory.write(start, band)
        context.meter.note_buffer(self, need.size)

    def view(self, layout: Layout, skipped_bytes: int = 0) -> "View":
        kind = StridedView if isinstance(layout, StridedLayout) else View
        return kind(self, layout, self.placement.before + skipped_bytes)

    def written_before(self) -> Array | None:
        """Which bytes of the first guard band have changed, as places in the memory. The band is then mended."""
        return self._mend(*self._before)

    def written_after(self) -> Array | None:
        """The same for the second."""
        return self._mend(*self._after)

    def _mend(self, start: int, band: Array) -> Array | None:
        if not band.size or (found := self.memory.read(start, band.size)).tobytes() == band.tobytes():
            return None
        changed = start + np.flatnonzero(found != band)
        self.memory.write(start, band)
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
