"""Which functions, variables and macros a launched kernel gets to. A name reaches all that are called so."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..preprocessing import Expander
from .syntax import Kind, Piece, has_parameters

_NO_FUNCTIONS = ("__attribute__", "layout", "__launch_bounds__", "_Pragma", "decltype", "noexcept", "alignas")


class Reach(NamedTuple):
    pieces: set[Piece]
    names: set[str]  # all that their code mentions


def reach_of(kernel: str, defines: Iterable[Sequence[str]], pieces: Sequence[Piece]) -> Reach:
    macros: defaultdict[str, list[Piece]] = defaultdict(list)
    for piece in pieces:
        if piece.kind is Kind.MACRO:
            macros[piece.name].append(piece)
    expander = Expander([*map(" ".join, defines), *(definitions[-1].text for definitions in macros.values())])

    called: defaultdict[str, list[Piece]] = defaultdict(list)
    for piece in pieces:
        for name in names_of(piece, expander):
            called[name].append(piece)
    reach = Reach(set(), set())
    waiting = ["", *expander.expand(kernel)]
    while waiting:
        if (name := waiting.pop()) in reach.names:
            continue
        reach.names.add(name)
        # Which definition of a macro holds depends on the place, so all count.
        for piece in [*called[name], *(macros[name] if len(macros[name]) > 1 else [])]:
            reach.pieces.add(piece)
            waiting += expander.expand(piece.text)
        waiting += expander.used - reach.names
    reach.pieces.update(piece for name in expander.used for piece in macros[name])
    return reach


def names_of(piece: Piece, expander: Expander) -> list[str]:
    """Those by which it is reached. The empty name is reached by every kernel."""
    if piece.kind is Kind.MACRO:
        return []
    if piece.kind is Kind.NAMED:
        return [piece.name]
    tokens = expander.expand(piece.head, is_use=False)
    if piece.kind is Kind.OTHER and not has_parameters(piece.head):  # such as a shader's layout or block
        return [""]
    if piece.kind is Kind.OTHER and "{" not in tokens:  # a prototype
        return []
    names = list(_function_names(tokens))
    if "operator" in tokens or {"begin", "end"} & set(names):  # they are called without their names
        return [*names, piece.name] if piece.name or "operator" in tokens else names
    return [*names, ""] if "constructor" in tokens or not names else names


def _function_names(tokens: Sequence[str]) -> Iterator[str]:
    depth = angles = 0
    name = ""
    for token in tokens:
        if token == "(" and not depth and name and name not in _NO_FUNCTIONS:
            yield name
        depth += (token in ("(", "{")) - (token in (")", "}"))
        if not depth:  # the arguments of a specialisation come between its name and its parameters
            angles = max(angles + (token == "<") - (token == ">"), 0)
            if not angles and token != ">":
                name = token if re.fullmatch(r"\w+", token) else ""
