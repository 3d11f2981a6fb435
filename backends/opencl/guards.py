"""Guards that are written into a kernel's source, for the memory that no host call reaches."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kerncheck.framework.checks.elements import Array

from ..device.memory import aligned_bytes
from ..device.signatures import Parameter
from ..device.source import COMMENT, Source

# Guard bands around local memory, and dirt in it for the condition `dirty`.
#
# No host call reaches local memory, so the kernel's source gets code that does. Each variable that it declares, unless
# it is a number whose address is never taken, moves between two bands, and each `local` argument is given that much
# more room. The body first jumps to its own end, where every declaration is in sight, fills the memory, and jumps
# back. Each `return` then leads to the check of the bands, made by the last work item of the group to get there: a
# barrier would be wrong after an early return.
#
# The text is edited before it is preprocessed. The edits are such that, where a macro defeats them, the build fails.
# The kernel then runs as it was written. What the edits overlook shows in the bytes that the runtime counts.

BANDS = 1024, 128  # bytes on each side: the first that the device has room for. Each keeps any type aligned.
NOTES = "kerncheck_notes"  # the parameter that is added

_WRAPPER = "kerncheck_wrapper"
# In the notes, for each variable: its size, how close to its end and to its start a band has changed, and the bytes
# that its declaration takes.
_FIELDS = 4
_UNCHANGED = 2**32 - 1

_Edit = tuple[int, int, str]  # a span of a text, and what replaces it

# A band of floats holds signalling NaNs, so that a stray read spoils the result and arithmetic in place shows.
# Without dirt, the memory itself starts as zeros, or a run would find what an earlier trial has left there.
# The functions spare the macros a member such as `.s0`, which may be a variable's name and so a macro itself.
_MACROS = """bool kerncheck_any(uchar16 bytes) { return as_ulong2(bytes).s0 | as_ulong2(bytes).s1; }
bool kerncheck_first(uchar16 bytes) { return bytes.s0; }
#define KERNCHECK_ITEMS (get_local_size(0) * get_local_size(1) * get_local_size(2))
#define KERNCHECK_SHARE(count) for (uint kerncheck_i = (get_local_id(2) * get_local_size(1) + get_local_id(1)) \\
    * get_local_size(0) + get_local_id(0); kerncheck_i < (count); kerncheck_i += KERNCHECK_ITEMS)
#define KERNCHECK_AT(start, place) ((__local uchar *)(start) + (int)(place))
#define KERNCHECK_CHUNK(salt, number) (kerncheck_dirt ? (uchar16)((uchar)kerncheck_dirt) \\
    : as_uchar16((uint4)(0x7F8181A1u, 0x7F8181B3u, 0x7F8181C5u, 0x7F8181D7u) \\
        + ((salt) % 61 << 16) + ((number) << 8)))
#define KERNCHECK_ROOM(variable, band) ((band + sizeof(variable) + band + 127) / 128 * 128)
#define KERNCHECK_UNSET ((uchar)kerncheck_dirt)
#define KERNCHECK_FILL(note, start, size, band) \\
    KERNCHECK_SHARE(band / 16) { \\
        vstore16(KERNCHECK_CHUNK(note + 1, kerncheck_i), kerncheck_i, KERNCHECK_AT(start, size)); \\
        vstore16(KERNCHECK_CHUNK(note + 2, kerncheck_i), kerncheck_i, KERNCHECK_AT(start, -band)); \\
    } \\
    KERNCHECK_SHARE((size) / 16) vstore16((uchar16)KERNCHECK_UNSET, kerncheck_i, KERNCHECK_AT(start, 0)); \\
    KERNCHECK_SHARE((size) % 16) *KERNCHECK_AT(start, (size) - 1 - kerncheck_i) = KERNCHECK_UNSET;
