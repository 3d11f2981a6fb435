"""Stand between a wrapper and its Triton kernels: to interpret them on the CPU, to mutate them, and for their errors.

TRITON_INTERPRET has to be set before Triton is imported, when no device is chosen yet. So the methods of its
kernels are replaced instead, for the time of one call.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from triton.compiler.errors import CompilationError
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from kerncheck.framework import BuildError
from kerncheck.framework.conditions import Condition
from kerncheck.framework.launch_context import LaunchContext

from . import triton_interpreter, triton_sources

_COMPILE_AND_RUN = JITFunction.run


@contextmanager
def watching_triton(backend: str, context: LaunchContext, interprets: bool) -> Iterator[None]:
    def run(kernel: Any, /, *arguments: Any, **named: Any) -> Any:
        triton_sources.before_launch(kernel, [*arguments, *named.values()], backend, context)
        if interprets:
            return triton_interpreter.interpret(kernel, arguments, named)
        context.stress.cannot_meet(Condition.TINY, "some of Triton's functions flush subnormals")
        return _COMPILE_AND_RUN(kernel, *arguments, **named)

    methods: dict[tuple[Any, str], Any] = {(JITFunction, "run"): run}
    if interprets:
        methods |= {(InterpretedFunction, "run"): run, **triton_interpreter.replacements()}
    try:
        with _replaced(methods):
            yield
    except CompilationError as error:  # only here, since the autotuner passes over some
        raise BuildError(f"A Triton kernel does not build.\n{triton_interpreter.first_cause(error)}\n{error}") from None
    except BuildError as error:
        raise BuildError(*error.args) from None  # without Triton's frames


@contextmanager
def _replaced(methods: dict[tuple[Any, str], Any]) -> Iterator[None]:
    originals = {(owner, name): vars(owner).get(name) for owner, name in methods}
    for (owner, name), method in methods.items():
        setattr(owner, name, method)
    try:
        yield
    finally:
        for (owner, name), original in originals.items():
            if original:
                setattr(owner, name, original)
            else:
                delattr(owner, name)
