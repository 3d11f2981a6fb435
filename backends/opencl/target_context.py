"""The OpenCL of a target, through its agent and `target_context.c`.

Memory stays on the host. A launch makes its buffers and images there, and releases them again. Programs and kernels
know how they were made, so they come back by themselves after a crash has ended the agent.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from kerncheck.framework.case.backend import Device
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.model.targets import Target

from ..device.memory import Buffer, HostMemory, Memory, aligned_bytes
from ..target.agent import Agent, Block, Pointer, Word, pass_on, passing_on_last_words
from ..target.link import Crash
from .context import (
    Context,
    DeviceInfo,
    Grid,
    ImageArgument,
    KernelHandle,
    LaunchRefused,
    LocalBytes,
    OpenCLError,
    Passed,
    ProgramHandle,
    Region,
    SamplerArgument,
    Scratch,
    Times,
)

_SOURCE = Path(__file__).with_suffix(".c").read_text(encoding="utf-8")
_BITFIELDS = {"clGetDeviceIDs": 1, "clGetSupportedImageFormats": 1, "clCreateCommandQueue": 2}  # which argument is one
_MOST_LISTED = 1024  # platforms, devices or image formats
_USUAL_ANSWER = 256  # bytes. A longer one takes another round trip
_WORDS_OF_AN_ARGUMENT = 10


class _Kind(IntEnum):
    VALUE, NULL_POINTER, BUFFER, IMAGE, SAMPLER = range(5)


class _Step(IntEnum):
    MAKING, SETTING, ENQUEUING, RUNNING = range(4)


@functools.cache
def devices_on(target: Target) -> list[Device]:
    """Raises MachineError if it cannot be reached."""
    library = _Library(Agent(target))
    try:
        return [
            library.device_info(number).listed((library, number), target) for number in range(len(library.devices()))
        ]
    except (OpenCLError, Crash) as error:
        return [Device(f"{target.name}: its OpenCL library", handle=error, target=target)]


class _Library:
    """The API's functions, one round trip each."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def devices(self) -> list[tuple[int, int]]:
        """The handle of each, after that of its platform. It also opens the library."""
        return self.agent.kept("devices", self._listed_devices)

    def _listed_devices(self) -> list[tuple[int, int]]:
        outcome = self.agent.call(self.agent.function_in(_SOURCE, "open_library"), 0)
        if not outcome.words[0]:
            if outcome.log:
                raise OpenCLError(outcome.log)
            return []
        found: dict[int, tuple[int, int]] = {}  # by address, for a platform can be listed twice
        for platform in self.listed(self.size_type, "clGetPlatformIDs"):
            found |= {
                device: (platform, device)
                for device in self.listed(self.size_type, "clGetDeviceIDs", platform, cl.device_type.ALL)
            }
        return list(found.values())

    def device_info(self, number: int) -> DeviceInfo:
        return DeviceInfo(
            lambda question, kind: self.info(kind, "clGetPlatformInfo", self.devices()[number][0], question),
            lambda question, kind: self.info(kind, "clGetDeviceInfo", self.devices()[number][1], question),
        )

    @property
    def size_type(self) -> np.dtype[Any]:
        """That of a size or a handle."""
        return np.dtype(f"<u{self.agent.greeting.pointer_size}")

    def call(self, name: str, *arguments: Word) -> int:
        padding = [0] * (7 - len(arguments))
        forward = self.agent.function_in(_SOURCE, "forward")
        return self.agent.call(forward, 0, name, _BITFIELDS.get(name, 0), *arguments, *padding).words[0]

    def created(self, name: str, *arguments: Word) -> int:
        """For a function whose last parameter gets its status."""
        handle = self.call(name, *arguments, status := Block.empty(4))
        _check(name, int(status.data.view(np.uint32)[0]))
        return handle

    def listed(self, item: np.dtype[Any], name: str, *arguments: Word) -> list[Any]:
        items, count = Block.empty(_MOST_LISTED * item.itemsize), Block.empty(4)
        status = self.call(name, *arguments, _MOST_LISTED, items, count)
        if _signed(status) == cl.status_code.DEVICE_NOT_FOUND:
            return []
        _check(name, status)
        return list(items.data.view(item)[: count.data.view(np.uint32)[0]].tolist())

    def info(self, kind: Any, name: str, *arguments: Word) -> Any:
        """The answer of a clGet...Info, as text, an integer or a list of sizes."""
        answer, size = Block.empty(_USUAL_ANSWER), Block.empty(8)
        if _signed(self.call(name, *arguments, _USUAL_ANSWER, answer, size)):
            _check(name, self.call(name, *arguments, 0, 0, size))
            answer = Block.empty(int(size.data.view(np.uint64)[0]))
            _check(name, self.call(name, *arguments, answer.data.size, answer, 0))
        content = answer.data[: size.data.view(np.uint64)[0]]
        if kind is str:
            return content.tobytes().rstrip(b"\0").decode(errors="replace")
        return int.from_bytes(content.tobytes(), "little") if kind is int else content.view(self.size_type).tolist()


