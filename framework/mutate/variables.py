"""Faults that follow from what a variable is for: an accumulator, an index or a running maximum."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from ..mutation import TO_HALF, Fault
from .syntax import text_of, walk

Source = Callable[[int, int], str]  # the text between two offsets of a node, as its author wrote it

_NARROWER = {
    "double": "float",
    **dict.fromkeys(
        ["long", "ulong", "long long", "unsigned long", "size_t", "ptrdiff_t", "int64_t", "uint64_t"], "int"
    ),
    **dict.fromkeys(["int", "uint", "unsigned", "unsigned int", "int32_t", "uint32_t"], "short"),
}
_VECTOR = re.compile(r"[a-z]+(2|3|4|8|16)|__m\w+|\w+x\d+_t")
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")


class _Variable(NamedTuple):
    name: str
    type: Node
    first_value: Node
    scope: Node


def variable_faults(root: Node, source: Source) -> Iterator[Fault]:
    for variable in _variables(root):
        updates = [node for node in walk(variable.scope) if _updates(node, variable)]
        sums = [node for node in updates if _is_sum(node, variable.name)]
        narrower = _NARROWER.get(text_of(variable.type))
        if narrower and (sums or (narrower != "float" and _is_index(variable.first_value))):
            yield Fault("narrowing", *variable.type.byte_range, narrower)
        elif not _VECTOR.fullmatch(text_of(variable.type)):
            yield from (_rounded_to_half(node, source) for node in sums)
        is_zero = re.fullmatch(r"[0.]+[fFuU]?", text_of(variable.first_value))
        if not is_zero and any(_is_maximum(node, variable.name) for node in updates):
            yield Fault("start", *variable.first_value.byte_range, "0" if narrower else "0.0f")


def _variables(root: Node) -> Iterator[_Variable]:
    """The local ones that are no pointers or arrays, and no counters of a loop."""
    for node in walk(root):
        if node.type == "declaration" and node.parent and node.parent.type not in _LOOPS:
            for declarator in node.children_by_field_name("declarator"):
                name, value = declarator.child_by_field_name("declarator"), declarator.child_by_field_name("value")
                if name and name.type == "identifier" and value and (kind := node.child_by_field_name("type")):
                    yield _Variable(text_of(name), kind, value, node.parent)


def _updates(node: Node, variable: _Variable) -> bool:
    is_assignment = node.type == "assignment_expression" and node.start_byte > variable.first_value.start_byte
    return is_assignment and text_of(node.child_by_field_name("left")) == variable.name


def _is_sum(assignment: Node, name: str) -> bool:
    """It adds something other than a constant, which would only count."""
    sign, added = text_of(assignment.child_by_field_name("operator")), assignment.child_by_field_name("right")
    if not added or (assignment.parent and assignment.parent.type in _LOOPS):
        return False
    if sign == "+=":
        return not re.fullmatch(r"[\dA-Z_]+", text_of(added))
    return sign == "=" and bool(
        re.fullmatch(rf"{name}\s*\+.*|(fmaf?|mad)\s*\(.*,\s*{name}\s*\)", text_of(added), re.DOTALL)
    )


def _is_index(value: Node) -> bool:
    """It grows with the whole array, and not with one axis alone."""
    has_product = any(
        node.type == "*" and node.parent and node.parent.type == "binary_expression" for node in walk(value)
    )
    return has_product or "mad24" in text_of(value)


def _is_maximum(assignment: Node, name: str) -> bool:
    """As in `top = fmax(top, x)`, `top = x > top ? x : top` or `if (x > top) top = x`."""
    value = text_of(assignment.child_by_field_name("right"))
    if re.match(rf"[\w:]*(max|MAX)\w*\s*(<.*>)?\(.*\b{name}\b", value, re.DOTALL):
        return True
    guard = assignment
    while guard.parent and guard.type in ("assignment_expression", "expression_statement", "compound_statement"):
        guard = guard.parent
    condition = text_of(guard.child_by_field_name("condition")) if guard.type == "if_statement" else ""
    return bool(re.search(rf">=?\s*{name}\b|\b{name}\s*<", value.partition("?")[0] if "?" in value else condition))


def _rounded_to_half(assignment: Node, source: Source) -> Fault:
    left, sign, right = (assignment.child_by_field_name(field) for field in ("left", "operator", "right"))
    assert left and sign and right
    value = source(*right.byte_range)
    total = f"{text_of(left)} + ({value})" if text_of(sign) == "+=" else value
    return Fault("narrowing", sign.start_byte, right.end_byte, f"= {TO_HALF}({total})")
