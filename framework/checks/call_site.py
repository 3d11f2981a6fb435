"""Read a failed check back from the user's source: where it is, what it says, and the values in it."""

import ast
import contextlib
import functools
import inspect
import itertools
import linecache
import os
import sys
from collections.abc import Iterator
from enum import Enum
from types import FrameType, TracebackType
from typing import Self

from ..case import attempt
from ..host.places import is_contract, is_ours, located

_VALUE_WIDTH = 200


class CallSite:
    """One call or `assert` in a frame, known by the instruction that was running."""

    def __init__(self, frame: FrameType, instruction: int) -> None:
        self._frame = frame
        self._file = frame.f_code.co_filename
        positions = frame.f_code.co_positions()  # one for every two bytes of code
        self._line, end_line, _, end_column = next(itertools.islice(positions, instruction // 2, None))
        self._end = (end_line, end_column)

    @classmethod
    def of_caller(cls) -> Self:
        frame = _users_frame()
        return cls(frame, frame.f_lasti)

    @classmethod
    def of_traceback(cls, traceback: TracebackType) -> Self:
        while traceback.tb_next:
            traceback = traceback.tb_next
        return cls(traceback.tb_frame, traceback.tb_lasti)

    @property
    def where(self) -> str:
        return located(self._file, self._line)

    def variables(self) -> dict[str, object]:
        return dict(self._frame.f_locals)

    def operands(self) -> list[ast.expr]:
        """The arguments of the call, or the condition of the `assert`. Empty if the source is not to be had."""
        for node in self._nodes():
            if isinstance(node, ast.Assert) and node.lineno <= (self._line or 0) <= (node.end_lineno or 0):
                return [node.test]
            if isinstance(node, ast.Call) and self._ends_here(node):
                return [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg != "level")]
        return []

    def discards_result(self) -> bool:
        """Whether the call is a whole statement."""
        return any(isinstance(node, ast.Expr) and self._ends_here(node) for node in self._nodes())

    def statement(self) -> str:
        return linecache.getline(self._file, self._line or 0).strip()

    def condition(self, template: str) -> str:
        """`template` with the first operand's source for `{}`, and a line for each variable in it."""
        if not (operands := self.operands()):
            return template.format("?")
        values = {}
        for expression in map(ast.unparse, _variables(operands[0])):
            with contextlib.suppress(Exception):  # a comprehension's variable, or an operand that was never reached
                value = eval(expression, self._frame.f_globals, self.variables())
                is_constant = isinstance(value, Enum) and expression.endswith(f".{value.name}")
                may_hold_secrets = value is os.environ
                if not (callable(value) or inspect.ismodule(value) or is_constant or may_hold_secrets):
                    values[expression] = shown(value)
        lines = [f"{expression} = {text}" for expression, text in values.items()]
        return "\n".join([template.format(ast.unparse(operands[0])), *lines])

    def _nodes(self) -> Iterator[ast.AST]:
        return ast.walk(_parsed("".join(linecache.getlines(self._file))))

    def _ends_here(self, node: ast.expr | ast.stmt) -> bool:
        return (node.end_lineno, node.end_col_offset) == self._end


def callers_place() -> str:
    """The file and line of the user's call. Cheaper than a `CallSite`, for when nothing else is wanted."""
    frame = _users_frame()
    file = frame.f_code.co_filename
    return located(*attempt.active().declared_at) if is_contract(file) else located(file, frame.f_lineno)


def _users_frame() -> FrameType:
    frame = sys._getframe()
    while is_ours(file := frame.f_code.co_filename) and not is_contract(file) and frame.f_back:
        frame = frame.f_back
    return frame


def shown(value: object) -> str:
    text = repr(value) if isinstance(value, str) else " ".join(str(value).split())
    return text if len(text) <= _VALUE_WIDTH else f"{text[:_VALUE_WIDTH]}..."


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> ast.AST:
    return ast.parse(source)


def _variables(node: ast.AST) -> Iterator[ast.AST]:
    """Names with their attributes and subscripts, but no call: evaluating one again could change something."""
    has_effects = any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node))
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not has_effects:
        yield node
        return
    for child in ast.iter_child_nodes(node):
        is_method = isinstance(node, ast.Call) and child is node.func and isinstance(child, ast.Attribute)
        yield from _variables(child.value if is_method else child)  # type: ignore[attr-defined]