def _signed(status: int) -> int:
    return int(np.array(status, np.uint64).astype(np.int32))


def _failure(action: str, status: int) -> str:
    names = {code: name for name, code in vars(cl.status_code).items() if name.isupper()}
    return f"{action} failed: {names.get(_signed(status), _signed(status))}"


def _check(name: str, status: int) -> None:
    if _signed(status):
        raise OpenCLError(_failure(name, status))


def _pointing_to(data: bytes | Block) -> Block:
    """An array of one pointer."""
    content = data if isinstance(data, Block) else Block(np.frombuffer(bytearray(data), np.uint8))
    return Block(np.zeros(8, np.uint8), {0: Pointer(content)})


def _one(number: int) -> bytes:
    """An array of one size or handle. Little-endian, it also serves where those have 32 bits."""
    return number.to_bytes(8, "little")


class _TargetMemory(HostMemory):
    def __init__(self, host: Array, alignment: int) -> None:
        super().__init__(host)
        self.alignment = alignment


class TargetContext(Context):
    memory_kind = _TargetMemory

    def __init__(self, library: _Library, number: int) -> None:
        super().__init__(library.device_info(number))
        self.library, self._number = library, number
        self._formats: dict[tuple[int, int], list[tuple[int, int]]] = {}
        self._garbage: list[tuple[str, object]] = []  # the function that releases each handle, and its key

    @property
    def device_handle(self) -> int:
        return self.library.devices()[self._number][1]

    @property
    def handle(self) -> int:
        def created() -> int:
            platform, device = self.library.devices()[self._number]
            properties = np.array([cl.context_properties.PLATFORM, platform, 0], self.library.size_type)
            return self.library.created("clCreateContext", properties.tobytes(), 1, _one(device), 0, 0)

        return self.library.agent.kept(self, created)

    def queue(self, is_timed: bool) -> int:
        properties = cl.command_queue_properties.PROFILING_ENABLE if is_timed else 0
        return self.library.agent.kept(
            (self, is_timed),
            lambda: self.library.created("clCreateCommandQueue", self.handle, self.device_handle, properties),
        )

    def lasting(self, owner: object, release: str, make: Callable[[], int]) -> Callable[[], int]:
        """What gives the handle, which is made now and for each new agent. It is released after its owner has gone."""
        agent, key = self.library.agent, object()
        while self._garbage:
            function, old_key = self._garbage.pop()
            if agent.is_running and (handle := agent.forget(old_key)):
                self.library.call(function, handle)
        agent.kept(key, make)
        weakref.finalize(owner, self._garbage.append, (release, key))
        return functools.partial(agent.kept, key, make)

    def compiled(self, text: str, options: Sequence[str], headers: Path) -> ProgramHandle:
        files = {file.name: file.read_text(encoding="utf-8") for file in headers.iterdir()}

        def create() -> int:
            def moved(text: str) -> bytes:
                return text.replace(str(headers), f"{self.library.agent.folder}/{headers.name}").encode()

            for name, content in files.items():
                self.library.agent.store(f"{headers.name}/{name}", moved(content))
            return self.library.created(
                "clCreateProgramWithSource", self.handle, 1, _pointing_to(moved(text) + b"\0"), 0
            )

        return _TargetProgram(self, functools.partial(self._built, create, " ".join(options)))

    def loaded(self, binary: bytes, options: str) -> ProgramHandle:
        def create() -> int:
            arrays = _one(self.device_handle), _one(len(binary)), _pointing_to(binary)
            return self.library.created("clCreateProgramWithBinary", self.handle, 1, *arrays, 0)

        return _TargetProgram(self, functools.partial(self._built, create, options))

    def _built(self, create: Callable[[], int], options: str) -> int:
        program, device = create(), self.device_handle
        if _signed(status := self.library.call("clBuildProgram", program, 1, _one(device), options, 0, 0)):
            log = self.library.info(str, "clGetProgramBuildInfo", program, device, cl.program_build_info.LOG)
            self.library.call("clReleaseProgram", program)
            raise OpenCLError(log.strip() or _failure("clBuildProgram", status))
        return program

    def image_formats(self, use: int, kind: int) -> list[tuple[int, int]]:
        if (use, kind) not in self._formats:
            pair = np.dtype("<u4,<u4")
            self._formats[use, kind] = self.library.listed(pair, "clGetSupportedImageFormats", self.handle, use, kind)
        return self._formats[use, kind]

    def _shared(self, host: Array) -> Memory:
        return _TargetMemory(host, self.alignment)

    def _own(self, size: int) -> Memory:
        return self._shared(aligned_bytes(size))


