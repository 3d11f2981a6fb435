"""Call code that works on tensors as if it were a kernel."""

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any

from kerncheck.framework.case import attempt
from kerncheck.framework.checks.expectations import skip
from kerncheck.framework.model.errors import UsageError

from .backend import backend
from .strides import Names, Promises


class Function:
    """Any callable on tensors, with the checks of a `Kernel`. It has the callable's signature, so contracts take it.

    One that `needs_cuda` is skipped on the CPU. `contiguous` names the arguments that always are so, and `dense_rows`
    those whose last stride is always 1; True is all of them. A module's parameters and buffers are inputs too.
    Raises UsageError for anything that cannot be called.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        needs_cuda: bool = False,
        contiguous: Names = False,
        dense_rows: Names = False,
    ) -> None:
        if hasattr(function, "warmup") and hasattr(function, "__getitem__"):
            raise UsageError("Function takes the Python function that launches a Triton kernel, and not the kernel.")
        if not callable(function):
            raise UsageError(f"Function takes something to call, such as a kernel's wrapper; got {function!r}.")
        functools.update_wrapper(self, getattr(function, "forward", function), updated=())  # a Module's says more
        self._function, self._needs_cuda = function, needs_cuda
        self._promises = Promises.of(contiguous, dense_rows)
        self.name: str = getattr(function, "__name__", None) or _name_of_object(function)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Run it to its end on the backend's device. The tensors in its result come back as NumPy arrays.

        Arrays and tensors, also in lists, tuples and dictionaries, reach it as guarded tensors with the same strides.
        Only an `output` or an `inout` may change. What it allocates is poisoned and guarded.
        """
        started, context = time.perf_counter(), attempt.launch_context()
        backend.require_device()
        if self._needs_cuda and not backend.gpu:
            skip(f"{self.name} needs CUDA, and the pytorch backend's device is the CPU.")
        from .calling import Call

        call = Call(backend, context, self._function, self.name, self._promises)
        result = call.run(self._parameters, arguments, named)
        context.meter.overhead += time.perf_counter() - started
        return result

    @functools.cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        """Those that have a name, unlike `*arguments`."""
        try:
            parameters = inspect.signature(self).parameters.values()
        except (TypeError, ValueError, NameError):  # a built-in, or annotations that are only for type checkers
            return []
        return [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _name_of_object(function: object) -> str:
    """A name for a callable that has no `__name__`. A custom operator has one only in private."""
    name = getattr(function, "_name", None)
    return name if isinstance(name, str) else type(function).__name__
