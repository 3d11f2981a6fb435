"""The small faults that can be planted in a kernel's text."""

import functools
import re
from collections.abc import Collection, Iterator

from tree_sitter import Node

from ..mutation import Fault
from .syntax import Piece, text_of, walk
from .variables import Source, variable_faults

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


@functools.lru_cache(maxsize=16_384)
def faults_in(piece: Piece, text: str) -> list[Fault]:
    """`text` is the whole that the piece is of. No two give the same code."""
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
        return f"{int(whole[1], 0) + 1:{'#X' if 'x' in whole[1].lower() else 'd'}}{whole[2]}".replace("0X", "0x")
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