class _TargetProgram(ProgramHandle):
    def __init__(self, context: TargetContext, build: Callable[[], int]) -> None:
        self._context, self._library = context, context.library
        self._handle = context.lasting(self, "clReleaseProgram", build)

    def kernel_names(self) -> list[str]:
        return str(self._library.info(str, "clGetProgramInfo", self._handle(), cl.program_info.KERNEL_NAMES)).split(";")

    def binary(self) -> bytes:
        content = Block.empty(self._library.info(int, "clGetProgramInfo", self._handle(), cl.program_info.BINARY_SIZES))
        question = self._handle(), cl.program_info.BINARIES, self._library.size_type.itemsize
        _check("clGetProgramInfo", self._library.call("clGetProgramInfo", *question, _pointing_to(content), 0))
        return content.data.tobytes()

    def kernel(self, name: str) -> KernelHandle:
        return _TargetKernel(self._context, lambda: self._library.created("clCreateKernel", self._handle(), name))


class _TargetKernel(KernelHandle):
    def __init__(self, context: TargetContext, create: Callable[[], int]) -> None:
        self._context, self._library = context, context.library
        self._handle = context.lasting(self, "clReleaseKernel", create)
        self.argument_count = self._library.info(int, "clGetKernelInfo", self._handle(), cl.kernel_info.NUM_ARGS)

    def argument_info(self, index: int, question: int, kind: Any) -> Any:
        return self._library.info(kind, "clGetKernelArgInfo", self._handle(), index, question)

    def group_info(self, question: int, kind: Any) -> Any:
        return self._library.info(
            kind, "clGetKernelWorkGroupInfo", self._handle(), self._context.device_handle, question
        )

    def launch(self, arguments: Sequence[Passed], grid: Grid, is_timed: bool) -> Times:
        context, agent = self._context, self._library.agent
        words: list[Word] = [0] * 5  # for its results
        words += context.handle, context.queue(is_timed), self._handle(), context.works_in_host_memory, is_timed
        words += len(grid.items), *(size for sizes in grid for size in (*(sizes or ()), 0, 0, 0)[:3]), len(arguments)
        block_of = functools.cache(Block.of)
        for argument in arguments:
            own = _words_of(argument, block_of)
            words += *own, *[0] * (_WORDS_OF_AN_ARGUMENT - len(own))
        with passing_on_last_words():
            outcome = agent.call(agent.function_in(_SOURCE, "launch"), *words)
        pass_on(outcome.log)
        status, step, index, wall_nanoseconds, device_nanoseconds = outcome.words[:5]
        if not status:
            return Times(device_nanoseconds * 1e-9 if is_timed else None, wall_nanoseconds * 1e-9)
        if step == _Step.SETTING:
            raise LaunchRefused(_failure("clSetKernelArg", status), index)
        if step == _Step.ENQUEUING:
            raise LaunchRefused(_failure("clEnqueueNDRangeKernel", status))
        raise OpenCLError(_failure("The launch" if step == _Step.RUNNING else f"Making argument {index + 1}", status))


def _words_of(argument: Passed, block_of: Callable[[Buffer], Block]) -> Sequence[Word]:
    """The start of a `struct argument`."""
    match argument:
        case bytes():
            return _Kind.VALUE, argument, len(argument)
        case Region(view, size):
            return _Kind.BUFFER, block_of(view.buffer), view.memory.size, view.start, size
        case LocalBytes(size):
            return _Kind.VALUE, 0, size
        case Scratch(data):
            return _Kind.BUFFER, Block(data.reshape(-1).view(np.uint8)), data.nbytes, 0, data.nbytes
        case ImageArgument(data):
            return _Kind.IMAGE, Block(data.reshape(-1)), data.nbytes, *argument[1:5], *argument.extents
        case SamplerArgument():
            return _Kind.SAMPLER, 0, 0, *argument
    return (_Kind.NULL_POINTER,)
