"""Build OpenCL kernels, and keep their binaries."""

import contextlib
import copy
import functools
import json
import os
import re
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple

import pyopencl as cl

from kerncheck.framework import skip
from kerncheck.framework.errors import BuildError

from ..device.cache import CacheEntry
from ..device.signatures import Parameter
from ..device.source import Defines, Source
from ..device.staging import staged, staged_headers, with_origins
from .argument_info import parameters_of
from .dirty_locals import DirtyLocals
from .enqueueing import OpenCLProgram
from .environment import OPTION_VARIABLES
from .extensions import lacking_extension
from .platforms import Context

_ENTRY_VERSION = 2  # an entry also holds the signature, as this release reads it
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
    variables, additions = list(map(os.environ.get, OPTION_VARIABLES)), edit.applied_to("", []) if edit else ""
    entry = CacheEntry("opencl", _ENTRY_VERSION, source.identity, name, flags, tools, variables, additions)
    if cached := entry.read():
        signature, binary = cached.split(b"\n", 1)
        with _without_chatter(), contextlib.suppress(cl.Error):  # the driver may no longer take it
            kernel = cl.Kernel(cl.Program(context.context, [device], [binary]).build([flags]), name)
            return kernel, [Parameter(*row) for row in json.loads(signature)]
    is_as_written = not (edit or source.is_mutated)
    program = _compile_or_skip(context, source, flags) if is_as_written else _compile(context, source, flags, edit)
    if name not in (names := program.kernel_names.split(";")):
        raise BuildError(f"The source has no kernel of that name. It has: {', '.join(names) or 'none'}.")
    kernel = cl.Kernel(program, name)
    parameters = parameters_of(kernel, device, source, lambda more: _compile(context, source, flags, ending=more))
    if source.is_mutated:  # a mutant is built once
        return kernel, parameters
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


def _compile(
    context: Context, source: Source, flags: str, edit: DirtyLocals | None = None, ending: str = ""
) -> cl.Program:
    with staged(source) as (text, folder):
        if edit:
            text = edit.applied_to(text, staged_headers(folder))
        program = cl.Program(context.context, text + ending)
        try:
            with _without_chatter():
                program.build([flags, "-cl-kernel-arg-info"], cache_dir=False)  # type: ignore[arg-type]
        except cl.Error as error:
            raise BuildError(with_origins(_compiler_log(str(error)), source)) from None
    return program


def _without_chatter() -> AbstractContextManager[None]:
    """Intel's runtime comments on every build."""
    return warnings.catch_warnings(action="ignore", category=cl.CompilerWarning)


def _with_defines(source: Source, defines: Defines) -> Source:
    extended = copy.copy(source)
    extended.defines = (*defines, *source.defines)
    return extended


def _compiler_log(message: str) -> str:
    """The log, without what pyopencl puts around it."""
    log = re.search(r"Build on <.*?>:\n(.*?)\n\(options: ", message, re.DOTALL)
    return (log[1].strip() if log else "") or message
