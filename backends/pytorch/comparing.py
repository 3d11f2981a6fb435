"""`compare`: check a candidate against a PyTorch function or module."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kerncheck.framework.checks.standalone import run_check
from kerncheck.framework.checks.tracking import precision_named
from kerncheck.framework.model.arithmetic import Arithmetic, math_named
from kerncheck.framework.model.errors import UsageError

from .function import name_of_callable
from .strides import Names, Promises


def compare(
    candidate: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Sequence[Any],
    *,
    kwargs: Mapping[str, Any] | None = None,
    precision: Any = None,
    math: str | None = None,
    contiguous: Names = False,
    dense_rows: Names = False,
    not_under: Mapping[str, str] | None = None,
    allow: Mapping[str, str] | None = None,
) -> None:
    """Check that `candidate(*inputs, **kwargs)` gives what `reference` does, but for rounding.

    That covers every result, whatever the reference changes in place, and the gradient of every input and parameter
    that requires one. The candidate may round wherever the reference does, and gets the memory checks of a `Function`.
    Both work on copies, on the device of the inputs.

    In a case this is a check. Anywhere else it raises AssertionError, and tries the conditions on memory itself. Only
    there does it take `not_under` and `allow`, which mean what they do to `test_case`. Raises UsageError for what
    cannot be compared.
    """
    __tracebackhide__ = True  # for pytest
    name = name_of_callable(candidate, "The candidate of compare")
    name_of_callable(reference, "The reference of compare")
    if not isinstance(inputs, list | tuple):
        raise UsageError(f"The inputs of compare are a list, as in [x, w]; got a {type(inputs).__name__}.")
    if not isinstance(kwargs, Mapping | None):
        raise UsageError(f"kwargs is a dictionary, as in dict(eps=1e-5); got a {type(kwargs).__name__}.")
    declared = None if precision is None else precision_named(precision)
    arithmetic = Arithmetic.UNSEEN if math is None else math_named(math)
    promises = Promises.of(contiguous, dense_rows)
    from .comparison import CompareCall

    comparison = CompareCall(candidate, name, reference, inputs, kwargs or {}, declared, arithmetic, promises)
    run_check(comparison.check, not_under or {}, allow or {})
