"""For `mutate`: which `@triton.jit` functions a launch reaches, and the faults that can be planted in them.

Each function is a text of its own, and reaches those that its global names stand for. While `mutate` traces, a launch
saves its texts with their faults. Under a mutant, it changes the source that Triton holds in memory, for the compiler
and for the interpreter. No file is edited, so a worker has to put the true text back when the mutant changes.
"""

import ast
import functools
import inspect
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from triton.runtime.interpreter import FunctionRewriter, InterpretedFunction
from triton.runtime.jit import JITFunction

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.model.mutation import Fault, Mutation, Trace, UsedText, key_of, save_trace

from ..device.cache import cache_folder

_COMPARISONS = {ast.Lt: "<=", ast.LtE: "<", ast.Gt: ">=", ast.GtE: ">", ast.Eq: "!=", ast.NotEq: "=="}
_OPERATORS = {
    ast.Add: "-",
    ast.Sub: "+",
    ast.Mult: "+",
    ast.Div: "*",
    ast.FloorDiv: "*",
    ast.Mod: "//",
    ast.LShift: ">>",
    ast.RShift: "<<",
}
_TERMS = ast.Add, ast.Sub, ast.Mult, ast.Div
_RENAMINGS = {
    "min-max": {"min": "max", "max": "min", "minimum": "maximum", "maximum": "minimum"},
    "rounding": {"floor": "ceil", "ceil": "floor", "rint": "trunc", "round": "rint"},
    "narrowing": {"float64": "float32", "float32": "float16", "int64": "int32"},
}
_MASKING = "mask", "other", "boundary_check", "padding_option"
_HINTS = re.compile(r"static_assert|static_print|device_assert|device_print|assume")  # they compute nothing
_LOWEST = re.compile(r"""-\s*float\(["']inf["']\)|float\(["']-inf["']\)|-\s*\d+\.?\d*[eE]\+?\d+""")
_SIGN = re.compile(r"(?:\s|[()\\]|#.*)*([-+*/%<>=!&]+)[ \t]*")


_planted: Mutation | None = None
_refreshed: set[Any] | None = None  # the functions that are as `_planted` wants them; None if none was ever changed


def before_launch(kernel: Any, arguments: Sequence[Any], backend: str, context: LaunchContext) -> None:
    settings = context.settings
    if settings.trace_dir or settings.mutation:
        os.environ["TRITON_CACHE_DIR"] = str(cache_folder("triton"))  # which `mutate` removes
    if settings.trace_dir:
        context.trail.builds.add(_trace(reach_of(kernel, arguments), backend, settings.trace_dir))
    if settings.mutation or _refreshed is not None:
        _plant(settings.mutation, reach_of(kernel, arguments))


def reach_of(kernel: Any, arguments: Sequence[Any]) -> list[Any]:
    """The kernel, and the functions that it is given or leads to, without Triton's own."""
    found = {}
    waiting = [kernel, *arguments]
    for each in waiting:
        is_jit = isinstance(each, JITFunction | InterpretedFunction)
        if is_jit and each.fn not in found and not each.fn.__module__.startswith("triton."):
            found[each.fn] = each
            waiting += _mentioned_by(each.fn)
    return list(found.values())


def uses_libdevice(kernel: Any, arguments: Sequence[Any]) -> bool:
    mentioned = [value for each in reach_of(kernel, arguments) for value in _mentioned_by(each.fn)]
    return any(inspect.isfunction(value) and value.__module__.endswith(".libdevice") for value in mentioned)


def _trace(reach: Sequence[Any], backend: str, folder: Path) -> str:
    texts = [_text_of(each.fn) for each in reach]
    build = key_of(backend, [text.key for text in texts])
    if not (folder / build).exists():
        with_faults = [text._replace(faults=faults_in(text.text)) for text in texts]
        save_trace(folder, build, Trace(backend, "", (), with_faults))
    return build


