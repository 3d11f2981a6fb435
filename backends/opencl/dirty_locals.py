"""Local memory for the condition `dirty`.

No host call can fill it, and what one kernel leaves there does not reach the next on every runtime. So the source
gets code that fills it: after each declaration, and in a kernel that wraps the user's, for its `local` arguments.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..device.signatures import Parameter
from .local_memory import Local

_WRAPPER = "kerncheck_dirty"

_FILL = """#define KERNCHECK_DIRTY(start, size) \\
    for (size_t kerncheck_byte = \\
             (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0); \\
         kerncheck_byte < (size); \\
         kerncheck_byte += get_local_size(0) * get_local_size(1) * get_local_size(2)) \\
        ((volatile __local uchar *)(start))[kerncheck_byte] = {dirt}; \\
    barrier(CLK_LOCAL_MEM_FENCE);
"""
_TOKENS = re.compile(
    r"""
    //[^\n]* | /\*.*?\*/ | ^[ \t]*\#(?:\\\n|[^\n])*
    | (?P<kernel> \b(?:__)?kernel\b )
    | (?P<exit> \breturn\b )
    | \b(?:__)?local \s+ [\w\s]+? \b (?P<names> \w+ \s* (?:\[[^\];]*\]\s*)* (?: , \s* \w+ \s* (?:\[[^\];]*\]\s*)* )* ) ;
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class DirtyLocals:
    """Turns a source into one whose kernel finds the byte `dirt` all over its local memory."""

    kernel: str
    parameters: tuple[Parameter, ...]
    dirt: int

    @property
    def entry(self) -> str:
        """The kernel to launch. After the original's arguments it takes the size of each `local` one."""
        return _WRAPPER if self._locals else self.kernel

    def applied_to(self, text: str, headers: Sequence[Path]) -> str:
        """`headers` are copies, and are changed where they lie."""
        for header in headers:
            header.write_text(_with_declarations_filled(header.read_text(encoding="utf-8")), encoding="utf-8")
        return _FILL.format(dirt=self.dirt) + _with_declarations_filled(text) + self._wrapper()

    @property
    def _locals(self) -> list[str]:
        return [parameter.name for parameter in self.parameters if parameter.kind == Local.kind]

    def _wrapper(self) -> str:
        if not self._locals:
            return ""
        declared = [f"{parameter.qualifiers} {parameter}" for parameter in self.parameters]
        declared += [f"uint kerncheck_{name}" for name in self._locals]
        fills = "".join(f"KERNCHECK_DIRTY({name}, kerncheck_{name}) " for name in self._locals)
        passed = ", ".join(parameter.name for parameter in self.parameters)
        return f"\n__kernel void {_WRAPPER}({', '.join(declared)}) {{ {fills}{self.kernel}({passed}); }}\n"


def _with_declarations_filled(text: str) -> str:
    """Not after a `return`, since some work items might then miss the barrier."""
    has_all_items = False

    def filled(found: re.Match[str]) -> str:
        nonlocal has_all_items
        has_all_items = bool(found["kernel"]) or (has_all_items and not found["exit"])
        if not (found["names"] and has_all_items):
            return found[0]
        names = re.findall(r"\w+", re.sub(r"\[[^\]]*\]", "", found["names"]))
        return found[0] + "".join(f" KERNCHECK_DIRTY(&{name}, sizeof({name}))" for name in names)

    return _TOKENS.sub(filled, text)
