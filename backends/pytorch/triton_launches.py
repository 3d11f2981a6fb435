"""Stand between a wrapper and its Triton kernels: to interpret them on the CPU, to mutate them, and for their errors.

TRITON_INTERPRET has to be set before Triton is imported, when no device is chosen yet. So the methods of its
kernels are replaced instead, for the time of one call.
"""

import functools
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from triton.compiler.errors import CompilationError
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from kerncheck.framework import BuildError, skip
from kerncheck.framework.conditions import Condition
from kerncheck.framework.launch_context import LaunchContext
from kerncheck.framework.places import located

from . import triton_sources

_COMPILE_AND_RUN, _INTERPRET = JITFunction.run, InterpretedFunction.run
_NATIVE_FLOATS = torch.float16, torch.float32, torch.float64  # the interpreter takes the others' bits for integers
_ON_A_GPU = "Run this case on a GPU."


@contextmanager
def watching_triton(backend: str, context: LaunchContext, interprets: bool) -> Iterator[None]:
    def run(kernel: Any, /, *arguments: Any, **named: Any) -> Any:
        given = [*arguments, *named.values()]
        triton_sources.before_launch(kernel, given, backend, context)
        if interprets:
            return _interpreted(kernel, given, lambda: _INTERPRET(_twin(kernel.fn), *arguments, **named))
        context.stress.cannot_meet(Condition.TINY, "some of Triton's functions flush subnormals")
        return _COMPILE_AND_RUN(kernel, *arguments, **named)

    methods: dict[tuple[type, str], Any] = {(JITFunction, "run"): run}
    if interprets:
        methods |= {
            (InterpretedFunction, "run"): run,
            (JITFunction, "__call__"): _call_helper,
            (JITFunction, "__get__"): _as_method,
            (Autotuner, "_bench"): _equally_fast,
        }
    try:
        with _replaced(methods):
            yield
    except CompilationError as error:  # only here, since the autotuner passes over some
        raise BuildError(f"A Triton kernel does not build.\n{_causes_of(error)[-1]}\n{error}") from None
    except BuildError as error:
        raise BuildError(*error.args) from None  # without Triton's frames


@contextmanager
def _replaced(methods: dict[tuple[type, str], Any]) -> Iterator[None]:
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


@functools.cache
def _twin(function: Any) -> Any:
    return InterpretedFunction(function)


def _call_helper(helper: Any, /, *arguments: Any, **named: Any) -> Any:
    return _twin(helper.fn)(*arguments, **named)


def _as_method(helper: Any, tensor: Any, owner: type) -> Any:
    """For `x.sum()` and its kin."""
    return helper if tensor is None else types.MethodType(helper, tensor)


def _equally_fast(*arguments: Any, **named: Any) -> list[float]:
    """The autotuner then takes its first configuration."""
    return [0.0]


def _interpreted(kernel: Any, given: list[Any], launch: Callable[[], Any]) -> Any:
    for tensor in given:
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point() and tensor.dtype not in _NATIVE_FLOATS:
            skip(f"Triton's interpreter cannot compute in {str(tensor.dtype).removeprefix('torch.')}. {_ON_A_GPU}")
    try:
        with np.errstate(all="ignore"):  # it computes the lanes that are masked too
            return launch()
    except InterpreterError as error:
        cause = _causes_of(error)[-1]
    if triton_sources.uses_libdevice(kernel, given):
        skip(f"Triton's interpreter lacks libdevice, which {kernel.fn.__name__} uses. {_ON_A_GPU}")
    if isinstance(cause, NotImplementedError):
        skip(f"Triton's interpreter lacks something that {kernel.fn.__name__} uses: {cause}. {_ON_A_GPU}")
    files = {each.fn.__code__.co_filename for each in triton_sources.reach_of(kernel, given)}
    frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if frame.filename in files]
    lines = [f"{located(frame.filename, frame.lineno)}: {frame.line}" for frame in frames]
    headline = f"Triton's interpreter cannot run {kernel.fn.__name__}."
    raise BuildError("\n".join([headline, *lines, f"{type(cause).__name__}: {cause}"]))


def _causes_of(error: BaseException) -> list[BaseException]:
    return [error, *_causes_of(error.__cause__)] if error.__cause__ else [error]