#define KERNCHECK_SIDE(note, first, band, distance) \\
    for (uint kerncheck_i = 0; kerncheck_i != band / 16; kerncheck_i++) { \\
        uchar16 kerncheck_changes = vload16(kerncheck_i, first) ^ KERNCHECK_CHUNK(note, kerncheck_i); \\
        if (kerncheck_any(kerncheck_changes)) \\
            for (uint kerncheck_byte = 16 * kerncheck_i; kerncheck_byte < 16 * kerncheck_i + 16; kerncheck_byte++) { \\
                if (kerncheck_first(kerncheck_changes)) atomic_min(kerncheck_notes + note, distance); \\
                kerncheck_changes = kerncheck_changes.s123456789abcdef0; \\
            } \\
    }
#define KERNCHECK_CHECK(note, start, size, band) \\
    kerncheck_notes[note] = (size); \\
    KERNCHECK_SIDE(note + 1, KERNCHECK_AT(start, size), band, kerncheck_byte) \\
    KERNCHECK_SIDE(note + 2, KERNCHECK_AT(start, -band), band, band - kerncheck_byte)
#ifdef __OPENCL_CPP_VERSION__
#define KERNCHECK_OPEN {
#define KERNCHECK_CLOSE }
#else
#define KERNCHECK_OPEN
#define KERNCHECK_CLOSE
#endif
"""
# The typedef leaves it to the compiler what the type is. The size is negative if a band would spoil its alignment.
_BANDED = """typedef {declaration};
__local uchar kerncheck_{note}[
    {band} % __alignof__(kerncheck_type_{note}) ? -1 : KERNCHECK_ROOM(kerncheck_type_{note}, {band})]
    __attribute__((aligned(128), aligned(__alignof__(kerncheck_type_{note}))));
#define {name} (*(kerncheck_type_{note} *)(kerncheck_{note} + {band}))
"""
_OPENING = """
const uint kerncheck_dirt = kerncheck_notes[0];
goto kerncheck_fill;
kerncheck_start:;
#define return goto kerncheck_check
"""
# The function after it does not build unless the brace before it has really closed the kernel.
_CLOSING = """
#undef return
{block_end}
goto kerncheck_check;
kerncheck_fill:;
{fills}
barrier(CLK_LOCAL_MEM_FENCE);
goto kerncheck_start;
kerncheck_check:
mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
if (atomic_inc(kerncheck_notes + KERNCHECK_COUNTERS + (get_group_id(2) * get_num_groups(1) + get_group_id(1))
        * get_num_groups(0) + get_group_id(0)) == KERNCHECK_ITEMS - 1) {{
mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
{checks}
}}
}}
{undefs}
void kerncheck_end_{number}(void) {{}}
"""
_NO_CODE = re.compile(rf"""{COMMENT}|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])'""")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_NESTING = re.compile(r"[{}]|^[ \t]*#[ \t]*(if|el|endif)?(?:\\\n|[^\n])*", re.MULTILINE)
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*+\))*+\))*+\)"
_ATTRIBUTE = rf"__attribute(?:__)?\s*{_PARENTHESES}"
_HEAD = re.compile(  # of a function, or of its prototype
    rf"\bvoid\s+(?:{_ATTRIBUTE}\s*)*(?P<name>\w+(?:\s*{_PARENTHESES})??)\s*(?P<parameters>{_PARENTHESES})\s*"
    rf"(?:{_ATTRIBUTE}\s*)*(?P<end>[{{;])"
)
_LOCAL = re.compile(r"\b(?:__)?local\b")
_POINTER = re.compile(rf"{_LOCAL.pattern}[\w\s]*\*[\w\s]*?(\w+)\s*[,)]")
_DECLARATOR = rf"\b(?!__attribute)(\w+)\s*((?:\[[^\];]*\]\s*)*)(?:{_ATTRIBUTE}\s*)*"
_NUMBER = re.compile(
    rf"(?:(?:{_ATTRIBUTE}|(?:__)?local|volatile|(?:un)?signed|bool|size_t|atomic_\w+"
    r"|(?:u?(?:char|short|int|long)|half|float|double)\d*)\s*)+"
)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)(?P<meaning>.*)", re.MULTILINE)
_DEFINE_OPTION = re.compile(r"(?<!\S)-D\s*(?P<name>\w+)=(?P<meaning>(?:(?!\s-).)*)")
_TYPEDEF = re.compile(r"\btypedef\b(?P<meaning>[\w\s]*)\b(?P<name>\w+)\s*(?:\[[^;]*)?;")
_CONTINUATION = re.compile(r"\\\n")


