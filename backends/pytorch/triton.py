"""Run Triton's kernels on the CPU, in its interpreter.

Where the interpreter differs from a GPU, a kernel must not take the blame. So each difference is either mended here,
or ends the case as SKIPPED at the moment that the kernel meets it.
"""

import functools
import inspect
import traceback
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn, Self

import numpy as np
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.runtime import interpreter
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import InterpretedFunction, TensorHandle
from triton.runtime.jit import JITFunction

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.checks.elements import can_hold
from kerncheck.framework.checks.expectations import note, skip
from kerncheck.framework.host.places import located
from kerncheck.framework.model.conditions import Condition
from kerncheck.framework.model.errors import BuildError, MachineError, UsageError

from . import mutating
from .offsets import check_offsets
from .patching import Methods, replaced
from .tuning import forcing_configurations

# Stand between a wrapper and its Triton kernels: to interpret them on the CPU, to mutate them, and for their errors.
#
# TRITON_INTERPRET has to be set before Triton is imported, when no device is chosen yet. So the methods of its
# kernels are replaced instead, for the time of one call.

_COMPILE_AND_RUN = JITFunction.run


class _Overflow(UsageError):
    """A number does not fit its parameter."""


@contextmanager
def watching_triton(backend: str, context: LaunchContext, interprets: bool) -> Iterator[None]:
    def run(kernel: Any, /, *arguments: Any, **named: Any) -> Any:
        if not context.stress.trial:  # there a wrapper may compute a number from data that the suite has not chosen
            _check_floats(kernel, arguments, named)
        mutating.before_launch(kernel, [*arguments, *named.values()], backend, context)
        if interprets:
            result = interpret(kernel, arguments, named)
        else:
            context.stress.cannot_meet(Condition.TINY, "some of Triton's functions flush subnormals")
            result = _COMPILE_AND_RUN(kernel, *arguments, **named)
        if not (context.stress.trial or context.settings.mutation):  # whose remarks nobody reads
            check_offsets(kernel, arguments, named, context)
        return result

    methods: Methods = {(JITFunction, "run"): run}
    if interprets:
        methods[InterpretedFunction, "run"] = run
    try:
        with replaced(methods), forcing_configurations(context.stress, interprets) as choices:
            yield
    except CompilationError as error:  # only here, since the autotuner passes over some
        raise BuildError(f"A Triton kernel does not build.\n{first_cause(error)}\n{error}") from None
    except (BuildError, _Overflow) as error:
        raise type(error)(*error.args) from None  # without Triton's frames
    for choice in choices:
        if context.case_name and choice not in context.stress.kept:  # once for a case, which has room for few notes
            context.stress.kept[choice] = None
            note(choice)


_VERSION = tuple(map(int, triton.__version__.split(".")[:2]))
_OLDEST = 3, 6
_INTERPRET, _MAKE_VALUE = InterpretedFunction.run, TensorHandle.__init__
_PATCH_LANGUAGE, _PATCH_TENSOR = interpreter._patch_lang, interpreter._patch_lang_tensor  # noqa: SLF001
# The interpreter takes the bits of these for integers.
_NARROW_FLOATS = {"bf16": "bfloat16"} | {name: "float8" for name in tl.dtype.FP_TYPES if name.startswith("fp8")}


def _replacements() -> Methods:
    """For the parts of Triton that need a GPU, or go wrong without one."""
    found: Methods = {
        (JITFunction, "__call__"): _call_helper,
        (JITFunction, "__get__"): _as_method,
        (interpreter, "_patch_lang"): _LanguagePatches().add,
        (TensorHandle, "__init__"): _make_value,
    }
    if _VERSION == (3, 6):
        found[interpreter, "_patch_lang_tensor"] = _patch_tensor
    return found


