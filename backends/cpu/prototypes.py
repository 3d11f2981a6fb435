"""Read a C function's parameters from preprocessed source."""

import re

import numpy as np

from kerncheck.framework.errors import BuildError

from ..device.signatures import BUFFER, VALUE, Parameter

_INTEGERS = {"char": "b", "short": "h", "int": "i", "long": "l", "long long": "q"}  # NumPy's codes for C's types
_ELEMENTS = {
    "float": "float32",
    "double": "float64",
    "_Float16": "float16",
    "__fp16": "float16",
    "size_t": "uintp",
    "ptrdiff_t": "intp",
    "_Bool": "bool",
    "bool": "bool",
    **{f"{sign}int{width}_t": f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)},
    **_INTEGERS,
    **{f"unsigned {name}": code.upper() for name, code in _INTEGERS.items()},
    "unsigned": "I",
}
_ANY_ARRAY = ("char", "unsigned char")
_IGNORED_WORDS = {"const", "volatile", "signed", "register", "restrict", "__restrict", "__restrict__"}


def parameters_of(name: str, source: str) -> list[Parameter]:
    if not (definition := re.search(rf"\b{re.escape(name)}\s*\(([^(){{}};]*)\)\s*\{{", source)):
        raise BuildError("The source defines no function of that name whose parameters are numbers and pointers.")
    declarations = [text for text in definition[1].split(",") if text.strip() not in ("", "void")]
    return list(map(_parameter, declarations))


def _parameter(declaration: str) -> Parameter:
    is_pointer = "*" in declaration or "[" in declaration
    *words, name = (word for word in re.findall(r"\w+", declaration.partition("[")[0]) if word not in _IGNORED_WORDS)
    if len(words) > 1 and words[-1] == "int" and words[-2] in ("short", "long"):
        words.pop()
    type_name = " ".join(words) or "int"
    if declaration.count("*") > 1:
        raise BuildError(f"`{declaration.strip()}`: a pointer to pointers cannot be passed. Use one flat array.")
    known = type_name in _ELEMENTS and not (is_pointer and type_name in _ANY_ARRAY)
    element = np.dtype(_ELEMENTS[type_name]).name if known else None
    if is_pointer:
        read_only = "const" in declaration.partition("*")[0].split()
        may_be_vector = type_name not in (*_ELEMENTS, "void")
        return Parameter(name, f"{type_name}*", BUFFER, element, read_only=read_only, over_aligned=may_be_vector)
    if element == "float16" or "struct" in words:
        raise BuildError(f"`{declaration.strip()}` cannot be passed by value. Take a pointer to it.")
    return Parameter(name, type_name, VALUE, element)
