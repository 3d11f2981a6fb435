"""`tracked`: an array that NumPy's functions take, and that keeps a bound on a kernel's error.

A `Tracked` is an enclosure and a precision. NumPy hands its calls to the rules in `UFUNCS` and `FUNCTIONS`. Whatever
would drop the bound is refused: a function that has no rule, or a float that becomes a plain array.

Enclosures never change, so an assignment gives the array a new one. A view remembers its base and the move that made
it. It writes through to the base, and makes the move again once the base has another enclosure.

In the end, `reference_and_bound` turns the array into a plain reference and its tolerance, a `DerivedBound`.
"""

import functools
import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from ...host.places import is_ours, is_users
from ...host.process import standard_floating_point
from ...model.errors import UsageError
from ..elements import Array, Floats, is_float, is_integer, is_real, limits_of
from ..operands import is_masked, to_numpy
from ..outputs import DeviceTensor, history_of
from ..tolerance import PerElement, Pick, Tolerance, alternatives
from . import choices
from .choices import Candidates
from .elementwise import Cast, cast, wrapped
from .enclosures import (
    NAMES,
    NEAREST,
    Ball,
    Enclosure,
    Move,
    Precision,
    Span,
    are_exact,
    coarsest,
    enclosed,
    moved,
    precision_of,
)

FLOAT, INTEGER, BOOLEAN = np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)
_JUST_OVER = 1 + 1e-9
_LARGEST_WHOLE = 2.0**53

