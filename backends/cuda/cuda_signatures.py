"""A CUDA kernel's parameters. The compiler spells their types in the name of a template, and the text has the names."""

import ctypes
import functools
import re
from collections.abc import Iterator

from ..device.signatures import BUFFER, VALUE, Parameter
from ..device.source import COMMENT, Source

HELPERS = """template <class T, int size, bool is_enum> struct kerncheck_parameter {};
template <class... T> struct kerncheck_list {};
template <class... T>
__device__ kerncheck_list<kerncheck_parameter<T, sizeof(T), __is_enum(T)>...> kerncheck_parameters(void (*)(T...));
template <class T> __global__ void kerncheck_signature() {}
"""

_PARAMETER = re.compile(r"kerncheck_parameter<(.*?), (\d+), (true|false)>(?=, kerncheck_parameter<|[ >]*\(\)$)")
_SCALARS = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "unsigned int": "uint32",
    "long": "int64",
    "unsigned long": "uint64",
    "long long": "int64",
    "unsigned long long": "uint64",
    "float": "float32",
    "double": "float64",
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
}
_LANES = {  # as vectors spell them
    **_SCALARS,
    "char": "int8",
    "uchar": "uint8",
    "ushort": "uint16",
    "uint": "uint32",
    "ulong": "uint64",
    "longlong": "int64",
    "ulonglong": "uint64",
}
_ATTRIBUTE = r"__(?:launch_bounds|attribute|cluster_dims|maxnreg)__\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_HEAD = re.compile(r"__global__[^;{}()]*?(\w+)\s*(?:<[^;{}()]*>\s*)?\(((?:[^()]|\([^()]*\))*)\)\s*\{")


def question(name: str) -> str:
    """A name expression, whose symbol `read` takes."""
    return f"kerncheck_signature<decltype(kerncheck_parameters({name}))>"


def read(symbol: str, name: str, source: Source) -> tuple[list[Parameter], list[int]]:
    """The parameters, and their sizes."""
    types = _PARAMETER.findall(_demangled(symbol))
    names = _names(name.partition("<")[0].rpartition("::")[2].strip(), len(types), source)
    parameters = [
        _parameter(name, spelling, f"int{8 * int(size)}" if is_enum == "true" else None)
        for name, (spelling, size, is_enum) in zip(names, types, strict=True)
    ]
    return parameters, [int(size) for _, size, _ in types]


def kernel_names(source: Source) -> list[str]:
    return list(dict.fromkeys(name for name, _ in _heads(source)))


def _parameter(name: str, spelling: str, enum_element: str | None) -> Parameter:
    pointee, star, _ = spelling.rpartition("*")
    if not star or spelling.endswith(">"):
        element, lanes = ("int8", 1) if spelling == "char" else _element_of(spelling)
        return Parameter(name, spelling, VALUE, enum_element or element, lanes)
    words = [word for word in pointee.split() if word not in ("const", "volatile")]
    read_only = "const" in pointee.split()[-2:]
    element, _ = _element_of(" ".join(words))
    type_name = f"{'const ' if read_only else ''}{' '.join(words)}*"
    return Parameter(name, type_name, BUFFER, element, read_only=read_only, takes_null=True)


def _element_of(spelling: str) -> tuple[str | None, int]:
    """NumPy's name for its elements, and how many it has."""
    if spelling in _SCALARS:
        return _SCALARS[spelling], 1
    if spelling[:-1] in _LANES and spelling[-1] in "1234":
        return _LANES[spelling[:-1]], int(spelling[-1])
    return ("uint32", 3) if spelling == "dim3" else (None, 1)


def _names(kernel: str, count: int, source: Source) -> list[str]:
    """A kernel that a macro writes, or whose list depends on an #if, gets numbers."""
    lists = [names for name, names in _heads(source) if name == kernel and len(names) == count]
    names = lists[0] if lists and all(names == lists[0] for names in lists) else [""] * count
    return [name if name and names.count(name) == 1 else f"argument_{number}" for number, name in enumerate(names, 1)]


def _heads(source: Source) -> Iterator[tuple[str, list[str]]]:
    for fragment in source.originals:
        for name, declarations in _HEAD.findall(re.sub(f"{COMMENT}|{_ATTRIBUTE}", " ", fragment.text)):
            bare = re.sub(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]", " ", declarations)
            yield name, [_last_word(each.partition("=")[0]) for each in bare.split(",")]


def _last_word(declaration: str) -> str:
    found = re.search(r"\w[\s*&]+(\w+)\s*$", declaration)
    return found[1] if found else ""


def _demangled(symbol: str) -> str:
    text = _demangler()(symbol.encode(), None, None, None)
    try:
        return ctypes.string_at(text).decode()
    finally:
        ctypes.CDLL(None).free(ctypes.c_void_p(text))


@functools.cache
def _demangler() -> "ctypes._NamedFuncPointer":
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    return function
