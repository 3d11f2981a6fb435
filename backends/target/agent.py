"""The host's end of `agent.c`: calls of functions on a target, with blocks of memory that go there and come back."""

import hashlib
import struct
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.model.errors import BuildError, MachineError
from kerncheck.framework.model.targets import Target

from ..device import fences
from ..device.c_compiler import built_from, run_compiler
from ..device.memory import Buffer, aligned_bytes
from .link import Crash, Link

T = TypeVar("T")

_SOURCE = Path(__file__).with_name("agent.c")
_CHANGE = struct.Struct("<qQQ")
_UNTOUCHED = -(1 << 63)


class TargetFence(fences.Fence):
    """The agent puts it up around its own copy of `inside`."""

    touched: int | None = None

    def __init__(self, size: int) -> None:
        self.inside = aligned_bytes(size)

    @contextmanager
    def watched(self) -> Iterator[None]:
        self.touched = None
        yield


@dataclass(eq=False)
class Block:
    """Bytes that a call takes along. `data` gets their changes. `pointers` are set in them, by their offsets."""

    data: Array
    pointers: Mapping[int, "Pointer"] = field(default_factory=dict)
    fence: TargetFence | None = None  # which hears of a touch beside it
    ends_at_fence: bool = False  # or else it starts at one

    @classmethod
    def of(cls, buffer: Buffer) -> "Block":
        """With its guard bands."""
        data = buffer.memory.read(0, buffer.memory.size)
        if not isinstance(buffer.fence, TargetFence):
            return cls(data)
        return cls(data, {}, buffer.fence, ends_at_fence=buffer.placement.before > 0)

    @classmethod
    def empty(cls, size: int) -> "Block":
        return cls(np.zeros(size, np.uint8))


class Pointer(NamedTuple):
    block: Block
    offset: int = 0


Word = int | bytes | str | Block | Pointer  # all but an integer become pointers


def frame(words: Sequence[Word]) -> Block:
    """A function's arguments. Copies of those that are bytes or text follow the words."""
    block, numbers, copies = Block(np.empty(0, np.uint8)), [], bytearray()
    pointers: dict[int, Pointer] = {}
    for index, word in enumerate(words):
        numbers.append(word if isinstance(word, int) else 0)
        if isinstance(word, bytes | str):
            copies += bytes(-(8 * len(words) + len(copies)) % 16)
            pointers[8 * index] = Pointer(block, 8 * len(words) + len(copies))
            copies += word if isinstance(word, bytes) else word.encode(errors="surrogateescape") + b"\0"
        elif not isinstance(word, int):
            pointers[8 * index] = Pointer(word) if isinstance(word, Block) else word
    block.data = np.frombuffer(bytearray(struct.pack(f"<{len(words)}Q", *numbers)) + copies, np.uint8)
    block.pointers = pointers
    return block


class Returned(NamedTuple):
    words: list[int]  # of the first frame, afterwards
    log: str


class Greeting(NamedTuple):
    pointer_size: int
    vector_bytes: int  # of SVE, or 0
    possible_vector_bytes: int  # the sum of them
    store: int
    find: int


