"""Build OpenCL kernels, and keep their binaries."""

import contextlib
import copy
import functools
import json
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import pyopencl as cl

from kerncheck.framework import skip
from kerncheck.framework.errors import BuildError

from ..device.cache import CacheEntry
from ..device.signatures import BUFFER, VALUE, Parameter
from ..device.source import Defines, Source
from ..device.staging import staged, with_origins
from .dirty_locals import DirtyLocals
from .enqueueing import OpenCLProgram
from .environment import OPTION_VARIABLES
from .extensions import lacking_extension
from .local_memory import Local
from .platforms import Context

_ELEMENTS = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "ulong": "uint64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}
_FLUSHING_OPTIONS = {"-cl-denorms-are-zero", "-cl-unsafe-math-optimizations", "-cl-fast-relaxed-math"}
# Runtimes split options at spaces, and Oclgrind hangs on the rest of such a value.
_SPACED_DEFINE = re.compile(
    r"""(?<!\S)-D\s*(\w+(?:\([^)]*\))?)=(?:"([^"]*\s[^"]*)"|([^\s"]+(?:\s+(?!-[A-Za-z])\S+)+))"""
)


def build(context: Context, source: Source, name: str, options: Sequence[str]) -> OpenCLProgram:
    kernel, parameters = _kernel(context, source, name, options)

    @functools.cache
    def with_dirty_locals(dirt: int) -> OpenCLProgram | None:
        edit = DirtyLocals(name, tuple(parameters), dirt)
        try:
            return OpenCLProgram(context, *_kernel(context, source, edit.entry, options, edit))
        except BuildError:
            return None

    flags = " ".join([*options, *(os.environ.get(variable, "") for variable in OPTION_VARIABLES)]).split()
    program = OpenCLProgram(context, kernel, parameters, with_dirty_locals)
    program.flushes_subnormals = not context.has_subnormals or bool(_FLUSHING_OPTIONS.intersection(flags))
    return program


def _kernel(
    context: Context, source: Source, name: str, options: Sequence[str], edit: DirtyLocals | None = None
) -> tuple[cl.Kernel, list[Parameter]]:
    device, flags = context.device, " ".join(options)
    source = _with_defines(
        source, tuple((macro, quoted or plain) for macro, quoted, plain in _SPACED_DEFINE.findall(flags))
    )
    flags = _SPACED_DEFINE.sub("", flags)
    tools = device.name, device.driver_version, device.platform.version, cl.VERSION_TEXT
    variables, additions = list(map(os.environ.get, OPTION_VARIABLES)), edit.applied_to("") if edit else ""
    entry = CacheEntry("opencl", source.identity, name, flags, tools, variables, additions)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel's runtime chatters about every build
        if cached := entry.read():
            signature, binary = cached.split(b"\n", 1)
            with contextlib.suppress(cl.Error):  # the driver no longer takes it
                kernel = cl.Kernel(cl.Program(context.context, [device], [binary]).build([flags]), name)
                return kernel, [Parameter(*row) for row in json.loads(signature)]
        program = _compile(context, source, flags, edit) if edit else _compile_or_skip(context, source, flags)
    if name not in (names := program.kernel_names.split(";")):
        raise BuildError(f"The source has no kernel of that name. It has: {', '.join(names) or 'none'}.")
    kernel = cl.Kernel(program, name)
    parameters = [_parameter(kernel, index) for index in range(kernel.num_args)]
    # The signature is kept too, because Intel's runtime has none for a program that is loaded from a binary.
    entry.write(json.dumps([astuple(parameter) for parameter in parameters]).encode() + b"\n" + program.binaries[0])
    return kernel, parameters


def _compile_or_skip(context: Context, source: Source, flags: str) -> cl.Program:
    def log_with(defines: Defines) -> str:
        try:
            _compile(context, _with_defines(source, defines), flags)
        except BuildError as error:
            return str(error)
        return ""

    try:
        return _compile(context, source, flags)
    except BuildError as error:
        if extension := lacking_extension(source, context.device.extensions.split(), str(error), log_with):
            skip(f"The OpenCL device lacks {extension}.")
        raise


def _compile(context: Context, source: Source, flags: str, edit: DirtyLocals | None = None) -> cl.Program:
    with staged(source) as (text, _):
        program = cl.Program(context.context, edit.applied_to(text) if edit else text)
        try:
            program.build([flags, "-cl-kernel-arg-info"], cache_dir=False)  # type: ignore[arg-type]
        except cl.Error as error:
            raise BuildError(with_origins(_compiler_log(str(error)), source)) from None
    return program


def _with_defines(source: Source, defines: Defines) -> Source:
    extended = copy.copy(source)
    extended.defines = (*defines, *source.defines)
    return extended


def _compiler_log(message: str) -> str:
    """The log, without what pyopencl puts around it."""
    log = re.search(r"Build on <.*?>:\n(.*?)\n\(options: ", message, re.DOTALL)
    return (log[1].strip() if log else "") or message


def _parameter(kernel: Any, index: int) -> Parameter:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    name, type_name = kernel.get_arg_info(index, info.NAME), kernel.get_arg_info(index, info.TYPE_NAME)
    space = kernel.get_arg_info(index, info.ADDRESS_QUALIFIER)
    if re.fullmatch(r"image\d.*_t|sampler_t", type_name):
        raise BuildError(f"`{type_name} {name}`: images and samplers are not supported. Pass a buffer.")
    kind = {spaces.LOCAL: Local.kind, spaces.PRIVATE: VALUE}.get(space, BUFFER)
    is_const = bool(kernel.get_arg_info(index, info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST)
    built_in = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?\s*\*?", type_name.replace("unsigned ", "u"))
    element = _ELEMENTS.get(built_in[1]) if built_in and type_name != "uchar*" else None
    lanes = int(built_in[2] or 1) if built_in and element else 1
    space_name = {spaces.GLOBAL: "__global", spaces.LOCAL: "__local", spaces.CONSTANT: "__constant"}.get(space, "")
    read_only = is_const or space == spaces.CONSTANT
    return Parameter(name, type_name, kind, element, lanes, read_only, qualifiers=space_name)
