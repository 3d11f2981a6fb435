"""The program in which sanitized functions run. When one ends its process, a new fork takes over."""

import ctypes
import functools
import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from kerncheck.framework.host.process import standard_floating_point
from kerncheck.framework.model.errors import BuildError

from .functions import Signature, function_in, to_c

_ALIGNMENT = 256
_DISMISSED = 77
_C = ctypes.CDLL(None)


class Pointer(NamedTuple):
    buffer: int
    offset: int


class Order(NamedTuple):
    """With no calls, the answer is why it cannot be loaded, or "". Otherwise there are two: where the buffers lie,
    and then the result with their contents."""

    library: str
    signature: Signature
    calls: Sequence[Sequence[Any]] = ()
    contents: Sequence[bytes] = ()


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    while True:
        if not (child := os.fork()):
            try:
                while True:
                    _answer(connection.recv(), connection)
            except (EOFError, OSError):
                os._exit(_DISMISSED)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == _DISMISSED:
            return
        connection.send(None)


def _answer(request: Order, connection: Connection) -> None:
    try:
        function = function_in(request.library, request.signature)
    except BuildError as error:
        connection.send(str(error))
        return
    if not request.calls:
        connection.send("")
        return
    blocks = list(map(_allocated, request.contents))
    connection.send(blocks)
    for arguments in request.calls:
        with standard_floating_point():
            result = function(*map(functools.partial(_passed, blocks), arguments))
    _C.fflush(None)
    contents = [ctypes.string_at(block, len(content)) for block, content in zip(blocks, request.contents, strict=False)]
    connection.send((request.signature.from_c(result), contents))
    for block in blocks:
        _C.free(ctypes.c_void_p(block))


def _allocated(content: bytes) -> int:
    """Of exactly its size, so that the sanitizer knows where it ends."""
    block = ctypes.c_void_p()
    _C.posix_memalign(ctypes.byref(block), ctypes.c_size_t(_ALIGNMENT), ctypes.c_size_t(len(content)))
    ctypes.memmove(block, content, len(content))
    return block.value or 0


def _passed(blocks: list[int], argument: Any) -> Any:
    """A table joins the blocks."""
    if isinstance(argument, Pointer):
        return ctypes.c_void_p(blocks[argument.buffer] + argument.offset)
    if isinstance(argument, list):
        blocks.append(_allocated(bytes((ctypes.c_void_p * len(argument))(*(_passed(blocks, e) for e in argument)))))
        return ctypes.c_void_p(blocks[-1])
    return None if argument is None else to_c(argument)