class Agent:
    """It starts at its first use, and anew after it has ended.

    `options` are for its own build, and `variables` for its environment. All calls raise Crash or ConnectionLost.
    """

    def __init__(
        self,
        target: Target,
        options: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        vector_bytes: int = 0,
    ) -> None:
        self.target = target
        self._options, self._variables, self._vector_bytes = options, variables or {}, vector_bytes
        self._link: Link | None = None
        self._starts = 0
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    @property
    def is_running(self) -> bool:
        return bool(self._link and self._link.is_open)

    @property
    def has_ended(self) -> bool:
        """Whether it ever has. What its libraries held is then lost."""
        return self._starts > int(self.is_running)

    @property
    def greeting(self) -> Greeting:
        return self.kept(Greeting, lambda: Greeting(*struct.unpack("<5Q", self._open_link().greeting)))

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, once for each run of the agent: an address or a handle is good for only one."""
        with self._lock:
            self._open_link()
            if key not in self._kept:
                self._kept[key] = make()
            value: T = self._kept[key]
            return value

    def check(self) -> None:
        """Raises Crash if it has ended since the last call."""
        with self._lock:
            if self._link and self._link.is_open:
                self._link.check()

    def forget(self, key: Hashable) -> Any:
        """What was kept under it, or None."""
        return self._kept.pop(key, None)

    def store(self, name: str, content: bytes) -> str:
        """Put a file into its folder, and give its path there. The loader looks in that folder."""
        if not (outcome := self.call(self.greeting.store, 0, name, content, len(content))).words[0]:
            raise MachineError(f"A file cannot be stored on {self.target.name}: {outcome.log.strip()}")
        return f"{self.folder}/{name}"

    @property
    def folder(self) -> str:
        return self._open_link().folder

    def store_library(self, content: bytes) -> str:
        """It is sent once."""
        name = f"{hashlib.sha256(content).hexdigest()[:32]}.so"
        return self.kept(name, lambda: self.store(name, content))

    def find(self, library: str, symbol: str, is_own: bool = False) -> int:
        """An address in a library there. If `is_own`, not in one that it uses. Raises BuildError."""
        if not (outcome := self.call(self.greeting.find, 0, library, symbol, int(is_own))).words[0]:
            raise BuildError(outcome.log.strip().removeprefix(f"{library}: "))
        return outcome.words[0]

    def function_in(self, text: str, name: str) -> int:
        """The address of a function in some C source of ours, which is built and sent as needed."""

        def found() -> int:
            return self.find(self.store_library(self._built(text, "-shared", "-fPIC")), name)

        return self.kept((text, name), found)

    def call(self, function: int, *words: Word) -> Returned:
        arguments = frame(words)
        log, _ = self.run(function, [arguments])
        return Returned(list(struct.unpack_from(f"<{len(words)}Q", arguments.data.data)), log)

    def run(self, function: int, frames: Sequence[Block]) -> tuple[str, float]:
        """One round trip, with a thread for each frame. It gives what was printed, and its seconds there."""
        blocks = blocks_of(frames)
        numbers = {block: number for number, block in enumerate(blocks)}
        tables = [word for block in blocks for word in (block.data.size, block.ends_at_fence)]
        for block in blocks:
            for offset, pointer in block.pointers.items():
                tables += numbers[block], offset, numbers[pointer.block], pointer.offset
        size = 8 * len(tables) + sum(block.data.size for block in blocks)
        header = size, len(blocks), (len(tables) - 2 * len(blocks)) // 4, function, len(frames)
        request = b"".join(
            [struct.pack(f"<{5 + len(tables)}Q", *header, *tables), *(block.data.data for block in blocks)]
        )
        with self._lock:
            changes, log, seconds = self._open_link().exchange(request)
        position = 0
        for block in blocks:
            touched, start, size = _CHANGE.unpack_from(changes, position)
            position += _CHANGE.size + size
            if size:
                block.data.data[start : start + size] = changes[position - size : position]
            if block.fence and touched != _UNTOUCHED:
                block.fence.touched = touched
        return log, seconds

    def _open_link(self) -> Link:
        with self._lock:
            if not self.is_running:
                self._kept.clear()
                text = _SOURCE.read_text().replace('#include "fence_handler.c"', fences.HANDLER_SOURCE.read_text())
                program = self._built(text, "-pthread", "-s", *self._options)
                self._link = Link(self.target, program, self._launcher(), self._variables, self._vector_bytes)
                self._starts += 1
            assert self._link
            return self._link

    def _built(self, text: str, *options: str) -> bytes:
        require_tools(self.target)
        try:
            return built_from(self.target.cc, text, *options, "-fvisibility=default", "-ldl", "-lm")
        except BuildError as error:
            raise MachineError(f"kerncheck's agent cannot be built for {self.target.name}.\n{error}") from None

    def _launcher(self) -> list[str]:
        """qemu has to be told where the compiler keeps its C library."""
        if not self.target.emulator:
            return []
        library = Path(run_compiler(self.target.cc, "-print-file-name=libc.so.6").strip())
        return [*self.target.emulator, "-L", str(library.resolve().parent.parent)]


def blocks_of(frames: Sequence[Block]) -> list[Block]:
    """These and all that they lead to, in the order in which the agent gets them."""
    blocks, seen = list(frames), set(frames)
    for block in blocks:
        for pointer in block.pointers.values():
            if pointer.block not in seen:
                seen.add(pointer.block)
                blocks.append(pointer.block)
    return blocks


def require_tools(target: Target) -> None:
    """Raises MachineError."""
    if missing := target.missing_tools:
        advice = f"Install them (Debian: apt install {target.packages})" if target.packages else "Check its run and cc"
        raise MachineError(
            f"The target {target.name} needs programs that are not there: {', '.join(missing)}. {advice}."
        )


def pass_on(log: str) -> None:
    """What a kernel has printed there is its case's output."""
    if log:
        sys.stderr.write(log)


@contextmanager
def passing_on_last_words() -> Iterator[None]:
    """So is what it has printed before a crash in the block."""
    try:
        yield
    except Crash as crash:
        pass_on(crash.log)
        raise