@dataclass
class LocalGuards:
    """Turns a source into one whose kernel has `band` bytes on each side of its local memory, and a last parameter.

    `arguments` names its `local` parameters, or is None to look for them. With `wrapped`, all of its parameters, the
    code goes into a kernel that calls it. That is for one that a macro defines. `aliases` are macros and typedefs that
    may stand for `local`. One that `is_literal` takes only arrays and numbers that are declared with the word itself.
    """

    kernel: str
    band: int
    arguments: Sequence[str] | None = None
    wrapped: Sequence[Parameter] = ()
    aliases: Sequence[str] = ()
    is_literal: bool = False
    variables: list[str] = field(default_factory=list, repr=False)  # that were found, in the order of their notes

    @property
    def entry(self) -> str:
        """The kernel to launch."""
        return _WRAPPER if self.wrapped else self.kernel

    @property
    def identity(self) -> object:
        return repr(self), _MACROS, _BANDED, _OPENING, _CLOSING

    def applied_to(self, text: str, headers: Sequence[Path]) -> str:
        """`headers` are copies, and are changed where they lie."""
        if self.wrapped:
            declared = ", ".join(f"{parameter.qualifiers} {parameter}" for parameter in self.wrapped)
            passed = ", ".join(parameter.name for parameter in self.wrapped)
            text += f"\n__kernel void {_WRAPPER}({declared}) {{ {self.kernel}({passed}); }}\n"
        text, *header_texts = self.edited([text, *(header.read_text(encoding="utf-8") for header in headers)])
        for header, header_text in zip(headers, header_texts, strict=True):
            header.write_text(header_text, encoding="utf-8")
        return f"#define KERNCHECK_COUNTERS {_note(len(self.variables))}\n{_MACROS}{text}"

    def edited(self, texts: Sequence[str]) -> list[str]:
        """It finds the `variables`. If no function has the kernel's name, a macro makes that, and any may be it."""
        self.variables = []
        codes = [_blanked(_CONTINUATION, _blanked(_DIRECTIVE, _blanked(_NO_CODE, text))) for text in texts]
        heads = [(number, head) for number, code in enumerate(codes) for head in _HEAD.finditer(code)]
        functions = [(number, head) for number, head in heads if head["end"] == "{"]
        named = [(number, head) for number, head in functions if head["name"] == self.entry]
        edits: list[list[_Edit]] = [[] for _ in texts]
        guarded = set()
        for number, head in named or [(number, head) for number, head in functions if _is_kernel(head)]:
            if in_body := self._edits(head, texts[number]):
                edits[number] += [_with_notes(head, texts[number]), *in_body]
                guarded.add(head["name"])
        for number, head in heads:
            if head["end"] == ";" and head["name"] in guarded:
                edits[number].append(_with_notes(head, texts[number]))
        edited = []
        for text, its_edits in zip(texts, edits, strict=True):
            for start, end, replacement in sorted(its_edits, reverse=True):
                text = text[:start] + replacement + text[end:]
            edited.append(text)
        return edited

    def _edits(self, head: re.Match[str], text: str) -> list[_Edit]:
        """Those of the function's body."""
        arguments = _POINTER.findall(head["parameters"]) if self.arguments is None else self.arguments
        if not (body := _outermost(head, text)):
            return []
        opening, edits, fills, checks, undefs = _OPENING, [], [], [], []
        for name in arguments:
            note = self._noted(name)
            span = f"({note}, {name}, kerncheck_size_{note}, {self.band})"
            fills.append(f"kerncheck_size_{note} = {NOTES}[{note}];")
            fills.append(f"{name} = (__typeof__({name}))((__local uchar *){name} + {self.band});")
            fills.append(f"kerncheck_start_{note} = (__local uchar *){name}; KERNCHECK_FILL{span}")
            checks.append(f"KERNCHECK_CHECK({note}, kerncheck_start_{note}, kerncheck_size_{note}, {self.band})")
            opening = f"uint kerncheck_size_{note}; __local uchar *kerncheck_start_{note}; {opening}"
        block_end = ""
        for found in self._declarations(body):
            start, end = head.end() - 1 + found.start("type"), head.end() - 1 + found.end()
            if "#" in _blanked(_NO_CODE, text[start:end]):
                continue
            declared = ""
            for declarator in re.finditer(_DECLARATOR, found["declarators"]):
                name, is_array = declarator[1], bool(declarator[2])
                is_number = not is_array and _NUMBER.fullmatch(found["type"])
                if self.is_literal and not (is_array or is_number):
                    declared += f"{found['type']} {declarator[0]};\n"
                    continue
                # Only its address leads past a number, and a name such as `x` is too common to become a macro.
                is_plain = is_number and (self.is_literal or not re.search(rf"(?<!&)&[\s(]*{name}\b", head.string))
                note, band = self._noted(name), 0 if is_plain else self.band
                if band:
                    declaration = f"{found['type']} kerncheck_type_{note}{declarator[0].removeprefix(name)}"
                    declared += _BANDED.format(declaration=declaration, name=name, note=note, band=band)
                else:
                    declared += f"{found['type']} {declarator[0]};\n"
                declared += f"#define KERNCHECK_HAS_{note}\n"
                if_declared = f"#ifdef KERNCHECK_HAS_{note}\n{{}}\n#endif".format  # it may be in a false branch
                span = f"({note}, &{name}, sizeof({name}), {band})"
                is_local = f"{{ const volatile __local void *kerncheck_local = &{name}; (void)kerncheck_local; }}"
                fills.append(if_declared(f"{is_local} KERNCHECK_FILL{span}"))  # an alias may mean `private` here
                room = f"{NOTES}[{note + _FIELDS - 1}] = KERNCHECK_ROOM({name}, {band});"
                checks.append(if_declared(f"KERNCHECK_CHECK{span} {room}"))
                undefs.append(if_declared(f"#undef {name}"))
            edits.append((start, end, declared))
        if not fills:
            return []
        if edits:  # C++ lets no jump pass an initialisation, unless that is in a block
            start, end, declared = edits.pop()
            edits.append((start, end, f"{declared}#define KERNCHECK_BLOCK\nKERNCHECK_OPEN\n"))
            block_end = "#ifdef KERNCHECK_BLOCK\n#undef KERNCHECK_BLOCK\nKERNCHECK_CLOSE\n#endif"
        closing = _CLOSING.format(
            block_end=block_end,
            fills="\n".join(fills),
            checks="\n".join(checks),
            undefs="\n".join(undefs),
            number=len(self.variables),
        )
        brace = head.end() + len(body) - 2
        return [(head.end() - 1, head.end(), "{" + opening), *edits, (brace, brace + 1, closing)]

    def _declarations(self, body: str) -> Iterator[re.Match[str]]:
        """A macro's call is a part of the type after `local`. Before it, it may as well be a statement."""
        local = "|".join(["local", "__local", *(() if self.is_literal else self.aliases)])
        word = r"(?!typedef\b)\w++\s*+"
        call = rf"(?:{_PARENTHESES}\s*+)?"
        return re.finditer(
            rf"(?<=[;{{}})])\s*+(?P<type>(?:{_ATTRIBUTE}\s*|{word})*?(?:{local})\b\s*+{call}(?:{word}{call})*?)"
            rf"(?P<declarators>{_DECLARATOR}(?:,\s*{_DECLARATOR})*);",
            body,
        )

    def _noted(self, name: str) -> int:
        self.variables.append(name)
        return _note(len(self.variables) - 1)


