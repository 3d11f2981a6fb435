"""The small faults that can be planted in a C-like kernel's text.

A fault replaces one span of the text. Most follow from a single node of the syntax tree, such as `<=` for `<`, or a
statement left out. The others follow from what a variable is for. Nothing here knows whether the result compiles.
"""

import functools
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tree_sitter import Node

from ...model.mutation import TO_HALF, Fault
from .syntax import CodePiece, text_of, walk

Source = Callable[[int, int], str]  # the text between two offsets of a node, as its author wrote it


_COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}
_OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<"}
_OPERATORS |= {f"{old}=": f"{new}=" for old, new in _OPERATORS.items()}
_PEERS = dict.fromkeys("+-", ("+", "-")) | dict.fromkeys("*/", ("*", "/"))
_EXTREMES = {"min": "max", "max": "min"}
_ROUNDINGS = {
    "round": ["trunc", "rint"],
    "roundEven": ["trunc", "round"],
    "rint": ["trunc", "round"],
    "nearbyint": ["trunc", "round"],
    "lrint": ["lround"],
    "lround": ["lrint"],
    "trunc": ["round"],
    "floor": ["ceil"],
    "ceil": ["floor"],
}
_AXES = [("x", "y"), ("dx", "dy"), ("width", "height"), ("w", "h"), ("row", "col"), ("rows", "cols")]
_COUNTERPARTS = {
    case(one): case(other) for a, b in _AXES for one, other in ((a, b), (b, a)) for case in (str, str.upper)
}
_EXPRESSIONS = ("binary_expression", "assignment_expression", "ERROR")
_REMOVABLE = ("expression_statement", "break_statement", "continue_statement")
_BARRIER = re.compile(r"\w*(barrier|syncthreads|syncwarp)", re.IGNORECASE)
_NARROWER = {
    "double": "float",
    **dict.fromkeys(
        ["long", "ulong", "long long", "unsigned long", "size_t", "ptrdiff_t", "int64_t", "uint64_t"], "int"
    ),
    **dict.fromkeys(["int", "uint", "unsigned", "unsigned int", "int32_t", "uint32_t"], "short"),
}
_VECTOR = re.compile(r"[a-z]+(2|3|4|8|16)|__m\w+|\w+x\d+_t")
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")


@functools.lru_cache(maxsize=16_384)
def faults_in(piece: CodePiece, text: str) -> list[Fault]:
    """The faults of one piece of `text`, in the order of the text. No two give the same code."""
    names = {*re.findall(r"\w+", piece.text), *re.findall(r"\b[A-Z_]+\b", text)}

    def source(start: int, end: int) -> str:
        return text[start + piece.shift : end + piece.shift]

    found = [fault for root in piece.nodes for node in walk(root) for fault in _faults_at(node, names, source)]
    found += [fault for root in piece.nodes for fault in variable_faults(root, source)]
    distinct: dict[str, Fault] = {}
    for fault in found:
        fault = fault._replace(start=fault.start + piece.shift, end=fault.end + piece.shift)
        if piece.start <= fault.start < fault.end <= piece.end and "#" not in _own_lines(text[fault.start : fault.end]):
            changed = text[piece.start : fault.start] + fault.replacement + text[fault.end : piece.end]
            distinct.setdefault(re.sub(r"\s+", " ", changed), fault)
    return sorted(distinct.values(), key=lambda fault: fault.start)


def _own_lines(span: str) -> str:
    """The first character of each line that starts in it. A fault must not take a directive with it."""
    return "".join(line.lstrip()[:1] for line in span.split("\n")[1:])


def _faults_at(node: Node, names: Collection[str], source: Source) -> Iterator[Fault]:
    start, end = node.byte_range
    if not node.child_count:
        yield from (Fault(kind, start, end, new) for kind, new in _changes(node, source(start, end), names))
    elif node.type == "binary_expression":
        yield from _without_operands(node)
    elif node.type == "call_expression" and re.fullmatch(r"(std::)?clamp", text_of(node.children[0])):
        if arguments := node.children[-1].named_children:
            yield Fault("clamp", start, end, f"({source(*arguments[0].byte_range)})")
    elif (node.type in _REMOVABLE or text_of(node).replace(" ", "") == "return;") and source(end - 1, end) == ";":
        yield Fault("barrier" if _BARRIER.match(text_of(node)) else "statement", start, end - 1, "")


