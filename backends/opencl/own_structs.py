"""In PoCL 3.1, the work items of a group share a struct that is passed by value. Here each gets its own copy."""

import re
from collections.abc import Sequence

from ..device.source import Source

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
