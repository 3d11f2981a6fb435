"""Tell a build that fails for what the device lacks from one that has a mistake in it."""

import re
from collections.abc import Callable, Collection

from kerncheck.framework.places import shortened

from ..source import Defines, Source

_ENABLED = re.compile(r"\bOPENCL\s+EXTENSION\s+(\w+)\s*:\s*(?:enable|require)")
_PLACE = re.compile(r"^(?:error: )?(.+?):(\d+):\d+")
_SPELLING = re.compile(r" <Spelling=.*?>")
_IDENTIFIER = re.compile(r"(?<=')\w+(?=')|\b\w*_\w+")
_TYPES = {"cl_khr_fp16": "half", "cl_khr_fp64": "double"}
_CONSTANTS = {"half": ("HALF", "H"), "double": ("DBL", "")}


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
    numbers = ("E", "LOG2E", "LOG10E", "LN2", "LN10", "PI", "PI_2", "PI_4", "1_PI", "2_PI", "SQRT2", "SQRT1_2")
    return defines + [(f"M_{number}_{_CONSTANTS[name][1]}".rstrip("_"), "1.0f") for number in numbers]


def _is_about(error: str, extension: str, source: Source) -> bool:
    """The error names the extension or one of its functions, or it is an `#error` for devices without it."""
    message = _PLACE.sub("", error)
    if extension in message or extension in _condition_above(error, source):
        return True
    # Functions are named after their extension: sub_group_reduce_add, atom_add, arm_dot.
    words = [] if extension in _TYPES else extension.split("_")[1:]
    stems = [word[:5].removesuffix("i") for word in words if word not in ("khr", "ext") and word.isalpha()]
    return any(stem in name.replace("_", "").lower() for name in _IDENTIFIER.findall(message) for stem in stems)


def _condition_above(error: str, source: Source) -> str:
    """If the error is an `#error`: the text from the last `#if` down to it."""
    place = _PLACE.match(error)
    for fragment in source.includes:
        if place and shortened(fragment.file) == place[1]:
            *above, line = ["", *fragment.text.split("\n")[: int(place[2]) - fragment.line + 1]]
            if re.match(r"\s*#\s*error\b", line):
                return re.split(r"#\s*if", "\n".join(above))[-1]
    return ""
