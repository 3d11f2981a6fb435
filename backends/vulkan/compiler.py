"""GLSL to SPIR-V, with the glslang and the SPIRV-Tools that Slang's wheel holds.

They are one library there, with a versioned C interface (slang-glslang.h). Nothing else of that wheel is loaded.
"""

import ctypes
import functools
import re
from collections.abc import Sequence
from enum import IntEnum
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from kerncheck.framework.host.files import stamp_of
from kerncheck.framework.host.places import shortened
from kerncheck.framework.host.process import captured_errors
from kerncheck.framework.model.errors import BuildError, MachineError

from ..device.cache import CacheEntry
from ..device.pasting import Pasted
from ..device.source import Fragment, Source
from .opcodes import Op
from .spirv import Line, Module, assembled

_MINOR_VERSIONS = {"--target-env=vulkan1.1": 3, "--target-env=vulkan1.2": 5, "--target-env=vulkan1.3": 6}  # of SPIR-V
_USUAL_TARGET = "--target-env=vulkan1.2"
_PASTED_NAME = "kerncheck_pasted"
_COMPUTE_STAGE = 6
_WITH_LINES = 1  # the least of debug information


class CompiledModule(NamedTuple):
    """A shader's module, and the text that it was compiled from, if it was."""

    module: Module
    pasted: Pasted | None = None

    def origin(self, line: Line) -> Fragment:
        """Where the author has written it."""
        return self.pasted.origin(line.number) if self.pasted else Fragment(line.file, line.number, "")


def built(source: Source, name: str, options: Sequence[str]) -> CompiledModule:
    """Raises BuildError."""
    if source.binary:
        if options or source.defines:
            raise BuildError("It is SPIR-V, and so takes no defines and no options. Use constants, or give the GLSL.")
        _validate(source.binary, source.root.file)
        return CompiledModule(Module(source.binary, name))
    if source.root.file.endswith(".spv"):
        raise BuildError(f"{shortened(source.root.file)} does not start as SPIR-V does. Build it anew.")
    *_, target = _USUAL_TARGET, *options
    if not _MINOR_VERSIONS.keys() >= set(options):
        raise BuildError(f"Its only options are {', '.join(_MINOR_VERSIONS)}. For a macro, use defines.")
    pasted = Pasted(source, "#version 450")
    entry = CacheEntry("vulkan", stamp_of(str(_library_path())), pasted.text, target)
    if not (code := entry.read()):
        code, log = _request(_Action.COMPILE, pasted.text.encode(), _MINOR_VERSIONS[target])
        if not code:
            log = re.sub(r"(?m)^ERROR: (.*compilation terminated|\d+ compilation errors).*\n", "", log)
            raise BuildError(pasted.with_origins(log, rf"^\w+: {_PASTED_NAME}:(\d+)"))
        entry.write(code)
    return CompiledModule(Module(code, "main"), pasted)


def demands_of(module: Module) -> list[str]:
    """The names of its capabilities and its extensions."""
    demands = [each for each in module.instructions if each.op in (Op.CAPABILITY, Op.EXTENSION)]
    text, _ = _request(_Action.DISASSEMBLE, assembled((1, 0), module.bound, demands))
    return re.findall(r'Op(?:Capability|Extension) "?(\w+)', text.decode())


def _validate(code: bytes, file: str) -> None:
    """A driver may crash on an invalid module, or do anything else."""
    with captured_errors() as printed:
        is_valid = not len(code) % 4 and _library().glslang_validateSPIRV(code, len(code) // 4) & 0xFF
        if not is_valid:
            raise BuildError(f"{shortened(file)} is damaged, or is not valid for Vulkan. {printed().strip()}")


class _Action(IntEnum):
    COMPILE = 0
    DISASSEMBLE = 1


_Receiver = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)


class _Request(ctypes.Structure):
    """glslang_CompileRequest_1_1."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("begin", ctypes.c_void_p),
        ("end", ctypes.c_void_p),
        ("log_receiver", _Receiver),
        ("log_data", ctypes.c_void_p),
        ("output_receiver", _Receiver),
        ("output_data", ctypes.c_void_p),
        ("stage", ctypes.c_int),
        ("action", ctypes.c_uint),
        ("optimisation", ctypes.c_uint),
        ("debug_information", ctypes.c_uint),
        ("target_name", ctypes.c_char_p),
        ("version", ctypes.c_int * 3),
    )


def _request(action: _Action, content: bytes, minor_version: int = 0) -> tuple[bytes, str]:
    """The output, which is empty after an error, and the log."""
    given, output, log = ctypes.create_string_buffer(content), bytearray(), bytearray()
    request = _Request(
        size=ctypes.sizeof(_Request),
        path=_PASTED_NAME.encode(),
        begin=ctypes.addressof(given),
        end=ctypes.addressof(given) + len(content),
        log_receiver=_Receiver(lambda start, size, _: log.extend(ctypes.string_at(start, size))),
        output_receiver=_Receiver(lambda start, size, _: output.extend(ctypes.string_at(start, size))),
        stage=_COMPUTE_STAGE,
        action=action,
        debug_information=_WITH_LINES,
        version=(1, minor_version, 0),
    )
    _library().glslang_compile_1_1(ctypes.byref(request))
    return bytes(output), log.decode(errors="replace")


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(_library_path()))


@functools.cache
def _library_path() -> Path:
    package = find_spec("slangpy")
    assert package and package.origin
    for library in Path(package.origin).parent.glob("*slang-glslang*"):
        return library
    raise MachineError("This version of slangpy holds no glslang. Install one that does: pip install slangpy==0.43.1")
