"""Build OpenCL kernels, and keep their binaries."""

import contextlib
import copy
import functools
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace

import pyopencl as cl

from kerncheck.framework.checks.expectations import skip
from kerncheck.framework.model.errors import BuildError

from ..device.cache import CacheEntry
from ..device.images import Image, Sampler
from ..device.signatures import BUFFER, VALUE, Parameter
from ..device.source import Defines, Source
from ..device.staging import staged, staged_headers, with_origins
from .arithmetic import arithmetic_of, is_c2_or_later
from .context import Context, DeviceInfo, KernelHandle, OpenCLError, ProgramHandle
from .extensions import lacking_extension
from .guards import BANDS, NOTES, LocalGuards, aliases_of_local, image_prelude
from .images import IMAGE_TYPES
from .local_memory import Local
from .program import RUNTIME_LOCAL_BYTES, Built, OpenCLProgram

_ENTRY_VERSION = 3  # an entry also holds the signature, as this release reads it
_FLUSHING_OPTIONS = {"-cl-denorms-are-zero", "-cl-unsafe-math-optimizations", "-cl-fast-relaxed-math"}
_LOCAL = re.compile(r"local\s")
_NO_PARAMETERS = re.compile(r"\b(?:__)?kernel\s+void\s+\w+\s*\(\s*(?:void\s*)?\)")
# Runtimes split options at spaces, and Oclgrind hangs on the rest of such a value.
_SPACED_DEFINE = re.compile(
    r"""(?<!\S)-D\s*(\w+(?:\([^)]*\))?)=(?:"([^"]*\s[^"]*)"|([^\s"]+(?:\s+(?!-[A-Za-z])\S+)+))"""
)


def build(context: Context, source: Source, name: str, options: Sequence[str]) -> OpenCLProgram:
    program = OpenCLProgram(context, name, _Variants(context, source, name, options))
    flags = " ".join([*options, *(os.environ.get(variable, "") for variable in context.option_variables)]).split()
    program.flushes_subnormals = not context.has_subnormals or bool(_FLUSHING_OPTIONS.intersection(flags))
    program.arithmetic = arithmetic_of(context.device, flags, source.words(flags))
    # From OpenCL C 2.0 on a program may have variables, and runtimes do not report them reliably.
    program.keeps_state = is_c2_or_later(flags)
    return program


class _Variants:
    """One kernel as it was written, and with guards for local memory and images. Each is built when it is needed."""

    def __init__(self, context: Context, source: Source, name: str, options: Sequence[str]) -> None:
        self._context, self._source, self._name, self._options = context, source, name, options
        self._guarded: dict[int, Built | None] = {}
        # A kernel whose local memory gets guards is spared the plain build, which would hardly ever be launched.
        has_local = any(_LOCAL.search(fragment.text) for fragment in source.includes)
        is_surely_guarded = has_local and not (context.sanitizer or _writes_images(source))
        early = self._edited(self._guards(BANDS[0])) if is_surely_guarded else None
        if early:
            self._guarded[BANDS[0]] = early
        self.first = early or self.plain

    @functools.cached_property
    def plain(self) -> Built:
        return _built(self._context, self._source, self._name, self._options)

    @functools.cached_property
    def declares_locals(self) -> bool:
        """NVIDIA reports a few bytes for a kernel that has none, and PoCL 5 none for any. Its text then decides."""
        reported = self.first.local_bytes
        if reported > RUNTIME_LOCAL_BYTES or not (reported or self._context.is_pocl):
            return bool(reported)
        guards = self._guards(BANDS[0], arguments=[])
        guards.edited([fragment.text for fragment in self._source.includes])
        return bool(guards.variables)

    def guarded(self, band: int) -> Built | None:
        if band not in self._guarded:
            guards = self._guards(band, _local_names(self.first))
            literal = replace(guards, is_literal=True)
            self._guarded[band] = self._edited(guards) or self._edited(literal) or self._wrapped(guards)
        return self._guarded[band]

    def _guards(self, band: int, arguments: Sequence[str] | None = None) -> LocalGuards:
        return LocalGuards(self._name, band, arguments, aliases=aliases_of_local(self._source, self._options))

    def _wrapped(self, guards: LocalGuards) -> Built | None:
        """A kernel that is called loses its attributes, and OpenCL does not define what becomes of its own locals."""
        has_attribute = any("reqd_sub_group_size" in fragment.text for fragment in self._source.includes)
        if not guards.arguments or has_attribute or self.first.local_bytes > RUNTIME_LOCAL_BYTES:
            return None
        return self._edited(replace(guards, wrapped=self.first.parameters))

    def _edited(self, guards: LocalGuards) -> Built | None:
        guards.edited([fragment.text for fragment in self._source.includes])
        if not (guards.variables or guards.wrapped or _writes_images(self._source)):
            return None
        try:
            built = _built(self._context, self._source, guards.entry, self._options, guards)
        except (BuildError, OpenCLError):
            return None
        is_whole = set(_local_names(built)) <= set(built.variables)
        return built if is_whole and (built.variables or built.has_image_guards) else None