def aliases_of_local(source: Source, options: Sequence[str]) -> list[str]:
    """The macros and typedefs that hold `local` in any branch, also through others. A pointer's type is none."""
    texts = [_blanked(_CONTINUATION, _blanked(_NO_CODE, fragment.text)) for fragment in source.includes]
    found = [each for text in texts for pattern in (_DEFINE, _TYPEDEF) for each in pattern.finditer(text)]
    found += _DEFINE_OPTION.finditer(" ".join(options))
    meanings = [(name.partition("(")[0], value) for name, value in source.defines]
    meanings += [(each["name"], each["meaning"]) for each in found]
    words = [(name, re.findall(r"\w+", meaning)) for name, meaning in meanings if not re.search("[*;]", meaning)]
    aliases: set[str] = set()
    latest = {"local", "__local"}
    while latest := {name for name, used in words if not latest.isdisjoint(used)} - aliases:
        aliases |= latest
    return sorted(aliases)


def blank_notes(variables: Sequence[str], sizes: dict[str, int], dirt: int, groups: Sequence[int]) -> Array:
    """The last argument. It has the byte of dirt or 0, the fields of each variable, and a counter for each group."""
    fields = [field for name in variables for field in (sizes.get(name, 0), _UNCHANGED, _UNCHANGED, 0)]
    notes = aligned_bytes(4 * (1 + len(fields) + math.prod(groups))).view(np.uint32)  # so that a CPU can work in them
    notes[: 1 + len(fields)], notes[1 + len(fields) :] = [dirt, *fields], 0
    return notes


