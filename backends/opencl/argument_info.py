"""Ask the compiler for an OpenCL kernel's parameters."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyopencl as cl

from kerncheck.framework.errors import BuildError

from ..device.images import Image, Sampler
from ..device.signatures import BUFFER, VALUE, Parameter
from ..device.source import Source
from .local_memory import Local
from .opencl_images import IMAGE_TYPES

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
    kernel: cl.Kernel, device: cl.Device, source: Source, build_with: Callable[[str], cl.Program]
) -> list[Parameter]:
    """`build_with` compiles the source again, with more text after it."""
    parameters = [_parameter(kernel, index) for index in range(kernel.num_args)]
    names = {_base(parameter) for parameter in parameters if parameter.kind in (BUFFER, VALUE)}
    typedefs = sorted(name for name in names - {"void", *_BUILT_IN} if _may_be_number(name, source))
    meanings = _meanings(typedefs, device, build_with) if typedefs else {}
    return [_resolved(parameter, meanings.get(_base(parameter))) for parameter in parameters]


def struct_sizes(
    parameters: Sequence[Parameter], device: cl.Device, build_with: Callable[[str], cl.Program]
) -> dict[str, int]:
    """The bytes of each struct that is passed by value, by its parameter's name. PoCL takes any number of them."""
    structs = [parameter for parameter in parameters if parameter.kind == VALUE and not parameter.element]
    answers = _evaluated([f"sizeof({parameter.type_name})" for parameter in structs], [], device, build_with)
    return dict(zip((parameter.name for parameter in structs), answers, strict=False))


def _parameter(kernel: Any, index: int) -> Parameter:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    name, type_name = kernel.get_arg_info(index, info.NAME), kernel.get_arg_info(index, info.TYPE_NAME)
    type_name, space = type_name.replace("unsigned ", "u"), kernel.get_arg_info(index, info.ADDRESS_QUALIFIER)
    access = _ACCESSES.get(kernel.get_arg_info(index, info.ACCESS_QUALIFIER))
    if type_name in IMAGE_TYPES:
        dimensions, read_only = IMAGE_TYPES[type_name][0], access == "read_only"
        return Parameter(name, type_name, Image.kind, None, dimensions, read_only, qualifiers=f"__{access}")
    if access:
        raise BuildError(f"`{type_name} {name}` cannot be passed. The images are {', '.join(IMAGE_TYPES)}.")
    if type_name == "sampler_t":
        return Parameter(name, type_name, Sampler.kind)
    kind = {spaces.LOCAL: Local.kind, spaces.PRIVATE: VALUE}.get(space, BUFFER)
    element, lanes = (None, 1) if type_name in _BYTES else _BUILT_IN.get(type_name.rstrip("* "), (None, 1))
    is_const = bool(kernel.get_arg_info(index, info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST)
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


def _meanings(typedefs: Sequence[str], device: cl.Device, build_with: Callable[[str], cl.Program]) -> dict[str, str]:
    """OpenCL reports a typedef by its own name. So the compiler is asked which type each is."""
    lacking = [element for element, extension in _EXTENSIONS.items() if extension not in device.extensions.split()]
    known = [name for name, (element, _) in _BUILT_IN.items() if element not in lacking]
    lines = [f"#pragma OPENCL EXTENSION {name} : enable" for each, name in _EXTENSIONS.items() if each not in lacking]
    questions = [
        "1" + "".join(f" + {i} * __builtin_types_compatible_p({typedef}, {name})" for i, name in enumerate(known, 1))
        for typedef in typedefs
    ]
    answers = _evaluated(questions, lines, device, build_with)
    return {typedef: known[answer - 2] for typedef, answer in zip(typedefs, answers, strict=False) if answer > 1}


def _evaluated(
    expressions: Sequence[str], pragmas: Sequence[str], device: cl.Device, build_with: Callable[[str], cl.Program]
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
    sizes: list[Any] = [
        cl.Kernel(program, f"kerncheck_{i}").get_work_group_info(question, device) for i in range(len(kernels))
    ]
    return [size[0] for size in sizes]


def _resolved(parameter: Parameter, meaning: str | None) -> Parameter:
    if meaning is None:
        return parameter
    element, lanes = _BUILT_IN[meaning]
    return replace(parameter, element=element, lanes=lanes, is_typedef=True)