def _writes_images(source: Source) -> bool:
    return any("write_image" in fragment.text for fragment in source.includes)


def _local_names(built: Built) -> list[str]:
    return [parameter.name for parameter in built.parameters if parameter.kind == Local.kind]


def _built(
    context: Context, source: Source, name: str, options: Sequence[str], guards: LocalGuards | None = None
) -> Built:
    device, flags, band = context.device, " ".join(options), guards.band if guards else 0
    has_image_guards = bool(guards) and _writes_images(source)
    source = _with_defines(
        source, tuple((macro, quoted or plain) for macro, quoted, plain in _SPACED_DEFINE.findall(flags))
    )
    flags = _SPACED_DEFINE.sub("", flags)
    tools = device.name, device.driver_version, device.platform_version, device.address_bits, cl.VERSION_TEXT
    variables = list(map(os.environ.get, context.option_variables))
    additions = guards and (guards.identity, image_prelude())
    entry = CacheEntry("opencl", _ENTRY_VERSION, source.identity, name, flags, tools, variables, additions)
    if cached := entry.read():
        signature, binary = cached.split(b"\n", 1)
        rows, sizes, guarded = json.loads(signature)
        with contextlib.suppress(OpenCLError):  # the driver may no longer take it
            kernel = context.loaded(binary, flags).kernel(name)
            return Built(kernel, [Parameter(*row) for row in rows], sizes, guarded, band, has_image_guards)
    is_as_written = not (guards or source.is_mutated)
    program = _compile_or_skip(context, source, flags) if is_as_written else _compile(context, source, flags, guards)
    if name not in (names := program.kernel_names()):
        raise BuildError(f"The source has no kernel of that name. It has: {', '.join(names) or 'none'}.")
    kernel, guarded = program.kernel(name), guards.variables if guards else []

    def build_with(ending: str) -> ProgramHandle:
        return _compile(context, source, flags, ending=ending)

    parameters = parameters_of(kernel, device, source, build_with)
    if parameters and parameters[-1].name == NOTES:
        del parameters[-1]
    else:  # if any were found, they are another kernel's
        guarded = []
    sizes = struct_sizes(parameters, build_with) if context.is_pocl and not source.is_mutated else {}
    structs = [parameter.name for parameter in parameters if parameter.kind == VALUE and not parameter.element]
    if context.is_pocl and (shared := changeable(structs, source)):
        with contextlib.suppress(BuildError):
            program = _compile(context, source, flags, guards, copied=(name, shared))
            kernel = program.kernel(name)
    if context.sanitizer:
        program = context.loaded(context.sanitizer.mended(program.binary()), flags)
        kernel = program.kernel(name)
    if not source.is_mutated:  # a mutant is built once
        # The signature is kept too, because Intel's runtime has none for a program that is loaded from a binary.
        signature = json.dumps([[astuple(parameter) for parameter in parameters], sizes, guarded]).encode()
        entry.write(signature + b"\n" + program.binary())
    return Built(kernel, parameters, sizes, guarded, band, has_image_guards)