def _plant(mutation: Mutation | None, reach: Sequence[Any]) -> None:
    """Give each function the text that `mutation` wants. A caller holds its helpers' code, so all are built anew."""
    global _planted, _refreshed
    if _refreshed is None or mutation != _planted:
        _planted, _refreshed = mutation, set()
    for each in reach:
        if each.fn not in _refreshed:
            _refreshed.add(each.fn)
            used = _text_of(each.fn)
            is_mutant = mutation and mutation.text_key == used.key
            _set_text(each, mutation.fault.planted_in(used.text) if mutation and is_mutant else used.text)


def _set_text(kernel: Any, text: str) -> None:
    definition = re.sub(r"\A.*?^(?=def\s)", "", unindented(text), flags=re.DOTALL | re.MULTILINE)
    if isinstance(kernel, JITFunction):
        kernel._unsafe_update_src(definition)  # noqa: SLF001 - Triton's way to change a kernel
        kernel.device_caches.clear()
    rewriter = FunctionRewriter(kernel.fn)
    rewriter._prepare_source = lambda lines: definition  # noqa: SLF001
    InterpretedFunction.rewritten_fn[kernel.fn] = rewriter.rewrite_ast()


@functools.cache
def _text_of(function: Any) -> UsedText:
    lines, first = inspect.getsourcelines(function)
    return UsedText(str(Path(function.__code__.co_filename).resolve()), first, "".join(lines), [], function.__name__)