def stray_writes(variables: Sequence[str], notes: Array) -> Iterator[str]:
    """Each goes on from "The kernel NAME". An overrun may also reach the next variable, so those come first."""
    rows = list(zip(variables, _fields(variables, notes).tolist(), strict=True))
    for name, (size, after, _, _) in rows:
        if after != _UNCHANGED:
            yield f"wrote past the end of `{name}` in local memory: at byte {size + after:,}, and it has {size:,}."
    for name, (size, _, before, _) in rows:
        if before != _UNCHANGED:
            yield f"wrote before the start of `{name}` in local memory: at byte {-before:,}, and it has {size:,}."


def declared_bytes(variables: Sequence[str], notes: Array) -> int:
    """What those that the kernel declares take of local memory, with their bands and their alignment."""
    return int(_fields(variables, notes)[:, -1].sum())


def _fields(variables: Sequence[str], notes: Array) -> Array:
    return notes[1 : _note(len(variables))].reshape(-1, _FIELDS)


def _with_notes(head: re.Match[str], text: str) -> _Edit:
    start, end = head.span("parameters")
    parameters = re.sub(r"(\*[\w\s]*?)\bconst\b", r"\1", text[start : end - 1])  # a `local` one is moved
    return start, end, f"{parameters}, volatile __global uint *{NOTES})"


def _note(number: int) -> int:
    return 1 + _FIELDS * number


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """All else keeps its place."""
    return pattern.sub(lambda found: " " * len(found[0]), text)


def _is_kernel(head: re.Match[str]) -> bool:
    before = head.string[: head.start()]
    return bool(re.search(r"\b(?:__)?kernel\b", before[max(before.rfind(";"), before.rfind("}")) + 1 :]))


def _outermost(head: re.Match[str], text: str) -> str:
    """The function's body with its braces, and blanks for all that lies in inner blocks. Empty if it has no end."""
    start, code, directives = head.end() - 1, head.string, _blanked(_NO_CODE, text)
    depth, depths_at_if, body = 0, [], ""
    for found in _NESTING.finditer(directives, start):
        piece = code[start + len(body) : found.start()]
        body += (piece if depth == 1 else " " * len(piece)) + code[found.start() : found.end()]
        depth += (found[0] == "{") - (found[0] == "}")
        if found[1] == "if":
            depths_at_if.append(depth)
        elif found[1] == "el" and depths_at_if:  # each branch may open the same block
            depth = depths_at_if[-1]
        elif found[1] == "endif":
            del depths_at_if[-1:]
        if depth == 0:
            return body
    return ""