def interpret(kernel: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """One launch. Raises BuildError for what a GPU's compiler would refuse too."""
    name, given = kernel.fn.__name__, [*arguments, *named.values()]
    if _VERSION < _OLDEST:
        raise MachineError(f"Without a GPU, kerncheck needs Triton 3.6 or later, and this is {triton.__version__}.")
    if isinstance(kernel, JITFunction) and kernel.is_gluon():
        _skip(f"cannot run Gluon, in which {name} is written")
    typed = functools.partial(_typed, inspect.signature(kernel.fn).parameters)
    arguments = [*map(typed, kernel.arg_names, arguments), *arguments[len(kernel.arg_names) :]]
    named = {key: typed(key, value) for key, value in named.items()} | {"grid": _giving_tuple(named["grid"])}
    try:
        with replaced(_replacements()), np.errstate(all="ignore"):  # it computes the lanes that are masked too
            return _INTERPRET(_twin(kernel.fn), *arguments, **named)
    except InterpreterError as error:
        cause = first_cause(error)
    if mutating.uses_libdevice(kernel, given):
        _skip(f"lacks libdevice, which {name} uses")
    lacks_operation = isinstance(cause, AttributeError) and cause.obj is interpreter.interpreter_builder
    if lacks_operation or isinstance(cause, NotImplementedError):
        _skip(f"lacks something that {name} uses: {cause}")
    files = {each.fn.__code__.co_filename for each in mutating.reach_of(kernel, given)}
    frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if frame.filename in files]
    lines = [f"{located(frame.filename, frame.lineno)}: {frame.line}" for frame in frames]
    raise BuildError(
        "\n".join([f"Triton's interpreter cannot run {name}.", *lines, f"{type(cause).__name__}: {cause}"])
    ) from cause


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.__cause__) if error.__cause__ else error


def _skip(lack: str) -> NoReturn:
    skip(f"Triton's interpreter {lack}. Run this case on a GPU.")


def _make_value(handle: Any, /, *arguments: Any, **named: Any) -> None:
    """Every value is made here, whether a kernel loads, converts or computes it."""
    _MAKE_VALUE(handle, *arguments, **named)
    if narrow := _NARROW_FLOATS.get(handle.dtype.scalar.name):
        _skip(f"cannot compute in {narrow}")


def _float_type(parameters: Mapping[str, inspect.Parameter], name: str, value: Any) -> Any:
    """A GPU gets a float as a float32, unless it is annotated. None for a constexpr, and for what is no float."""
    if not (isinstance(value, float) and name in parameters):
        return None
    if "constexpr" in (annotation := str(parameters[name].annotation)):
        return None
    return np.float64 if annotation.endswith(("64", "double")) else np.float32


def _check_floats(kernel: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> None:
    """Triton would make an infinity of a number that is too large."""
    for name, value in [*zip(kernel.arg_names, arguments, strict=False), *named.items()]:
        with np.errstate(over="ignore"):
            overflows = isinstance(value, float) and not can_hold(np.array(value, np.float32), np.array(value))
        if overflows and _float_type(inspect.signature(kernel.fn).parameters, name, value) is np.float32:
            raise _Overflow(
                f"The argument `{name}` of {kernel.fn.__name__} is a float32, and cannot hold {value}. "
                "Pass a number that fits, or infinity, or annotate the parameter as tl.float64."
            )


def _typed(parameters: Mapping[str, inspect.Parameter], name: str, value: Any) -> Any:
    """As a GPU gets it. The interpreter would keep all the digits of a float."""
    if not (stored := _float_type(parameters, name, value)):
        return value
    dtype = tl.float64 if stored is np.float64 else tl.float32
    with np.errstate(over="ignore"):
        return tl.tensor(TensorHandle(np.array([value], stored), dtype), dtype)


def _giving_tuple(grid: Any) -> Callable[[Any], tuple[Any, ...]]:
    """A GPU takes a list too."""
    return lambda arguments: tuple(grid(arguments) if callable(grid) else grid)


class _LanguagePatches:
    """What one launch changes in `triton.language`, for its kernel and for each helper.

    The interpreter undoes only the kernel's changes, and the rest would break Triton's compiler.
    """

    def __init__(self) -> None:
        self._undoing = ExitStack()
        self._modules: set[int] = set()

    def add(self, function: Any) -> Self:
        if id(function.__globals__) not in self._modules:  # all functions of a module need the same
            self._modules.add(id(function.__globals__))
            self._undoing.callback(_PATCH_LANGUAGE(function).restore)
        return self

    def restore(self) -> None:
        self._undoing.close()


def _patch_tensor(tensor: type, scope: Any) -> None:
    """For a loop's bounds, Triton 3.6 calls `int` on an array with one axis, which NumPy 2.4 refuses."""
    _PATCH_TENSOR(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda scalar: int(scalar.handle.data.item()))


@functools.cache
def _twin(function: Any) -> Any:
    return InterpretedFunction(function)


def _call_helper(helper: Any, /, *arguments: Any, **named: Any) -> Any:
    return _twin(helper.fn)(*arguments, **named)


def _as_method(helper: Any, tensor: Any, owner: type) -> Any:
    """For `x.sum()` and its kin."""
    return helper if tensor is None else types.MethodType(helper, tensor)
