"""For `mutate`: which `@triton.jit` functions a launch reaches, and their text with a fault in it."""

import ast
import functools
import inspect
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from triton.runtime.interpreter import FunctionRewriter, InterpretedFunction
from triton.runtime.jit import JITFunction

from kerncheck.framework.launch_context import LaunchContext
from kerncheck.framework.mutation import Mutation, Trace, UsedText, key_of, save_trace

from ..device.cache import cache_folder
from .triton_faults import faults_in, unindented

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
    """A caller holds its helpers' code, so all are built anew."""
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