# Guard columns for the images that a kernel writes.
#
# OpenCL leaves a write outside an image undefined: one runtime drops it, and another spoils a texel or crashes. So such
# an image gets a spare column for each of its sides, macros send a stray write there, and `get_image_width` hides them.

# What each spare column stands for.
SIDES = [f"{where} {axis}" for axis in ("column", "row", "layer") for where in ("past its last", "before its first")]

_HEIGHT, _ORIGIN = "get_image_height(i)", "(int4)(column, 0, 0, 0)"
# For each type: its coordinates, their limits after the width, and a place in the first row.
_SHAPES = {
    "image1d_buffer_t": ("int", [], "column"),
    "image2d_t": ("int2", [_HEIGHT], "(int2)(column, 0)"),
    "image2d_array_t": ("int4", [_HEIGHT, "(int)get_image_array_size(i)"], _ORIGIN),
    "image3d_t": ("int4", [_HEIGHT, "get_image_depth(i)"], _ORIGIN),
}
_HAS_READ_WRITE = "__OPENCL_C_VERSION__ == 200 || defined(__opencl_c_read_write_images)"
_FUNCTION = "__attribute__((overloadable))"
_QUERIES = """#undef get_image_width
#undef get_image_dim
#define get_image_width(i) kerncheck_width(i)
#define get_image_dim(i) kerncheck_dim(i)
"""
# PoCL renames its built-ins with macros.
_WRITE = """#ifdef {name}
#undef {name}
#define {name}(i, p, value) _cl_{name}(i, kerncheck_place(i, p), value)
#else
#define {name}(i, p, value) {name}(i, kerncheck_place(i, p), value)
#endif
"""


def image_prelude() -> str:
    """Text for the start of a source."""
    lines = ["#ifdef cl_khr_3d_image_writes", "#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable", "#endif"]
    for type_name in _SHAPES:
        can_write = "defined(cl_khr_3d_image_writes)" if type_name == "image3d_t" else "1"
        lines += [*_functions("__read_only", type_name), f"#if {can_write}", *_functions("__write_only", type_name)]
        lines += [f"#if {_HAS_READ_WRITE}", *_functions("__read_write", type_name), "#endif", "#endif"]
    writes = [_WRITE.format(name=f"write_image{suffix}") for suffix in ("f", "h", "i", "ui")]
    return "\n".join([*lines, _QUERIES, *writes])


def _functions(access: str, type_name: str) -> list[str]:
    (place, limits, in_first_row), image = _SHAPES[type_name], f"{access} {type_name} i"
    spare = 0 if access == "__read_only" else len(SIDES)
    functions = [f"int kerncheck_width({image}) {{ return get_image_width(i) - {spare}; }}"]
    if limits:
        size = "int4" if type_name == "image3d_t" else "int2"
        functions.append(f"{size} kerncheck_dim({image}) {{ {size} n = get_image_dim(i); n.x -= {spare}; return n; }}")
    if spare:
        axes = zip(("p.x" if limits else "p", "p.y", "p.z"), ["kerncheck_width(i)", *limits], strict=False)
        tests = [test for axis, limit in axes for test in (f"{axis} >= {limit}", f"{axis} < 0")]
        side = "".join(f"{test} ? {number} : " for number, test in enumerate(tests))
        functions.append(
            f"{place} kerncheck_place({image}, {place} p) {{ int side = {side} -1, column = kerncheck_width(i) + side; "
            f"return side < 0 ? p : {in_first_row}; }}"
        )
    return [f"{_FUNCTION} {function}" for function in functions]
