"""Build OpenCL kernels, keep their binaries, and launch them."""

import contextlib
import json
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pyopencl as cl

from kerncheck.framework import attempt, skip
from kerncheck.framework.errors import UsageError
from kerncheck.framework.measure.instruments import DEVICE_MEMORY, DEVICE_TIMER

from ..arrays import Local
from ..backend import BuildError, Grid, Program
from ..cache import cache_entry, publish
from ..parameters import Kind, Parameter
from ..source import Source, with_origins
from .driver import Context, GuardedBuffer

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
_LOG_PLACE = r"^<kernel>:(\d+)"  # NVIDIA's compiler ignores `#line`
_ENABLED_EXTENSION = re.compile(r"^\s*#\s*pragma\s+OPENCL\s+EXTENSION\s+(\w+)\s*:\s*enable", re.MULTILINE)


class OpenCLProgram(Program):
    def __init__(self, context: Context, kernel: cl.Kernel, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self._context = context
        self._kernel = kernel
        self._values: dict[int, bytes] = {}  # a kernel keeps its arguments, and pyopencl is slow to set a value
        self._largest_group = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, context.device)

    def launch(self, arguments: Sequence[Any], grid: Grid) -> float | None:
        for index, argument in enumerate(arguments):
            passed = self._passed(argument)
            if isinstance(passed, bytes) and self._values.get(index) == passed:
                continue
            try:
                self._kernel.set_arg(index, passed)
            except cl.Error as error:
                raise UsageError(f"OpenCL refuses the argument `{self.parameters[index]}`: {error}") from None
            if isinstance(passed, bytes):
                self._values[index] = passed
        context, meter = self._context, attempt.active().meter
        queue = context.profiling_queue if meter.wants(DEVICE_TIMER) else context.queue
        try:
            event = cl.enqueue_nd_range_kernel(queue, self._kernel, grid.global_size, grid.local_size)
        except cl.Error:
            # Asked only now, because NVIDIA reports 256 for kernels that run well in groups of 1,024.
            if grid.local_size and math.prod(grid.local_size) > self._largest_group:
                skip(f"The OpenCL device runs this kernel in work groups of at most {self._largest_group}.")
            raise
        event.wait()
        if context.sanitizer:
            context.sanitizer.report()
        if meter.wants(DEVICE_MEMORY):
            meter.peak(DEVICE_MEMORY, "Max in use", context.bytes_in_use())
        return (event.profile.end - event.profile.start) * 1e-9 if meter.wants(DEVICE_TIMER) else None

    def _passed(self, argument: Any) -> Any:
        if isinstance(argument, GuardedBuffer):
            return argument.visible
        if isinstance(argument, Local):
            if argument.nbytes > self._context.device.local_mem_size:
                skip(f"The OpenCL device has {self._context.device.local_mem_size:,} bytes of local memory.")
            return cl.LocalMemory(argument.nbytes)
        return (np.resize(argument, 4) if argument.size == 3 else argument).tobytes()  # a 3-vector has the size of 4


def build(context: Context, source: Source, name: str, options: Sequence[str]) -> OpenCLProgram:
    device, text = context.device, source.render()
    entry = cache_entry("opencl", text, name, options, device.name, device.driver_version, device.platform.version)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel's runtime chatters about every build
        with contextlib.suppress(FileNotFoundError, ValueError, cl.Error):  # no usable entry: build anew
            signature, binary = entry.read_bytes().split(b"\n", 1)
            program = cl.Program(context.context, [device], [binary]).build(list(options))
            return OpenCLProgram(context, cl.Kernel(program, name), [Parameter(*row) for row in json.loads(signature)])
        program = _compile(context, source, options)
    if name not in (names := program.kernel_names.split(";")):
        raise BuildError(f"The source has no kernel of that name. It has: {', '.join(names) or 'none'}.")
    kernel = cl.Kernel(program, name)
    parameters = [_parameter(kernel, index) for index in range(kernel.num_args)]
    # The signature is kept too, because Intel's runtime has none for a program that is loaded from a binary.
    publish(entry, json.dumps([astuple(parameter) for parameter in parameters]).encode() + b"\n" + program.binaries[0])
    return OpenCLProgram(context, kernel, parameters)


def _compile(context: Context, source: Source, options: Sequence[str]) -> cl.Program:
    text = source.render()
    program = cl.Program(context.context, text)
    try:
        program.build([*options, "-cl-kernel-arg-info"], cache_dir=False)  # type: ignore[arg-type]
    except cl.Error as error:
        failure = BuildError(with_origins(_compiler_log(str(error)), _LOG_PLACE, source.lines(marked=True)))
        for extension in sorted(set(_ENABLED_EXTENSION.findall(text)) - set(context.device.extensions.split())):
            if _is_enabled(context, text, extension, options):
                failure.lacking = f"The OpenCL device lacks {extension}."
        raise failure from None
    return program


def _is_enabled(context: Context, text: str, extension: str, options: Sequence[str]) -> bool:
    """A pragma behind an #ifdef that is false is no excuse for a failed build."""
    marked = _ENABLED_EXTENSION.sub(lambda found: "\n#error IS_ENABLED" if found[1] == extension else found[0], text)
    try:
        cl.Program(context.context, marked).build(list(options), cache_dir=False)  # type: ignore[arg-type]
    except cl.Error as error:
        return "IS_ENABLED" in str(error)
    return False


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
    kind: Kind = "local" if space == spaces.LOCAL else "value" if space == spaces.PRIVATE else "buffer"
    is_const = bool(kernel.get_arg_info(index, info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST)
    built_in = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?\s*\*?", type_name.replace("unsigned ", "u"))
    element = _ELEMENTS.get(built_in[1]) if built_in and type_name != "uchar*" else None
    lanes = int(built_in[2] or 1) if built_in and element else 1
    return Parameter(name, type_name, kind, element, lanes, read_only=is_const or space == spaces.CONSTANT)
