"""The small faults that can be planted in a kernel's text."""

import re
from collections.abc import Iterator, Sequence

from ..mutation import Fault
from .lexer import Lexed, Token

KINDS = ("comparison", "operator", "constant", "min-max", "axis", "rounding", "clamp", "statement", "barrier")

_COMPARISONS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}
_OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<"}
_OPERATORS |= {f"{old}=": f"{new}=" for old, new in _OPERATORS.items()}
_EXTREMES = {"min": "max", "max": "min"}
_ROUNDINGS = {
    "round": "trunc",
    "roundEven": "trunc",
    "rint": "trunc",
    "trunc": "round",
    "floor": "ceil",
    "ceil": "floor",
}
_AXES = [("x", "y"), ("dx", "dy"), ("width", "height"), ("w", "h"), ("row", "col"), ("rows", "cols")]
_COUNTERPARTS = {
    case(one): case(other) for a, b in _AXES for one, other in ((a, b), (b, a)) for case in (str, str.upper)
}
_HEADS = ("if", "for", "while", "switch")
_BEFORE_AN_OPERAND = ("return", "case", "else")


def find_faults(text: str, lexed: Lexed) -> list[Fault]:
    names = {token.text for token in lexed.code}
    bodies, initialisers = _executable(lexed.code)
    faults = [fault for body in bodies for fault in _removals(body)]
    for tokens in (*bodies, *initialisers, *lexed.macros):
        for index, token in enumerate(tokens):
            faults += [Fault(kind, token.start, token.end, new) for kind, new in _changes(tokens, index, names)]
            if token.text == "clamp" and index + 1 < len(tokens) and tokens[index + 1].text == "(":
                faults += _without_clamp(text, tokens, index)
    return sorted(faults, key=lambda fault: fault.start)


def _executable(code: Sequence[Token]) -> tuple[list[Sequence[Token]], list[Sequence[Token]]]:
    """The bodies of functions, and the initialisers outside them. Signatures and types are left alone."""
    bodies, initialisers, index = [], [], 0
    while index < len(code):
        end = index
        if code[index].text in ("(", "{") and code[index - 1].kind != "string":  # `extern "C" {` holds functions
            end = _scan(code, index + 1, ")}")
            if code[index].text == "{" and code[index - 1].text == ")":
                bodies.append(code[index + 1 : end])
        elif code[index].text == "=":
            end = _scan(code, index, ";")
            initialisers.append(code[index:end])
        index = end + 1
    return bodies, initialisers


def _scan(tokens: Sequence[Token], start: int, stops: str) -> int:
    """The first of `stops` from `start` on that is not inside brackets, or else the end."""
    depth = 0
    for index in range(start, len(tokens)):
        if tokens[index].kind == "symbol":
            if depth == 0 and tokens[index].text in stops:
                return index
            depth += (tokens[index].text in "([{") - (tokens[index].text in ")]}")
    return len(tokens)


def _changes(tokens: Sequence[Token], index: int, names: set[str]) -> Iterator[tuple[str, str]]:
    token, before = tokens[index], tokens[index - 1] if index else None
    if token.kind == "number":
        yield "constant", _next_number(token.text)
    elif token.kind == "symbol" and token.text in _COMPARISONS:
        yield "comparison", _COMPARISONS[token.text]
    elif token.kind == "symbol" and token.text in _OPERATORS and before and _ends_an_operand(before):
        yield "operator", f"{_OPERATORS[token.text]} " if token.text in "*+-" else _OPERATORS[token.text]
    elif token.kind == "name":
        yield from _renamings(token.text, bool(before and before.text == "."), names)


def _ends_an_operand(token: Token) -> bool:
    return token.text in (")", "]", "}") or (token.kind in ("name", "number") and token.text not in _BEFORE_AN_OPERAND)


def _next_number(text: str) -> str:
    if whole := re.fullmatch(r"(0[xX][0-9a-fA-F]+|[1-9][0-9]*|0)([uUlL]*)", text):
        return f"{int(whole[1], 0) + 1:{'#X' if 'x' in whole[1].lower() else 'd'}}{whole[2]}".replace("0X", "0x")
    if real := re.fullmatch(r"([0-9]*\.[0-9]*)([fFhH]?)", text):
        return f"{float(real[1]) + 1}{real[2]}"
    return f"({text} * 2)"  # an exponent would make 1 too small or too large a step


def _renamings(name: str, is_member: bool, names: set[str]) -> Iterator[tuple[str, str]]:
    if extreme := re.fullmatch(r"(f?)(min|max)(f?)", name):
        yield "min-max", f"{extreme[1]}{_EXTREMES[extreme[2]]}{extreme[3]}"
    for old, new in _ROUNDINGS.items():
        if name in (old, f"{old}f"):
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


def _without_clamp(text: str, tokens: Sequence[Token], index: int) -> Iterator[Fault]:
    comma, end = _scan(tokens, index + 2, ","), _scan(tokens, index + 2, ")")
    if comma < end < len(tokens):
        yield Fault(
            "clamp", tokens[index].start, tokens[end].end, f"{text[tokens[index + 1].start : tokens[comma].start]})"
        )


def _removals(body: Sequence[Token]) -> Iterator[Fault]:
    index = 0
    while index < len(body):
        first = body[index]
        if first.text in ("{", "}", ";", "else", "do"):
            index += 1
        elif first.text in _HEADS:
            index = _scan(body, index + 2, ")") + 1
        elif first.text in ("case", "default"):
            index = _scan(body, index, ":") + 1
        else:
            end = _scan(body, index, ";")
            statement = body[index:end]
            if end < len(body) and not _is_needed(statement):
                yield Fault(
                    "barrier" if "barrier" in first.text.lower() else "statement", first.start, body[end].start, ""
                )
            index = end + 1


def _is_needed(statement: Sequence[Token]) -> bool:
    """A declaration, or the return of a value: without it the kernel would not compile, or would be undefined."""
    if statement[0].text == "return" or statement[0].kind == "type":
        return len(statement) > 1
    words = [token for token in statement[:3] if token.text != "*"]
    return statement[0].kind == "name" and len(words) > 1 and words[1].kind in ("name", "type")