# What is tracked. `numpy_functions` fills both: the first by the names of ufuncs, so that SciPy need not be imported.
UFUNCS: dict[str, Callable[..., "Tracked"]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: function(self, *arguments, **keywords)


class Tracked(NDArrayOperatorsMixin):
    """An array of a formula's values, each with a bound on a kernel's error. `tracked` makes one.

    `dtype` only tells floats, integers and truths apart.
    """

    def __init__(self, enclosure: Enclosure, precision: Precision, dtype: np.dtype[Any] = FLOAT) -> None:
        self.dtype = dtype
        self.copied_from: tuple[object, int] | None = None  # a kernel's output, and its launches until then
        if precision.only_integers and dtype == FLOAT:
            precision = precision_of(precision.dtype)
        self._enclosure, self._precision = enclosure, precision
        self._view_of: tuple[Tracked, Move, Enclosure] | None = None  # with what that held when it was last read

    @property
    def enclosure(self) -> Enclosure:
        if self._view_of:
            base, move, last_read = self._view_of
            if (current := base.enclosure) is not last_read:
                self._enclosure, self._view_of = moved(move, current), (base, move, current)
        return self._enclosure

    @property
    def precision(self) -> Precision:
        return self._view_of[0].precision if self._view_of else self._precision

    @property
    def values(self) -> Floats:
        """A copy of the formula's values, without their bound."""
        return self.enclosure.value.copy()

    @property
    def bound(self) -> Floats:
        """How far a kernel may be from `values`, on the side where that is more."""
        span = self.enclosure.span()
        with np.errstate(all="ignore"):
            return np.fmax(np.fmax(span.high - span.value, span.value - span.low), 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._enclosure.value.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._enclosure.value.size

    @property
    def T(self) -> "Tracked":
        return self.transpose()

    @property
    def mT(self) -> "Tracked":
        return self.moved(np.matrix_transpose)

    def __len__(self) -> int:
        return len(self._enclosure.value)

    def __iter__(self) -> Iterator["Tracked"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"tracked({self.enclosure.value}, within {self.bound} in {self.precision.dtype})"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> "Tracked":
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        out = keywords.pop("out", (None,))[0]
        result: Tracked = _tracking(name, UFUNCS.get(name), (ufunc, *inputs), keywords)
        if out is None:
            return result
        if not isinstance(out, Tracked):
            _refuse_to_drop_bound()
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return _tracking(f"{function.__module__}.{function.__name__}", FUNCTIONS.get(function), arguments, keywords)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """The plain values, but only of indices and truths that are beyond doubt."""
        if self.dtype == FLOAT:
            _refuse_to_drop_bound()
        if self.bound.any():
            raise UsageError(
                "A kernel could get another answer for this tracked comparison or index, so it cannot select elements "
                "or steer an `if`. Write np.where(condition, a, b), which lets both answers pass."
            )
        return self.enclosure.value.astype(dtype or self.dtype)

    def __bool__(self) -> bool:
        return bool(np.asarray(self != 0))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    __index__ = __int__

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)

    def __getattr__(self, name: str) -> NoReturn:
        advice = " Write the formula with those that are: see docs/tolerances.md." if hasattr(np.ndarray, name) else ""
        raise AttributeError(f"`{name}` is not among the tracked methods and attributes.{advice}")

    def __getitem__(self, index: Any) -> "Tracked":
        index = _plain(index)
        return self.moved(lambda array: array[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        with np.errstate(all="ignore"):
            precision, (old, new) = in_common_precision(self, value)
            new = cast(new, self.dtype) if self.dtype == INTEGER else new
            is_tracked_mask = isinstance(index, Tracked) and index.dtype == BOOLEAN and index.shape == self.shape
            if is_tracked_mask and not np.ndim(value):
                self._become(choices.where(index.enclosure, new, old), precision)
            elif index is ... and new.value.shape == self.shape:
                self._become(new, precision)
            else:
                self._become(moved(functools.partial(_assigned, _plain(index)), old, new), precision)

    def _become(self, enclosure: Enclosure, precision: Precision) -> None:
        """Take on a new enclosure. A view passes it on to its base, and reads it back from there."""
        if not self._view_of:
            self._enclosure, self._precision, self.copied_from = enclosure, precision, None
            return
        base, move, _ = self._view_of
        places = np.unravel_index(move(np.arange(base.size).reshape(base.shape)), base.shape or (1,))
        base[places if base.shape else ...] = Tracked(enclosure, precision, self.dtype)

    def moved(self, move: Move) -> "Tracked":
        """With its elements rearranged. It is a view if NumPy's result is one."""
        source = self.enclosure
        result = Tracked(moved(move, source), self.precision, self.dtype)
        if np.may_share_memory(result.enclosure.value, source.value):
            result._view_of = self, move, source
        return result

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Tracked":
        """Allow the kernel a rounding to this type. A float goes to an integer towards zero, and an integer wraps."""
        wanted = _real_type(np.dtype(dtype))
        with np.errstate(all="ignore"):
            if wanted == BOOLEAN:
                result: Enclosure = choices.is_true(self.enclosure)
            elif is_integer(wanted) and self.dtype != FLOAT:
                result = wrapped(self.enclosure, wanted)
            else:
                result = cast(self.enclosure, wanted)
        return Tracked(result, self.precision, kind_of(wanted))

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)

    def copy(self, order: str = "C") -> "Tracked":
        return Tracked(self.enclosure, self.precision, self.dtype)

    def reshape(self, *shape: Any, **keywords: Any) -> "Tracked":
        return self.moved(lambda array: array.reshape(*shape, **keywords))

    def transpose(self, *axes: Any) -> "Tracked":
        return self.moved(lambda array: array.transpose(*axes))

    def flatten(self, order: Any = "C") -> "Tracked":
        return self.moved(lambda array: array.flatten(order))

    all, any, argmax, argmin = _method(np.all), _method(np.any), _method(np.argmax), _method(np.argmin)
    cumsum, diagonal, dot = _method(np.cumsum), _method(np.diagonal), _method(np.dot)
    max, mean, min, ravel = _method(np.max), _method(np.mean), _method(np.min), _method(np.ravel)
    repeat, round, squeeze, std = _method(np.repeat), _method(np.round), _method(np.squeeze), _method(np.std)
    sum, swapaxes, take, var = _method(np.sum), _method(np.swapaxes), _method(np.take), _method(np.var)


def tracked(array: Any, precision: DTypeLike | None = None) -> Tracked:
    """A copy of `array` for writing a reference with NumPy's functions, which `validate` takes with no tolerance.

    It holds float64 values, and bounds the error of any kernel that evaluates the same formula in `precision`:
    float64, float32, float16 or bfloat16. The default is float64 for float64 input, and otherwise float32.
    A function that is not tracked raises UsageError, and so does any step that would drop the bound.
    """
    if isinstance(array, Tracked):
        wanted = precision_named(precision) if precision is not None else array.precision
        with np.errstate(all="ignore"):
            return Tracked(_enclosure_in(array, wanted), wanted, array.dtype)
    values = _numbers(array)
    is_wide = is_float(values.dtype) and values.itemsize >= 8
    wanted = _default_precision(is_wide) if precision is None else precision_named(precision)
    with standard_floating_point(), np.errstate(all="ignore"):
        result = Tracked(enclosed(values, wanted), wanted, kind_of(values.dtype))
    if history := history_of(array):
        result.copied_from = array, history.launches
    return result


@functools.cache
def _default_precision(is_wide: bool) -> Precision:
    return replace(precision_named(np.float64 if is_wide else np.float32), only_integers=True)


def either(first: Tracked, *others: Tracked) -> Tracked:
    """Formulas for one result, of which a kernel may use any in each element. The values are those of the first."""
    if not others:
        return first
    joined = first.enclosure.span()
    for span in (other.enclosure.span() for other in others):
        joined = joined.including(span.low, span.high).or_nan(span.may_be_nan)
    return Tracked(joined, first.precision, first.dtype)


def in_common_precision(*operands: Any) -> tuple[Precision, list[Enclosure]]:
    """The coarsest precision of the tracked operands, and each operand's enclosure in it.

    The others are inputs or constants of the kernel.
    """
    precisions = [operand.precision for operand in operands if isinstance(operand, Tracked)]
    precision = coarsest(*precisions)
    if precision.only_integers and kind_of(*map(dtype_of, operands)) == FLOAT:
        precision = precision_of(precision.dtype)
    return precision, [_enclosure_in(operand, precision) for operand in operands]


def dtype_of(operand: Any) -> np.dtype[Any]:
    return operand.dtype if isinstance(operand, Tracked) else np.asarray(operand).dtype


def kind_of(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """FLOAT, INTEGER or BOOLEAN: the type of a result that keeps the kind of its operands."""
    return FLOAT if any(map(is_float, dtypes)) else INTEGER if any(map(is_integer, dtypes)) else BOOLEAN


def _enclosure_in(operand: Any, precision: Precision) -> Enclosure:
    if isinstance(operand, int | float):
        return _constant(repr(operand), operand, precision)
    if not isinstance(operand, Tracked):
        return enclosed(_numbers(operand), precision)
    enclosure = operand.enclosure
    if operand.precision.ulp >= precision.ulp:
        return enclosure
    return enclosed(enclosure.value, precision) if are_exact(enclosure) else cast(enclosure, precision.dtype)


@functools.lru_cache(maxsize=256)
def _constant(spelling: str, number: float, precision: Precision) -> Enclosure:
    """The enclosure of a Python number. `spelling` keeps 0.0 and -0.0 apart in the cache."""
    return enclosed(np.array(float(number)), precision)


def _numbers(value: Any) -> Array:
    if is_masked(value):
        raise UsageError("A masked array cannot be tracked. Pass its data, and choose with np.where.")
    array = value.peek() if isinstance(value, DeviceTensor) else to_numpy(value)
    _real_type(array.dtype)
    return array


def _real_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not is_real(dtype):
        raise UsageError(f"Only real numbers are tracked; got {dtype}. Track the parts or the fields one by one.")
    return dtype


def precision_named(precision: Any) -> Precision:
    if precision == "bfloat16":
        import ml_dtypes  # noqa: F401 - slow to import, and it teaches NumPy the name
    try:
        dtype = np.dtype(precision)
    except TypeError:
        dtype = BOOLEAN
    if dtype.name not in NAMES:
        raise UsageError(f"precision is the type that the kernel computes in: {', '.join(NAMES)}. Got {precision!r}.")
    return precision_of(dtype)


def _tracking(name: str, rule: Callable[..., Any] | None, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if rule is None:
        _refuse_function(name)
    try:
        with np.errstate(all="ignore"):
            return rule(*arguments, **keywords)
    except TypeError as error:
        is_from_inside_the_rule = error.__traceback__ and error.__traceback__.tb_next
        if is_from_inside_the_rule:
            raise
        raise UsageError(f"`{name}` is not tracked with these arguments: {str(error).partition('() ')[2]}.") from None


def _plain(index: Any) -> Any:
    if isinstance(index, tuple):
        return tuple(map(_plain, index))
    return np.array(index) if isinstance(index, Tracked | np.ndarray) else index  # a copy, for it may be used later


def _assigned(index: Any, old: Array, new: Array) -> Array:
    result = np.array(old)
    result[index] = new
    return result


def _refuse_to_drop_bound() -> NoReturn:
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    libraries = list(itertools.takewhile(lambda code: not is_users(code.co_filename), callers))
    if libraries and not is_ours(libraries[-1].co_filename) and libraries[-1].co_name.isidentifier():
        _refuse_function(libraries[-1].co_name)  # it is no part of NumPy's protocols, and starts with np.asarray
    raise UsageError(
        "A tracked array cannot become a plain array or number, which would drop its bound. Keep to NumPy's functions, "
        "start an accumulator as tracked(np.zeros(shape)), and give it to validate second, as the reference."
    )


def _refuse_function(name: str) -> NoReturn:
    raise UsageError(
        f"`{name}` is not tracked, so its result would have no bound. "
        "Write it with the functions that are: see docs/tolerances.md."
    )


# The tolerance that a tracked reference brings along.


@dataclass(frozen=True, repr=False)
class DerivedBound(PerElement):
    """The tolerance that accepts what an enclosure holds, rounded to the nearest value of the target's type."""

    enclosure: Enclosure
    precision: str

    def of_elements(self, pick: Pick) -> Self:
        return type(self)(moved(pick, self.enclosure), self.precision)

    def usage(self, target: Array, reference: Array) -> Floats:
        span, found = self.enclosure.span(), target.astype(np.float64)
        allowed = np.where(found > span.value, span.high - span.value, span.value - span.low)
        share = np.abs(found - span.value) / (allowed + _rounding(span.value, target.dtype))
        # The share is for people. The verdict comes from the exact ends.
        return np.where(_holds(span, target), np.minimum(np.fmax(share, 0), 1), np.maximum(share, _JUST_OVER))

    def admits(self, target: Array) -> Array:
        return _holds(self.enclosure.span(), target)

    def is_boundless(self) -> bool:
        """Whether any number would pass, everywhere."""
        if isinstance(self.enclosure, Ball) or not self.enclosure.value.size:
            return False
        first = self.of_elements(lambda array: array.flat[:1]).enclosure.span()  # which nearly always decides it
        spans = (enclosure.span() for enclosure in (first, self.enclosure))
        return all(((span.low <= 0) & (span.high == np.inf)).all() for span in spans)

    def error_at(self, usage: float) -> str:
        return "just over the bound" if 1 < usage < 1.005 else f"{usage:.3g} times the bound"

    def __repr__(self) -> str:
        return f"the bound derived for {self.precision}"


def is_derived(tolerance: Tolerance | None) -> bool:
    """Whether a tracked reference has brought it, or a part of it."""
    return any(isinstance(part, DerivedBound) for part in alternatives(tolerance))


def reference_and_bound(reference: Tracked, dtype: np.dtype[Any]) -> tuple[Array, DerivedBound]:
    """The plain reference and the tolerance for a target of this type. Raises UsageError unless it is real."""
    if not is_real(dtype):
        raise UsageError(f"A tracked reference is real, and the target is {dtype}. Validate each part by itself.")
    enclosure = reference.enclosure
    if isinstance(enclosure.origin, Cast) and enclosure.origin.dtype == dtype:
        enclosure = enclosure.origin.before
    with np.errstate(all="ignore"):
        if reference.precision.only_integers and is_integer(dtype) and (np.abs(enclosure.value) < _LARGEST_WHOLE).all():
            values = enclosure.value.astype(np.int64).astype(dtype)  # which wraps, as C does
            return values, DerivedBound(Ball(values.astype(np.float64), is_whole=True), "integers")
        return rounded_to(enclosure.value, dtype), DerivedBound(enclosure, reference.precision.dtype.name)


def _holds(span: Span, target: Array) -> Array:
    found = target.astype(np.float64)
    low, high = (rounded_to(end, target.dtype).astype(np.float64) for end in (span.low, span.high))
    if not is_float(target.dtype):
        is_inside = span.may_be_nan | ((low <= found) & (found <= high))  # a NaN converts to anything
        return np.asarray(is_inside & span.origin.admit(target) if isinstance(span.origin, Candidates) else is_inside)
    limits, may_be_nan = limits_of(target.dtype), span.may_be_nan
    if target.itemsize > 1:
        tiny = float(limits.smallest_normal)
        is_special = (found == 0) & (low < tiny) & (high > -tiny)  # a subnormal may be flushed
    else:  # a float8 type saturates, or overflows to infinity or NaN
        is_special, may_be_nan = (found == low) | (found == high), may_be_nan | np.isnan(low) | np.isnan(high)
        largest = float(limits.max)
        low, high = (np.clip(end, -largest, largest).astype(target.dtype) for end in (span.low, span.high))
    return np.asarray(((low <= found) & (found <= high)) | is_special | (np.isnan(found) & may_be_nan))


def rounded_to(values: Floats, dtype: np.dtype[Any]) -> Array:
    """The nearest values of this type. An integer saturates."""
    if is_float(dtype):
        return np.asarray(values).astype(dtype)
    lowest, highest = (0, 1) if dtype.kind == "b" else (limits_of(dtype).min, limits_of(dtype).max)
    highest = float(highest) if float(highest) == highest else np.nextafter(float(highest), 0)
    return np.asarray(np.clip(np.rint(np.nan_to_num(values)), lowest, highest)).astype(dtype)


def _rounding(values: Floats, dtype: np.dtype[Any]) -> Floats | float:
    if not is_float(dtype):
        return NEAREST
    limits = limits_of(dtype)
    binade = np.exp2(np.floor(np.log2(np.maximum(np.abs(values), float(limits.smallest_normal)))))
    return np.asarray(NEAREST * float(limits.eps) * binade)