@functools.cache
def _mentioned_by(function: Any) -> list[Any]:
    """The values of its global names, and of what it takes from modules."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}

    def value_of(node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute) and inspect.ismodule(module := value_of(node.value)):
            return getattr(module, node.attr, None)
        return scope.get(node.id) if isinstance(node, ast.Name) else None

    return list(map(value_of, _nodes_of(function)))


def _nodes_of(function: Any) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(unindented(_text_of(function).text)))


# Finding the faults of one function.


def faults_in(text: str) -> list[Fault]:
    """The faults of a function, given with its decorators as it stands in its file. No two give the same code."""
    finder = _Finder(text)
    seen = {ast.dump(ast.parse(unindented(text)))}
    faults = []
    for fault in sorted(finder.faults(), key=lambda fault: fault.start):
        try:
            code = ast.dump(ast.parse(unindented(fault.planted_in(text))))
        except SyntaxError:  # it has taken the brackets around a line's end with it
            continue
        if code not in seen:
            seen.add(code)
            faults.append(fault)
    return faults


def unindented(text: str) -> str:
    """The text less the margin of its first line, also if a line inside brackets has less."""
    return re.sub(rf"(?m)^[ \t]{{0,{_margin_of(text)}}}", "", text)


def _margin_of(text: str) -> int:
    return len(text) - len(text.lstrip(" \t"))


class _Finder:
    """Walks one function's syntax tree, and gives faults as spans of its text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines = text.split("\n")
        self._line_starts = [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]
        self._margin = _margin_of(text)

    def faults(self) -> Iterator[Fault]:
        (function,) = ast.parse(unindented(self._text)).body
        assert isinstance(function, ast.FunctionDef)
        waiting: list[ast.AST] = list(function.body)
        for node in waiting:
            if isinstance(node, ast.Assert) or (isinstance(node, ast.Expr) and _HINTS.fullmatch(_called(node.value))):
                continue
            if isinstance(node, ast.expr) and _LOWEST.fullmatch(self._source(node)):
                yield self._replacing("start", node, "0.0")
                continue
            yield from self._faults_at(node)
            waiting += [child for child in ast.iter_child_nodes(node) if child is not getattr(node, "annotation", None)]

    def _faults_at(self, node: ast.AST) -> Iterator[Fault]:
        match node:
            case ast.Compare(ops=[sign]) if type(sign) in _COMPARISONS:
                yield Fault("comparison", *self._sign_after(node.left).span(1), _COMPARISONS[type(sign)])
            case ast.BinOp():
                yield from self._in_operation(node)
            case ast.AugAssign():
                if type(node.op) in _OPERATORS:
                    yield Fault("operator", *self._sign_after(node.target).span(1), f"{_OPERATORS[type(node.op)]}=")
                yield self._replacing("statement", node, "pass")
            case ast.Expr(value=ast.Call()) | ast.Return(value=None):
                is_barrier = isinstance(node, ast.Expr) and _called(node.value) == "debug_barrier"
                yield self._replacing("barrier" if is_barrier else "statement", node, "pass")
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                has_exponent = isinstance(number, float) and "e" in self._source(node).lower()
                yield self._replacing("constant", node, repr(number * 2 if has_exponent else number + 1))
            case ast.Attribute(attr=name) | ast.Name(id="min" | "max" as name):
                for kind, renamings in _RENAMINGS.items():
                    if name in renamings:
                        yield Fault(kind, self._end(node) - len(name), self._end(node), renamings[name])
            case ast.Call():
                yield from self._in_call(node)

    def _in_operation(self, node: ast.BinOp) -> Iterator[Fault]:
        if not isinstance(node.op, (*_OPERATORS, ast.BitAnd)):
            return
        sign = self._sign_after(node.left)
        if type(node.op) in _OPERATORS:
            yield Fault("operator", *sign.span(1), _OPERATORS[type(node.op)])
        if isinstance(node.op, (*_TERMS, ast.BitAnd)):
            kind = "mask" if isinstance(node.op, ast.BitAnd) else "term"
            yield Fault(kind, len(self._text[: sign.start(1)].rstrip(" ")), self._end(node), "")
            is_one_term = not (isinstance(node.left, ast.BinOp) and type(node.left.op) is type(node.op))
            if is_one_term and not isinstance(node.op, ast.Sub | ast.Div):
                yield Fault(kind, self._start(node), sign.end(), "")

    def _in_call(self, node: ast.Call) -> Iterator[Fault]:
        name, values = _called(node), list(map(self._source, node.args))
        if name in ("load", "store") or name.startswith("atomic_"):
            yield from self._without_mask(node, unmasked=1 if name == "load" else 2)
        elif name == "where" and len(values) == 3:
            yield self._replacing("mask", node, f"({values[1]})")
        elif name == "clamp" and len(values) == 3:
            yield self._replacing("clamp", node, f"({values[0]})")
        elif name == "cdiv" and len(values) == 2:
            yield self._replacing("rounding", node, f"(({values[0]}) // ({values[1]}))")

    def _without_mask(self, call: ast.Call, unmasked: int) -> Iterator[Fault]:
        """The call without its mask, if it has one. `unmasked` arguments come before a mask that goes by position."""
        keywords = [keyword for keyword in call.keywords if keyword.arg not in _MASKING]
        if len(call.args) > unmasked or len(keywords) < len(call.keywords):
            kept = ", ".join(map(ast.unparse, [*call.args[:unmasked], *keywords]))
            yield Fault("mask", self._end(call.func) + 1, self._end(call) - 1, kept)

    def _replacing(self, kind: str, node: Any, replacement: str) -> Fault:
        return Fault(kind, self._start(node), self._end(node), replacement)

    def _sign_after(self, node: ast.expr) -> re.Match[str]:
        found = _SIGN.match(self._text, self._end(node))
        assert found
        return found

    def _source(self, node: Any) -> str:
        return self._text[self._start(node) : self._end(node)]

    def _start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def _end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, column: int) -> int:
        """The place in the text of a node's position. The parser counts bytes, and has not seen the margin."""
        before = self._lines[line - 1].encode()[: self._margin + column].decode()
        return self._line_starts[line - 1] + len(before)


def _called(node: ast.expr) -> str:
    """The last part of the name, if it is a call."""
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
