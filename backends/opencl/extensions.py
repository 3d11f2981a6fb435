"""Tell a build that fails for what the device lacks from one that has a mistake in it."""

import re
from collections.abc import Callable, Collection

from kerncheck.framework.host.places import shortened

from ..device.source import Defines, Source

_ENABLED = re.compile(r"\bOPENCL\s+EXTENSION\s+(\w+)\s*:\s*(?:enable|require)")
_PLACE = re.compile(r"^(?:error: )?(.+?):(\d+):\d+")
_SPELLING = re.compile(r" <Spelling=.*?>")
_UNKNOWN = re.compile(r"(?:undeclared (?:identifier|function)|implicit declaration of function|find symbol) '?(\w+)")
_NO_OVERLOAD = re.compile(r"(?:no matching function for call to|call to) '(\w+)'")
_FOLD = r"(reduce|scan_(in|ex)clusive)"
# What the specifications add, by a part of the extension's name. Any other unknown name is a typo.
_FUNCTIONS = {
    "subgroup": r"get_((max_)?sub_group_size|(enqueued_)?num_sub_groups|sub_group_((local_)?id|(eq|[gl][et])_mask))"
    r"|memory_scope_sub_group"
    rf"|sub_group_(barrier|all|any|elect|broadcast(_first)?|{_FOLD}_(add|min|max)|shuffle(_xor|_up|_down)?|rotate)"
    r"|sub_group_((inverse_)?ballot\w*|non_uniform_\w+|clustered_\w+)"
    r"|intel_sub_group_(shuffle(_xor|_up|_down)?|block_(read|write)(_u[csil])?(2|4|8|16)?)",
    "atomics": r"atom(ic)?_(fetch_)?(add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor)(_explicit)?",
    "integer_dot_product": r"(arm_)?dot(_acc(_sat)?)?(_4x8packed_[su]{2}_u?int)?",
    "extended_bit_ops": r"bitfield_(insert|extract_(un)?signed)|bit_reverse",
}
_TYPES = {"cl_khr_fp16": "half", "cl_khr_fp64": "double"}
_CONSTANTS = {"half": ("HALF", "H"), "double": ("DBL", "")}
_COUNTS = "DIG", "MANT_DIG", "MAX_10_EXP", "MAX_EXP", "MIN_10_EXP", "MIN_EXP", "RADIX"
_OTHERS = {
    "half": [("read_imageh", "read_imagef"), ("write_imageh", "write_imagef"), ("atomic_half", "atomic_float")],
    "double": [("HUGE_VAL", "HUGE_VALF"), ("atomic_double", "atomic_float")],
}


def lacking_extension(
    source: Source, offered: Collection[str], log: str, log_with: Callable[[Defines], str]
) -> str | None:
    """An extension that the device lacks, if such ones explain every error in `log`.

    `log_with` compiles again with more macros. With float in place of a type that is lacking, its errors go away.
    """
    enabled = {name for fragment in source.includes for name in _ENABLED.findall(fragment.text)}
    lacking = sorted((enabled | {"cl_khr_fp64"}) - set(offered))  # double has needed no pragma since OpenCL 1.2
    errors = _errors(log)
    if not lacking or "KERNCHECK_" in log:  # our own markers are errors on purpose
        return None
    types = [extension for extension in lacking if extension in _TYPES]
    stand_ins = tuple(define for extension in types for define in _stand_ins(_TYPES[extension]))
    remaining = errors & _errors(log_with(stand_ins)) if types else errors
    causes = [next((name for name in lacking if _is_about(error, name, source)), None) for error in sorted(remaining)]
    return None if None in causes else " or ".join(dict.fromkeys(filter(None, causes)) or types)


def _errors(log: str) -> set[str]:
    lines = (_SPELLING.sub("", line) for line in log.splitlines() if re.search(r"\berror: |Cannot find symbol", line))
    return {line for line in lines if "too many errors" not in line} or set(filter(None, [log]))


def _stand_ins(name: str) -> list[tuple[str, str]]:
    defines = []
    for lanes in "", "2", "3", "4", "8", "16":
        zero = f"((float{lanes})0)"
        defines += [(f"{name}{lanes}", f"float{lanes}"), (f"as_{name}{lanes}(...)", zero)]
        defines += [(f"convert_{name}{lanes}{mode}(...)", zero) for mode in ("", "_rte", "_rtz", "_rtp", "_rtn")]
    defines += [(f"{_CONSTANTS[name][0]}_{limit}", "1.0f") for limit in ("MAX", "MIN", "EPSILON")]
    defines += [(f"{_CONSTANTS[name][0]}_{count}", "1") for count in _COUNTS]
    defines += _OTHERS[name]
    numbers = (
        "E",
        "LOG2E",
        "LOG10E",
        "LN2",
        "LN10",
        "PI",
        "PI_2",
        "PI_4",
        "1_PI",
        "2_PI",
        "2_SQRTPI",
        "SQRT2",
        "SQRT1_2",
    )
    return defines + [(f"M_{number}_{_CONSTANTS[name][1]}".rstrip("_"), "1.0f") for number in numbers]


def _is_about(error: str, extension: str, source: Source) -> bool:
    """The error names the extension or one of its functions, or it is an `#error` for devices without it."""
    message = _PLACE.sub("", error)
    if extension in message or extension in _condition_above(error, source):
        return True
    # Atomics on wider types only add overloads. Any other function that the compiler knows was called wrongly.
    found = _UNKNOWN.search(message) or ("atomics" in extension and _NO_OVERLOAD.search(message))
    return bool(found and _adds_function(extension, found[1]))


def _adds_function(extension: str, function: str) -> bool:
    for part, names in _FUNCTIONS.items():
        if part in extension:
            return bool(re.fullmatch(names, function))
    # Other extensions lend a word of their name, often the vendor's: amd_bitalign, qcom_dot8_acc.
    words = set(extension.split("_")[1:]) - {"khr", "ext"}
    return function.partition("_")[0] in words


def _condition_above(error: str, source: Source) -> str:
    """If the error is an `#error`: the text from the last `#if` down to it."""
    place = _PLACE.match(error)
    for fragment in source.includes:
        if place and shortened(fragment.file) == place[1]:
            *above, line = ["", *fragment.text.split("\n")[: int(place[2]) - fragment.line + 1]]
            if re.match(r"\s*#\s*error\b", line):
                return re.split(r"#\s*if", "\n".join(above))[-1]
    return ""