def _compile_or_skip(context: Context, source: Source, flags: str) -> ProgramHandle:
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
    context: Context,
    source: Source,
    flags: str,
    guards: LocalGuards | None = None,
    ending: str = "",
    copied: tuple[str, Sequence[str]] | None = None,
) -> ProgramHandle:
    """`copied` is a kernel, and its structs of which each work item is to have a copy."""
    with staged(source) as (text, folder):
        if copied:
            text = with_own_copies(text, *copied)
            for header in staged_headers(folder):
                header.write_text(with_own_copies(header.read_text(encoding="utf-8"), *copied), encoding="utf-8")
        if guards:
            text = guards.applied_to(text, staged_headers(folder))
            if _writes_images(source):
                text = image_prelude() + text
        if context.sanitizer:
            ending += context.sanitizer.built_ins_for(source)
        try:
            return context.compiled(text + ending, [flags, "-cl-kernel-arg-info"], folder)
        except OpenCLError as error:
            log = str(error)
        # NVIDIA cannot describe a kernel that has no parameters, and there is nothing to describe.
        if _NO_PARAMETERS.search(text):
            with contextlib.suppress(OpenCLError):
                program = context.compiled(text + ending, [flags], folder)
                for kernel in map(program.kernel, program.kernel_names()):
                    if kernel.argument_count:  # this raises if another cannot be described now
                        kernel.argument_info(0, cl.kernel_arg_info.NAME, str)
                return program
        raise BuildError(with_origins(log, source))


def _with_defines(source: Source, defines: Defines) -> Source:
    extended = copy.copy(source)
    extended.defines = (*defines, *source.defines)
    return extended


# Ask the compiler for an OpenCL kernel's parameters.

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
_BUILT_IN = {
    f"{scalar}{lanes if lanes > 1 else ''}": (element, lanes)
    for scalar, element in _ELEMENTS.items()
    for lanes in (1, 2, 3, 4, 8, 16)
}
_ACCESSES = {
    getattr(cl.kernel_arg_access_qualifier, name.upper()): name for name in ("read_only", "write_only", "read_write")
}
_BYTES = ("char*", "uchar*", "void*")  # which take any array
_EXTENSIONS = {"float16": "cl_khr_fp16", "float64": "cl_khr_fp64"}


def parameters_of(
    kernel: KernelHandle, device: DeviceInfo, source: Source, build_with: Callable[[str], ProgramHandle]
) -> list[Parameter]:
    """`build_with` compiles the source again, with more text after it."""
    parameters = [_parameter(kernel, index) for index in range(kernel.argument_count)]
    kinds = (VALUE,) if source.is_mutated else (BUFFER, VALUE)  # the unchanged kernel has checked the arrays' types
    names = {_base(parameter) for parameter in parameters if parameter.kind in kinds}
    typedefs = sorted(name for name in names - {"void", *_BUILT_IN} if _may_be_number(name, source))
    meanings = _meanings(typedefs, device, build_with) if typedefs else {}
    return [_resolved(parameter, meanings.get(_base(parameter))) for parameter in parameters]


def struct_sizes(parameters: Sequence[Parameter], build_with: Callable[[str], ProgramHandle]) -> dict[str, int]:
    """The bytes of each struct that is passed by value, by its parameter's name. PoCL takes any number of them."""
    structs = [parameter for parameter in parameters if parameter.kind == VALUE and not parameter.element]
    answers = _evaluated([f"sizeof({parameter.type_name})" for parameter in structs], [], build_with)
    return dict(zip((parameter.name for parameter in structs), answers, strict=False))


def _parameter(kernel: KernelHandle, index: int) -> Parameter:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    name, type_name = kernel.argument_info(index, info.NAME, str), kernel.argument_info(index, info.TYPE_NAME, str)
    type_name, space = type_name.replace("unsigned ", "u"), kernel.argument_info(index, info.ADDRESS_QUALIFIER, int)
    access = _ACCESSES.get(kernel.argument_info(index, info.ACCESS_QUALIFIER, int))
    if type_name in IMAGE_TYPES:
        dimensions, read_only = IMAGE_TYPES[type_name][0], access == "read_only"
        return Parameter(name, type_name, Image.kind, None, dimensions, read_only, qualifiers=f"__{access}")
    if access:
        raise BuildError(f"`{type_name} {name}` cannot be passed. The images are {', '.join(IMAGE_TYPES)}.")
    if type_name == "sampler_t":
        return Parameter(name, type_name, Sampler.kind)
    kind = {spaces.LOCAL: Local.kind, spaces.PRIVATE: VALUE}.get(space, BUFFER)
    element, lanes = (None, 1) if type_name in _BYTES else _BUILT_IN.get(type_name.rstrip("* "), (None, 1))
    is_const = bool(kernel.argument_info(index, info.TYPE_QUALIFIER, int) & cl.kernel_arg_type_qualifier.CONST)
    space_name = {spaces.GLOBAL: "__global", spaces.LOCAL: "__local", spaces.CONSTANT: "__constant"}.get(space, "")
    read_only = is_const or space == spaces.CONSTANT
    return Parameter(name, type_name, kind, element, lanes, read_only, qualifiers=space_name, takes_null=True)