def _changes(leaf: Node, word: str, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """The kind and the new text of each fault that replaces this one token."""
    parent = leaf.parent
    if not word:  # the parser has made it up
        return
    if leaf.type == "number_literal" and "#" not in word:
        sign = word[0] if word[0] in "+-" else ""
        yield "constant", sign + _next_number(word.removeprefix(sign))
    elif leaf.type.endswith("identifier"):
        yield from _renamings(word, leaf.type == "field_identifier", names)
    elif parent and parent.type in _EXPRESSIONS and word in _COMPARISONS:
        yield "comparison", _COMPARISONS[word]
    elif parent and parent.type in _EXPRESSIONS and word in _OPERATORS:
        yield "operator", f"{_OPERATORS[word]} " if word in "*+-" else _OPERATORS[word]


def _without_operands(node: Node) -> Iterator[Fault]:
    left, sign, right = (node.child_by_field_name(field) for field in ("left", "operator", "right"))
    if not (left and right and (peers := _PEERS.get(text_of(sign)))) or node.has_error:
        return
    yield Fault("term", left.end_byte, right.end_byte, "")
    is_one_term = left.type != "binary_expression" or text_of(left.child_by_field_name("operator")) not in peers
    if is_one_term and text_of(sign) == peers[0]:
        yield Fault("term", left.start_byte, right.start_byte, "")


def _next_number(text: str) -> str:
    if whole := re.fullmatch(r"(0[xX][0-9a-fA-F]+|[1-9][0-9]*|0)([uUlL]*)", text):
        number, suffix = int(whole[1], 0) + 1, whole[2]
        is_hexadecimal = "x" in whole[1].lower()
        return f"0x{number:X}{suffix}" if is_hexadecimal else f"{number}{suffix}"
    if real := re.fullmatch(r"([0-9]*\.[0-9]*)([fFhH]?)", text):
        return f"{float(real[1]) + 1}{real[2]}"
    return f"({text} * 2)"  # an exponent would make 1 too small or too large a step


def _renamings(name: str, is_member: bool, names: Collection[str]) -> Iterator[tuple[str, str]]:
    if extreme := re.fullmatch(r"(f?)(min|max)(f?)", name):
        yield "min-max", f"{extreme[1]}{_EXTREMES[extreme[2]]}{extreme[3]}"
    for new in _ROUNDINGS.get(old := name.removesuffix("f"), []):
        yield "rounding", name.replace(old, new)
    if re.search("_rt[epn]$", name):
        yield "rounding", f"{name[:-1]}z"
    elif re.fullmatch(r"convert_u?(char|short|int|long)\d*(_sat)?(_rtz)?", name):
        yield "rounding", f"{name.removesuffix('_rtz')}_rte"
    if re.fullmatch(r"convert_\w+_sat\w*", name):
        yield "clamp", name.replace("_sat", "")
    if is_member and re.fullmatch("[xyzw]{1,4}", name):
        swapped = name.translate(str.maketrans("xy", "yx"))
    else:
        swapped = "_".join(_COUNTERPARTS.get(word, word) for word in name.split("_"))
    if swapped != name and (is_member or swapped in names):
        yield "axis", swapped


# Faults that follow from what a variable is for: an accumulator, an index or a running maximum.


class _Variable(NamedTuple):
    """A local variable that is declared with a value."""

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
    """The local variables that are no pointers or arrays, and no counters of a loop."""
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
    """Whether it adds something other than a constant, which would only count."""
    sign, added = text_of(assignment.child_by_field_name("operator")), assignment.child_by_field_name("right")
    if not added or (assignment.parent and assignment.parent.type in _LOOPS):
        return False
    if sign == "+=":
        return not re.fullmatch(r"[\dA-Z_]+", text_of(added))
    adds_to_itself = rf"{name}\s*\+.*|(fmaf?|mad)\s*\(.*,\s*{name}\s*\)"
    return sign == "=" and bool(re.fullmatch(adds_to_itself, text_of(added), re.DOTALL))


def _is_index(value: Node) -> bool:
    """Whether it looks like an index that grows with the whole array, and not with one axis alone."""
    has_product = any(
        node.type == "*" and node.parent and node.parent.type == "binary_expression" for node in walk(value)
    )
    return has_product or "mad24" in text_of(value)


def _is_maximum(assignment: Node, name: str) -> bool:
    """Whether it is like `top = fmax(top, x)`, `top = x > top ? x : top` or `if (x > top) top = x`."""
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
