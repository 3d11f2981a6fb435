"""Cut a kernel's text into pieces (functions, variables, types and macros), and find those that a kernel reaches.

tree-sitter's grammar of C++ also reads C, and OpenCL C, GLSL and CUDA once their qualifiers are blanked. It reads on
past what it does not know, such as a macro in place of a loop's head. Whatever is changed for the grammar's sake keeps
its length, so a node's offset leads back to the author's text.

Reach goes by names alone: a name that a reached piece mentions, with macros expanded, reaches all that are called so.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from ...host.preprocessing import Expander, Macro, text_map_of

_QUALIFIER = re.compile(
    r"\b(?:__)?(?:kernel|global|local|constant|private|generic|(?:read|write)_only|read_write|device|host|shared|"
    r"forceinline|restrict|(?:high|medium|low)p|in|out|inout|uniform|readonly|writeonly|coherent)(?:__)?(?=\s+[A-Za-z_])"
    r"|\b(?:layout|__launch_bounds__)\s*\([^()]*\)"
    r"|\b__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)"
)
# The grammar would take `x < 0 || x >= n` for a template.
_LESS_THAN = re.compile(r"(?<!<)<(?![<=])(?=[^<>;{}]*(?:\|\||&&|\?)\s*[^\s<>;{},.][^;{}]*>)")
# The start of LOOP(i, n, {...}).
_MACRO_WITH_BLOCK = re.compile(r"\b[A-Z][A-Z_\d]+\s*\((?:[^(){};]|\([^(){};]*\))*,\s*(?=\{[^{}]*[;{])")
_BRACKET = re.compile(
    r'(?P<scope>\b(?:namespace[\w\s:]*|extern\s*" *"\s*))?\{|^[ \t]*(?P<call>[A-Z][A-Z_\d]+ ?\()|[()}]', re.MULTILINE
)
_ENDS_CALL = re.compile(r"\s*(?![\s{=]|\w+\s*[=\[;,])")  # or it is a function's head, or a variable's type
_CLASSES = ("struct_specifier", "class_specifier", "union_specifier")
_SCOPES = ("translation_unit", "namespace_definition", "linkage_specification", "declaration_list", "ERROR")
_AROUND_MACRO = "void f(){", ";}"
_NO_FUNCTIONS = ("__attribute__", "layout", "__launch_bounds__", "_Pragma", "decltype", "noexcept", "alignas")


class Kind(Enum):
    """What a piece defines."""

    FUNCTION = auto()
    NAMED = auto()  # a variable, a type or a member
    MACRO = auto()
    OTHER = auto()


@dataclass(frozen=True, eq=False)
class CodePiece:
    """A function, variable, type or macro of a text, or other code outside all functions.

    `nodes` are its code that runs. Their offsets plus `shift` are offsets in the whole text.
    """

    kind: Kind
    start: int
    end: int
    text: str
    name: str = ""  # a function has none, for a macro may make it: see `head`. But an operator has its class's
    head: str = ""
    nodes: tuple[Node, ...] = ()
    shift: int = 0


@functools.lru_cache(maxsize=1024)
def pieces_of(text: str, regions: frozenset[int]) -> list[CodePiece]:
    """The pieces of the code in these regions."""
    text_map = text_map_of(text)
    code = text_map.code(regions)
    macros = [_macro(text, macro) for macro in text_map.macros if text_map.region_at(macro.start) in regions]
    calls, rest = list(_macro_calls(code)), bytearray(code, "ascii")
    for call in calls:
        rest[call.start : call.end] = b" " * len(call.text)
    return [*_pieces_in(_parsed(rest.decode()), rest.decode(), "", 0), *calls, *macros]


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the text."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def has_parameters(head: str) -> bool:
    return "(" in _QUALIFIER.sub("", head)


def declared_name(declarator: Node | None) -> str:
    while declarator and declarator.named_child_count and declarator.type != "qualified_identifier":
        declarator = declarator.child_by_field_name("declarator") or declarator.named_children[-1]
    return text_of(declarator).rpartition("::")[2]


def _parsed(code: str) -> Node:
    plain = _QUALIFIER.sub(lambda found: " " * len(found[0]), code)
    characters = bytearray(_LESS_THAN.sub("^", plain), "ascii")  # as one more binary operator
    for head in _MACRO_WITH_BLOCK.finditer(plain):
        if (length := _closing_bracket(plain[head.end() :])) is not None:
            characters[head.start() : head.end()] = b" " * len(head[0])
            characters[head.end() + length] = ord(";")
    return Parser(Language(tree_sitter_cpp.language())).parse(bytes(characters)).root_node


def _closing_bracket(code: str) -> int | None:
    """The offset of the `)` that closes a bracket from before `code`."""
    depths = itertools.accumulate((each == "(") - (each == ")") for each in code)
    return next((index for index, depth in enumerate(depths) if depth < 0), None)


@functools.lru_cache(maxsize=4096)
def _macro(text: str, macro: Macro) -> CodePiece:
    definition = text_map_of(text).bare[macro.start : macro.end].replace("\\\n", "  ")
    # Pasted tokens read as one name, and a # as nothing.
    body = re.sub(r"\s*##\s*", lambda found: "_" * len(found[0]), definition[macro.body - macro.start :])
    tree, shift = _parsed(body.replace("#", " ").join(_AROUND_MACRO)), macro.body - len(_AROUND_MACRO[0])
    return CodePiece(Kind.MACRO, macro.body, macro.end, definition, macro.name, nodes=(tree,), shift=shift)


def _macro_calls(code: str) -> Iterator[CodePiece]:
    """The calls of macros that stand outside any function, and may define one. The grammar cannot read them."""
    brackets: list[bool] = []  # those that are open: whether each only opens a namespace
    start = None
    for found in _BRACKET.finditer(code):
        if found["call"] and all(brackets):
            start = found.start("call")
        if found[0][-1] in "({":
            brackets.append(bool(found["scope"]))
            continue
        del brackets[-1:]
        if start is not None and all(brackets):
            if _ENDS_CALL.match(code, found.end()):
                text, shift = code[start : found.end()], start - len(_AROUND_MACRO[0])
                tree = _parsed(text.join(_AROUND_MACRO))
                name = text.partition("(")[0].strip()
                yield CodePiece(Kind.OTHER, start, found.end(), text, name, head=text, nodes=(tree,), shift=shift)
            start = None


def _pieces_in(node: Node, code: str, owner: str, start: int) -> Iterator[CodePiece]:
    """The pieces that a node holds.

    `owner` is the class that they stand in. `start` is before the qualifiers that the grammar has not seen.
    """
    end = node.end_byte
    text = code[start:end]
    if node.type in (*_SCOPES, "field_declaration_list", "template_declaration"):
        yield from _pieces_among(node.children, code, owner, start)
    elif node.type in _CLASSES and (body := node.child_by_field_name("body")):
        name = re.sub("<.*", "", text_of(node.child_by_field_name("name")), flags=re.DOTALL) or owner
        yield CodePiece(Kind.NAMED, start, body.start_byte, code[start : body.start_byte], name)
        yield from _pieces_in(body, code, name, body.start_byte)
    elif node.type == "function_definition" and (body := node.child_by_field_name("body")):
        head, runs = code[start : body.start_byte], ("field_initializer_list", body.type)
        nodes = tuple(child for child in node.children if child.type in runs)
        yield _function(start, text, head, owner, nodes)
    elif node.type == "enum_specifier" and (body := node.child_by_field_name("body")):
        for each in body.named_children:
            name, value = text_of(each.child_by_field_name("name")), each.child_by_field_name("value")
            yield CodePiece(Kind.NAMED, *each.byte_range, text_of(each), name, nodes=(value,) if value else ())
    elif node.type in ("type_definition", "alias_declaration"):
        name = declared_name(node.child_by_field_name("declarator") or node.child_by_field_name("name"))
        yield CodePiece(Kind.NAMED, start, end, text, name)
        yield from _classes_in(node, code, name)
    elif node.type in ("declaration", "field_declaration") and (variables := list(_variables(node, code, owner))):
        yield from variables
        qualifiers = code[start : node.start_byte]  # such as the shader's layout
        yield CodePiece(Kind.OTHER, start, node.start_byte, qualifiers)
        yield from _classes_in(node, code, owner)
    elif node.is_named:
        yield CodePiece(Kind.OTHER, start, end, text, head=text)
        yield from _classes_in(node, code, owner)


def _pieces_among(nodes: list[Node], code: str, owner: str, head_start: int) -> Iterator[CodePiece]:
    """The pieces of sibling nodes. A lone block is the body of a function whose head a macro has made unreadable."""
    for node in nodes:
        if node.type == "compound_statement":
            text, head = code[head_start : node.end_byte], code[head_start : node.start_byte]
            yield _function(head_start, text, head, owner, (node,))
        else:
            yield from _pieces_in(node, code, owner, head_start)
        if code[node.end_byte - 1 : node.end_byte] in (";", "{", "}"):
            head_start = node.end_byte


def _function(start: int, text: str, head: str, owner: str, nodes: tuple[Node, ...]) -> CodePiece:
    if not has_parameters(head):  # a block of GLSL's
        return CodePiece(Kind.OTHER, start, start + len(text), text, head=head)
    return CodePiece(Kind.FUNCTION, start, start + len(text), text, owner, head, nodes)


def _classes_in(node: Node, code: str, owner: str) -> Iterator[CodePiece]:
    for child in node.children:
        if child.type in (*_CLASSES, "enum_specifier"):
            yield from _pieces_in(child, code, owner, child.start_byte)


def _variables(node: Node, code: str, owner: str) -> Iterator[CodePiece]:
    """Those that a declaration defines. A class's fields go by its name. A prototype gives none."""
    kind = text_of(node.child_by_field_name("type"))
    for declarator in node.children_by_field_name("declarator"):
        value = declarator.child_by_field_name("value") or node.child_by_field_name("default_value")
        if value or not any(each.type == "function_declarator" for each in walk(declarator)):
            name = owner or declared_name(declarator)
            start, end = declarator.start_byte, (value or declarator).end_byte
            yield CodePiece(Kind.NAMED, start, end, f"{kind} {code[start:end]}", name, nodes=(value,) if value else ())


# What a launched kernel reaches.


class Reached(NamedTuple):
    """What one kernel gets to."""

    pieces: set[CodePiece]
    names: set[str]  # all that their code mentions


def reach_of(kernel: str, defines: Iterable[Sequence[str]], pieces: Sequence[CodePiece]) -> Reached:
    macros: defaultdict[str, list[CodePiece]] = defaultdict(list)
    for piece in pieces:
        if piece.kind is Kind.MACRO:
            macros[piece.name].append(piece)
    expander = Expander([*map(" ".join, defines), *(definitions[-1].text for definitions in macros.values())])

    called: defaultdict[str, list[CodePiece]] = defaultdict(list)
    for piece in pieces:
        for name in names_of(piece, expander):
            called[name].append(piece)
    reach = Reached(set(), set())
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


def names_of(piece: CodePiece, expander: Expander) -> list[str]:
    """The names by which a piece is reached. The empty name is reached by every kernel."""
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