def _base(parameter: Parameter) -> str:
    return parameter.type_name.rstrip("* ")


def _may_be_number(name: str, source: Source) -> bool:
    """It spares a build where the type plainly is a struct."""
    ends_struct = re.compile(rf"\}}\s*{re.escape(name)}\s*;")
    starts_plain = re.compile(rf"typedef(\s+enum[^{{}};]*\{{[^{{}}]*\}})?[^{{}};]*\b{re.escape(name)}\b")
    texts = [fragment.text for fragment in source.includes]
    return name.isidentifier() and (any(map(starts_plain.search, texts)) or not any(map(ends_struct.search, texts)))


def _meanings(
    typedefs: Sequence[str], device: DeviceInfo, build_with: Callable[[str], ProgramHandle]
) -> dict[str, str]:
    """OpenCL reports a typedef by its own name. So the compiler is asked which type each is."""
    lacking = [element for element, extension in _EXTENSIONS.items() if extension not in device.extensions.split()]
    known = [name for name, (element, _) in _BUILT_IN.items() if element not in lacking]
    lines = [f"#pragma OPENCL EXTENSION {name} : enable" for each, name in _EXTENSIONS.items() if each not in lacking]
    questions = [
        "1" + "".join(f" + {i} * __builtin_types_compatible_p({typedef}, {name})" for i, name in enumerate(known, 1))
        for typedef in typedefs
    ]
    answers = _evaluated(questions, lines, build_with)
    return {typedef: known[answer - 2] for typedef, answer in zip(typedefs, answers, strict=False) if answer > 1}


def _evaluated(
    expressions: Sequence[str], pragmas: Sequence[str], build_with: Callable[[str], ProgramHandle]
) -> list[int]:
    """Each positive constant becomes the group size of an empty kernel. None at all, if the compiler refuses one."""
    if not expressions:
        return []
    kernels = [  # NVIDIA cannot describe a kernel with no parameter
        f"__kernel __attribute__((reqd_work_group_size({value}, 1, 1))) void kerncheck_{i}(int kerncheck_unused) {{}}"
        for i, value in enumerate(expressions)
    ]
    try:
        program = build_with("\n".join([*pragmas, *kernels]))
    except BuildError:
        return []
    question = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
    return [program.kernel(f"kerncheck_{i}").group_info(question, list[int])[0] for i in range(len(kernels))]


def _resolved(parameter: Parameter, meaning: str | None) -> Parameter:
    if meaning is None:
        return parameter
    element, lanes = _BUILT_IN[meaning]
    return replace(parameter, element=element, lanes=lanes, is_typedef=True)


# In PoCL 3.1, the work items of a group share a struct that is passed by value. Here each gets its own copy.

_PART = r"(?:\s*\.\s*\w+|\s*\[[^;]*?\])"


def changeable(names: Sequence[str], source: Source) -> list[str]:
    """The structs that the source may assign to, or point to. It spares the others a build."""
    texts = [fragment.text for fragment in source.includes]
    forms = rf"\bNAME{_PART}*\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(?:[=(,]\s*&|\+\+|--)\s*NAME\b"
    return [name for name in names if any(re.search(forms.replace("NAME", name), text) for text in texts)]


def with_own_copies(text: str, kernel: str, names: Sequence[str]) -> str:
    def edited(head: re.Match[str]) -> str:
        parameters, copies = head[0], ""
        for name in names:
            parameters, count = re.subn(rf"\b{name}(?=\s*[,)])", f"kerncheck_given_{name}", parameters)
            copies += f" __typeof__(kerncheck_given_{name}) {name} = kerncheck_given_{name};" if count else ""
        return parameters + copies

    return re.sub(rf"\bvoid\s+{kernel}\s*\([^;{{}}]*\{{", edited, text)
