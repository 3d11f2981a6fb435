"""The tokens of OpenCL C, GLSL or C, with their places. Pygments tells code from comments, strings and directives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pygments.lexers.c_cpp import CLexer
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, Punctuation, String

_DIRECTIVE = re.compile(r"#[ \t]*(?P<word>\w*)(?P<head>[ \t]+\w+(?:\([^)]*\))?)?(?:\\\n|/\*.*?\*/|[^\n])*", re.DOTALL)
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "else", "endif")
_LONG_OPERATORS = {"++", "--", "->", "&&", "||", "<<", ">>", "<<=", ">>=", *(f"{sign}=" for sign in "+-*/%&|^<>=!")}


class Token(NamedTuple):
    kind: Literal["name", "type", "number", "string", "symbol"]
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass
class Lexed:
    code: list[Token] = field(default_factory=list)
    macros: list[list[Token]] = field(default_factory=list)  # the body of each #define
    comments: list[tuple[int, str]] = field(default_factory=list)
    # A region is the text that one branch of an #if governs, and is known by where it starts. The top level is 0.
    regions: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])  # from this offset on, this region

    def region_at(self, offset: int) -> int:
        return next(region for start, region in reversed(self.regions) if start <= offset)


def lex(text: str) -> Lexed:
    lexed, open_regions, resume_at = Lexed(), [0], 0
    lexer: Any = CLexer
    # Pygments would call all that follows `#if 0` a comment.
    for start, kind, value in lexer().get_tokens_unprocessed(re.sub(r"(#if\s+)0", r"\g<1>1", text) + "\n"):
        if kind in Comment and kind not in (Comment.Preproc, Comment.PreprocFile):
            lexed.comments.append((start, value))
        elif start < resume_at:
            continue
        elif kind in Comment.Preproc and (directive := _DIRECTIVE.match(text, start + value.find("#"))):
            resume_at = directive.end()
            if directive["word"] == "define" and directive["head"]:
                body = text[directive.end("head") : resume_at].replace("\\\n", " \n").replace("#", " ")
                lexed.macros.append([t._replace(start=t.start + directive.end("head")) for t in lex(body).code])
            elif directive["word"] in _CONDITIONALS:
                if not directive["word"].startswith("if") and len(open_regions) > 1:
                    open_regions.pop()
                if directive["word"] != "endif":
                    open_regions.append(resume_at)
                lexed.regions.append((resume_at, open_regions[-1]))
        else:
            for token in _tokens(start, kind, value):
                last = lexed.code[-1] if lexed.code else None
                if last and last.end == token.start and last.text + token.text in _LONG_OPERATORS:
                    lexed.code[-1] = last._replace(text=last.text + token.text)
                else:
                    lexed.code.append(token)
    return lexed


def _tokens(start: int, kind: Any, value: str) -> Iterator[Token]:
    if kind in Number:
        if value.startswith("-"):  # in `x-1` it is an operator
            yield Token("symbol", "-", start)
        yield Token("number", value.lstrip("-"), start + value.startswith("-"))
    elif kind in Name or kind in Keyword:
        yield Token("type" if kind in Keyword.Type else "name", value, start)
    elif kind in String:
        yield Token("string", value, start)
    elif kind in Operator or kind in Punctuation or kind in Error:
        yield from (Token("symbol", character, start + offset) for offset, character in enumerate(value))
