"""`tracked`: an array that NumPy's functions take, and that records what they do to it.

A `Tracked` has the formula's values so far, and the `Node` that they came from. NumPy hands its calls to the rules in
`UFUNCS` and `FUNCTIONS`, which record steps. A call that no rule takes is recorded whole. Only what would drop the
formula is refused: a float that becomes a plain array.

Nodes never change, so an assignment gives the array a new one. A view's values are a view of its base's, as in NumPy.
Its node is made again whenever the base has another.
"""

import functools
import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from ...host.places import is_ours, is_users, located
from ...host.process import standard_floating_point
from ...model.arithmetic import math_named
from ...model.errors import UsageError
from ..elements import Array, Floats, element_type, flat_places, is_float, is_integer, is_number, widened
from ..operands import fingerprint_of, is_masked, to_numpy
from ..outputs import DeviceTensor, history_of, original_of
from .formula import Node, Provenance, before_moves, strict_enclosure
from .intervals import elementwise
from .intervals.enclosures import Move
from .precision import LARGEST_WHOLE, Precision, coarsest, default_precision, precision_named
from .steps import (
    Assigned,
    Chosen,
    Constant,
    Either,
    Gathered,
    Input,
    Moved,
    Narrowed,
    Ranked,
    Scattered,
    Step,
    Truncated,
    Unruled,
    error_scale_of,
)

FLOAT, INTEGER, BOOLEAN = np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)
COMPLEX = np.dtype(np.complex128)

# `numpy_functions` fills these. The first goes by the names of ufuncs, so that SciPy need not be imported.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
# Functions without a rule, of which a little is known:
SELECTING: set[Callable[..., Any]] = set()  # they round nothing
MULTIPLYING: set[Callable[..., Any]] = set()  # they have no term that could cancel

_FEWEST_TERMS, _MOST_TERMS_OF_AN_AXIS = 16, 1024


class NoRule(Exception):
    """A rule does not cover these arguments."""


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: function(self, *arguments, **keywords)


def _augmented(ufunc: np.ufunc) -> Any:
    """`+=` and its kin. A single number is not changed in place, as NumPy's scalars are not."""
    return lambda self, other: ufunc(self, other, out=(self,) if self.ndim or self._view_of else None)


class Tracked(NDArrayOperatorsMixin):
    """An array of a formula's values, which remembers the formula. `tracked` makes one.

    `dtype` only tells floats, integers, truths and complex numbers apart.
    """

    def __init__(self, values: Array, node: Node, dtype: np.dtype[Any]) -> None:
        self.dtype, self._values = dtype, values
        self._latest = [node]  # the node of the whole base, in a list that its views share
        self._node, self._node_is_from = node, node
        self._view_of: tuple[Tracked, Move] | None = None

    @property
    def node(self) -> Node:
        if self._node_is_from is not (latest := self._latest[0]):
            self._node, self._node_is_from = self._read(self._places), latest
        return self._node

    @property
    def precision(self) -> Precision:
        return self._latest[0].precision

    @property
    def values(self) -> Floats:
        """A copy of the formula's values, without their bound."""
        return self._values.copy()

    @property
    def bound(self) -> Floats:
        """How far a kernel may be from `values` at worst, in strict arithmetic, on the side where that is more."""
        span = strict_enclosure(self.node).span()
        with np.errstate(all="ignore"):
            return np.fmax(np.fmax(span.high - span.value.real, span.value.real - span.low), 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    @property
    def ndim(self) -> int:
        return self._values.ndim

    @property
    def size(self) -> int:
        return self._values.size

    @property
    def T(self) -> "Tracked":
        return self.transpose()

    @property
    def mT(self) -> "Tracked":
        return self.moved(np.matrix_transpose)

    real, imag = property(_method(np.real)), property(_method(np.imag))

    __iadd__, __isub__, __imul__ = _augmented(np.add), _augmented(np.subtract), _augmented(np.multiply)
    __itruediv__, __ifloordiv__ = _augmented(np.divide), _augmented(np.floor_divide)
    __imod__, __ipow__ = _augmented(np.remainder), _augmented(np.power)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator["Tracked"]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"tracked({self._values}, within {self.bound} in {self.precision})"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        out = keywords.pop("out", None)
        where = keywords.pop("where", True) if method == "__call__" else True
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if method == "at":
            return _in_place(UFUNCS.get(name), function, inputs, keywords)
        result = _called(UFUNCS.get(name), function, inputs, keywords)
        if where is not True:
            result = np.where(where, result, 0 if out is None else out[0])
        return result if out is None else _written(out[0] if len(out) == 1 else out, result)

    def __array_function__(self, function: Any, types: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if function in _IN_PLACE:
            return _in_place(None, function, arguments, keywords)
        out = keywords.pop("out", None)
        result = _called(FUNCTIONS.get(function), function, arguments, keywords)
        return result if out is None else _written(out, result)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """The plain values, but only of indices and truths that are beyond doubt."""
        if self.dtype in (FLOAT, COMPLEX):
            _refuse_to_drop_formula()
        if self.bound.any():
            raise UsageError(
                "A kernel could get another answer for this tracked comparison or index, so it cannot be a mask, "
                "index a plain array or steer an `if`. Write np.where(condition, a, b), which lets both answers pass, "
                "or track the array that is indexed."
            )
        return self._values.astype(dtype or self.dtype)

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
        advice = " Write the formula with NumPy's functions." if hasattr(np.ndarray, name) else ""
        raise AttributeError(f"A tracked array has no `{name}`.{advice}")

    def __getitem__(self, index: Any) -> "Tracked":
        if any(map(_is_index, _parts_of(index))):
            gather, computed = _gather_at(index)
            return gathered(gather, self, *computed)
        index = frozen(index)
        result = self.moved(lambda array: array[index])
        if isinstance(self._latest[0].step, Assigned) and not result._view_of:  # so as not to read all of it
            return Tracked(result._values, self._read(self._places[index]), self.dtype)
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.dtype != COMPLEX and dtype_of(value).kind == "c":
            raise UsageError("A complex value does not fit a real tracked array. Assign its .real, or start complex.")
        is_tracked_mask = isinstance(index, Tracked) and index.dtype == BOOLEAN and index.shape == self.shape
        if is_tracked_mask and not np.ndim(value):
            index, value = ..., np.where(index, value, self)
        precision = _common_precision([self, value])
        new = _as_operand(value, precision)
        new = new.astype(self.dtype) if self.dtype in (INTEGER, BOOLEAN) and new.dtype != self.dtype else new
        if self.dtype != COMPLEX and any(map(_may_tip, _parts_of(index))):
            gather, computed = _gather_at(index)
            index, new = ..., recorded(Scattered(gather), self, new, *computed, dtype=self.dtype)
            precision = new.precision  # which the indices may have narrowed
        index, node, old = frozen(index), new.node, self._latest[0]
        self._values[index] = new._values
        if self._view_of or index is not ... or new.shape != self.shape:
            if old.precision.ulp < precision.ulp and self.dtype != COMPLEX:
                whole = Node(Moved(np.copy), (old,), old.precision, old.is_discrete)
                old = Node(Narrowed(), (whole,), precision, old.is_discrete)
            step = Assigned(np.array(self._places[index]), is_first=not isinstance(old.step, Assigned))
            self._latest[0] = Node(step, (old, node), precision, old.is_discrete)
        else:  # a sum that goes on in a loop is still one sum
            whole = Node(Moved(np.asarray), (node,), precision, old.is_discrete)
            self._latest[0] = self._node = self._node_is_from = whole

    @functools.cached_property
    def _places(self) -> Array:
        """The flat index that each element has in the base."""
        if self._view_of:
            parent, move = self._view_of
            return np.asarray(move(parent._places))
        return flat_places(self.shape)

    def _read(self, places: Array) -> Node:
        """A copy of these elements of the base."""
        latest = self._latest[0]
        return Node(Moved(lambda base: base.reshape(-1)[places]), (latest,), latest.precision, latest.is_discrete)

    def moved(self, move: Move) -> "Tracked":
        """With its elements rearranged. It is a view if NumPy's result is one."""
        values, node = np.asarray(move(self._values)), self.node
        result = Tracked(values, Node(Moved(move), (node,), node.precision, node.is_discrete), self.dtype)
        if np.may_share_memory(values, self._values):
            result._latest, result._view_of = self._latest, (self, move)
            if not isinstance(self._latest[0].step, Assigned):  # or it reads only its own elements, when it is used
                result._node_is_from = self._latest[0]
        return result

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Tracked":
        """Allow the kernel a rounding to this type. A float goes to an integer towards zero, and an integer wraps."""
        wanted = _number_type(element_type(dtype))
        if wanted.kind == "c":
            return self.copy() if self.dtype == COMPLEX else _unruled(np.add, (self, 0j), {})
        if self.dtype == COMPLEX:
            return self.real.astype(wanted)  # type: ignore[no-any-return]
        if wanted == BOOLEAN:
            return self.copy() if self.dtype == BOOLEAN else self != 0
        if is_float(wanted):
            return recorded(Narrowed(wanted) if wanted.itemsize < 8 else Moved(np.asarray), self, dtype=FLOAT)
        if self.dtype == FLOAT:
            return recorded(Truncated(wanted), self, dtype=INTEGER)
        wrap = functools.partial(elementwise.wrapped_values, dtype=wanted)
        return recorded(Chosen(wrap, lambda x: elementwise.wrapped(x, wanted), jumps=True), self, dtype=INTEGER)

    def apply(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """`function(self, ...)`, for a function that takes only plain arrays. It gets the general noise."""
        with np.errstate(all="ignore"):
            return _unruled(function, (self, *arguments), keywords)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)

    def copy(self, order: str = "C") -> "Tracked":
        return Tracked(self._values.copy(), self.node, self.dtype)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "Tracked":
        return self.copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *arguments: Any, **keywords: Any) -> None:
        self[...] = np.sort(self, *arguments, **keywords)

    def reshape(self, *shape: Any, **keywords: Any) -> "Tracked":
        return self.moved(lambda array: array.reshape(*shape, **keywords))

    def transpose(self, *axes: Any) -> "Tracked":
        return self.moved(lambda array: array.transpose(*axes))

    def flatten(self, order: Any = "C") -> "Tracked":
        return self.moved(lambda array: array.flatten(order))

    all, any, argmax, argmin = _method(np.all), _method(np.any), _method(np.argmax), _method(np.argmin)
    argsort, argpartition, nonzero = _method(np.argsort), _method(np.argpartition), _method(np.nonzero)
    conj, cumprod, prod, trace = _method(np.conj), _method(np.cumprod), _method(np.prod), _method(np.trace)
    cumsum, diagonal, dot = _method(np.cumsum), _method(np.diagonal), _method(np.dot)
    max, mean, min, ravel = _method(np.max), _method(np.mean), _method(np.min), _method(np.ravel)
    repeat, round, squeeze, std = _method(np.repeat), _method(np.round), _method(np.squeeze), _method(np.std)
    sum, swapaxes, take, var = _method(np.sum), _method(np.swapaxes), _method(np.take), _method(np.var)


def tracked(array: Any, precision: DTypeLike | None = None, math: str | None = None) -> Tracked:
    """A copy of `array` for writing a reference with NumPy's functions, which `validate` takes with no tolerance.

    It holds float64 values, and records the formula, from which the errors of a correct kernel are worked out.
    `precision` is what that computes in: float64, float32, float16, bfloat16, "tf32" or "fp8_tensor_core". The default
    is float64 for float64 input, and otherwise float32. `math` is "strict", "fast" or "glsl", in place of what the
    kernel's launch says about its functions. A step that would drop the formula raises UsageError.
    """
    declared = None if precision is None else precision_named(precision)
    if isinstance(array, Tracked):
        source = _as_operand(array, declared or array.precision)
        node = Node(Moved(np.asarray), (source.node,), declared or array.precision, source.node.is_discrete)
        result = Tracked(source.values, node, array.dtype)
    else:
        values = _numbers(array)
        is_wide = values.dtype.kind in "fc" and values.real.itemsize >= 8
        with standard_floating_point():
            result = _input(values, declared or default_precision(is_wide), _provenance(array, values))
    result.node.math = None if math is None else math_named(math)
    return result


def either(first: Tracked, *others: Tracked) -> Tracked:
    """Formulas for one result, of which a kernel may use any in each element. The values are those of the first."""
    return recorded(Either(), first, *others, dtype=first.dtype) if others else first


# Recording a step.


@np.errstate(all="ignore")
def recorded(step: Step, *operands: Any, dtype: np.dtype[Any] | None = None) -> Tracked:
    """The result of `step`, in its operands' common precision. Without `dtype`, it has the kind of its operands."""
    precision = _common_precision(operands)
    arrays = [_as_operand(operand, precision, operands) for operand in operands]
    given, kind = [array._values for array in arrays], kind_of(*[array.dtype for array in arrays])
    if kind == COMPLEX and not isinstance(step, Moved | Gathered | Unruled):
        raise NoRule
    values = np.asarray(step.exact(*given))
    if values.base is not None or any(values is each for each in given):  # a view, or an operand itself
        values = values.copy() if any(np.may_share_memory(values, each) for each in given) else values
    return _new(values, step, tuple([array.node for array in arrays]), precision, dtype or kind)


def gathered(gather: Callable[..., Array], source: Any, *indices: Tracked) -> Tracked:
    by_rank = any(isinstance(before_moves(index.node).step, Ranked) for index in indices)
    return recorded(Gathered(gather, by_rank), source, *indices, dtype=kind_of(dtype_of(source)))


def in_precision_of(model: Tracked, value: Any) -> Tracked:
    """`value` as an operand beside `model`, with nothing of that one's formula."""
    return _as_operand(value, _common_precision([model, value]))


def dtype_of(operand: Any) -> np.dtype[Any]:
    return operand.dtype if isinstance(operand, Tracked | np.ndarray) else _numbers(operand).dtype


@functools.cache
def kind_of(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """COMPLEX, FLOAT, INTEGER or BOOLEAN: the type of a result that keeps the kind of its operands."""
    if any(dtype.kind == "c" for dtype in dtypes):
        return COMPLEX
    return FLOAT if any(map(is_float, dtypes)) else INTEGER if any(map(is_integer, dtypes)) else BOOLEAN


def _new(values: Array, step: Step, operands: tuple[Node, ...], precision: Precision, kind: np.dtype[Any]) -> Tracked:
    is_discrete = kind.kind in "bi"
    precision = precision.with_floats if precision.only_integers and not is_discrete else precision
    return Tracked(values, Node(step, operands, precision, is_discrete), kind)


def _common_precision(operands: Sequence[Any]) -> Precision:
    """The coarsest of the tracked operands. The others are inputs or constants of the kernel."""
    precision = coarsest(*[operand.precision for operand in operands if isinstance(operand, Tracked)])
    has_floats = precision.only_integers and kind_of(*map(dtype_of, operands)) in (FLOAT, COMPLEX)
    return precision.with_floats if has_floats else precision


def _as_operand(operand: Any, precision: Precision, beside: Sequence[Any] = ()) -> Tracked:
    if isinstance(operand, int | float) and not isinstance(operand, np.generic):
        kind = FLOAT if isinstance(operand, float) else BOOLEAN if isinstance(operand, bool) else INTEGER
        return _new(number := np.array(float(operand)), Constant(number), (), precision, kind)
    if not isinstance(operand, Tracked):
        values = _numbers(operand)
        is_doubtful = is_float(values.dtype) and not _is_picked_from(values, beside)
        return _input(values, precision, _provenance(operand, values, is_doubtful))
    if operand.precision.ulp >= precision.ulp or operand.dtype == COMPLEX:
        return operand
    return _new(operand._values, Narrowed(), (operand.node,), precision, operand.dtype)


def _input(values: Array, precision: Precision, provenance: Provenance) -> Tracked:
    step = Input(np.array(values))
    with np.errstate(all="ignore"):  # a signalling NaN
        result = _new(step.exact(), step, (), precision, kind_of(values.dtype))
    result.node.provenance = provenance
    return result


def _provenance(given: Any, values: Array, is_doubtful: bool = False) -> Provenance:
    place, fingerprint = _users_place() if is_doubtful else "", fingerprint_of(values)
    output = values if history_of(given) else original_of(given)
    if history := history_of(given) or history_of(output):
        return Provenance(place, fingerprint, output, history, history.launches)
    return Provenance(place, fingerprint)


def _users_place() -> str:
    """Past NumPy's frames, through which operators come."""
    places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    return next((located(file, line) for file, line in places if is_users(file)), "a library")


def _is_picked_from(values: Array, operands: Sequence[Any]) -> bool:
    """Whether each value is among the tracked ones that it meets, as a row's maximum is. NumPy has not rounded it."""
    others = [other for other in operands if isinstance(other, Tracked) and other.size > values.size]
    if not others or values.ndim not in (0, others[0].ndim):
        return False
    shape = values.shape or (1,) * others[0].ndim
    if any(own not in (1, extent) for own, extent in zip(shape, others[0].shape, strict=True)):
        return False
    axes = tuple(axis for axis, extent in enumerate(shape) if extent == 1)
    return bool((others[0]._values == values.astype(np.float64)).any(axes).all())


def _numbers(value: Any) -> Array:
    if is_masked(value):
        raise UsageError("A masked array cannot be tracked. Pass its data, and choose with np.where.")
    array = value.peek() if isinstance(value, DeviceTensor) else to_numpy(value)
    _number_type(array.dtype)
    return array


def _number_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if not is_number(dtype):
        raise UsageError(f"Only numbers are tracked; got {dtype}. Track the fields of a structure one by one.")
    return dtype


# Calls from NumPy.

_IN_PLACE = {np.copyto, np.put, np.putmask, np.place, np.fill_diagonal}


@np.errstate(all="ignore")
def _called(
    rule: Callable[..., Any] | None, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """The rule of a ufunc, or of one of its methods, takes that ufunc first."""
    ufunc = getattr(function, "__self__", function)
    try:
        if rule:
            return rule(ufunc, *arguments, **keywords) if isinstance(ufunc, np.ufunc) else rule(*arguments, **keywords)
    except NoRule:
        pass
    except TypeError as error:
        is_from_inside_the_rule = error.__traceback__ and error.__traceback__.tb_next
        if is_from_inside_the_rule:
            raise
    return _unruled(function, arguments, keywords)


def _in_place(
    rule: Callable[..., Any] | None, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    """For a function that changes its first argument. Its rule gives the new values."""

    def on_a_copy(first: Array, /, *others: Any, **named: Any) -> Array:
        function(changed := np.array(first), *others, **named)
        return changed

    if not isinstance(arguments[0], Tracked):
        _refuse_to_drop_formula()
    if function in _IN_PLACE:
        result = _unruled(on_a_copy, arguments, keywords, only_moves=True)
    else:
        result = _called(rule and functools.partial(rule, function.__self__), on_a_copy, arguments, keywords)  # type: ignore[attr-defined]
    arguments[0][...] = result


def _written(out: Any, result: Any) -> Any:
    if isinstance(out, tuple):
        return tuple(map(_written, out, result))
    if not isinstance(out, Tracked):
        _refuse_to_drop_formula()
    out[...] = result
    return out


def _unruled(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any], only_moves: bool = False
) -> Any:
    """Record the whole call as one step for each of its results. What is no array of numbers is returned as it is."""
    operands: list[Any] = []
    template = _with_slots([list(arguments), list(keywords.values())], operands)
    kinds = [kind_of(dtype_of(operand)) for operand in operands]

    def call(*values: Array) -> Any:
        typed = (
            np.rint(each).astype(kind) if kind.kind in "bi" else each.copy()
            for each, kind in zip(values, kinds, strict=True)
        )
        positional, named = _filled(template, typed)
        return function(*positional, **dict(zip(keywords, named, strict=True)))

    is_elementwise = isinstance(function, np.ufunc) and not function.signature
    is_relative = is_elementwise or function in MULTIPLYING
    scale = np.positive if is_relative else error_scale_of(function, arguments, keywords)

    def record(result: Any, compute: Callable[..., Any]) -> Any:
        if isinstance(result, tuple | list):
            parts = [record(part, lambda *values, at=at: compute(*values)[at]) for at, part in enumerate(result)]
            return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
        if not (isinstance(result, np.ndarray | np.generic) and is_number(result.dtype)):
            return result
        kind = kind_of(result.dtype)
        jumps = kind.kind in "bi"
        if kind == INTEGER and any(
            _is_beyond_float64(each) for each in (result, *operands) if dtype_of(each).kind in "iu"
        ):
            raise UsageError("Integers beyond 2^53 cannot be tracked. Compute that part on plain arrays.")
        rounds = not (only_moves or jumps or function in SELECTING)
        terms = 0 if not rounds else _FEWEST_TERMS if is_elementwise else _terms_for(result, operands)
        return recorded(Unruled(compute, terms, is_elementwise, scale, jumps, only_moves), *operands, dtype=kind)

    exact = (each.values if isinstance(each, Tracked) else widened(_numbers(each)) for each in operands)
    return record(call(*exact), call)


def _is_beyond_float64(integers: Any) -> bool:
    values = integers._values if isinstance(integers, Tracked) else integers
    return bool((np.abs(values, dtype=np.float64) > LARGEST_WHOLE).any())


def _terms_for(result: Any, operands: Sequence[Any]) -> int:
    """A guess at how many terms go into each result."""
    longest = max(max(operand.shape, default=1) for operand in operands)
    largest = max(operand.size for operand in operands)
    return int(max(_FEWEST_TERMS, min(longest, _MOST_TERMS_OF_AN_AXIS), largest // max(result.size, 1)))


class _Slot:
    """Stands for an operand among the arguments of a call."""


def _with_slots(argument: Any, operands: list[Any]) -> Any:
    """The argument without its arrays of floats, and without its tracked ones. Those are appended to `operands`."""
    if type(argument) in (list, tuple):
        return type(argument)(_with_slots(part, operands) for part in argument)
    if isinstance(argument, Tracked) or (isinstance(argument, np.ndarray) and kind_of(argument.dtype).kind in "fc"):
        operands.append(argument)
        return _Slot()
    return frozen(argument)


def _filled(template: Any, values: Iterator[Any]) -> Any:
    if type(template) in (list, tuple):
        return type(template)([_filled(part, values) for part in template])
    return next(values) if isinstance(template, _Slot) else template


def _may_tip(part: Any) -> bool:
    """A single index that is beyond doubt counts as plain, so that a loop need not copy the array each time."""
    return _is_index(part) and not part.precision.only_integers and bool(part.ndim or part.bound.any())


def _gather_at(index: Any) -> tuple[Callable[..., Array], list[Tracked]]:
    """A function of an array and of this index's tracked parts, and those."""
    template = [_Slot() if _is_index(part) else frozen(part) for part in _parts_of(index)]
    computed = [part for part in _parts_of(index) if _is_index(part)]
    return lambda array, *indices: array[tuple(_filled(template, iter(indices)))], computed


def _parts_of(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _is_index(part: Any) -> bool:
    return isinstance(part, Tracked) and part.dtype == INTEGER


def frozen(index: Any) -> Any:
    """A plain copy of an index or the like, since a step uses it again later."""
    if type(index) in (list, tuple):
        return type(index)(map(frozen, index))
    return np.array(index) if isinstance(index, Tracked | np.ndarray) else index


def _refuse_to_drop_formula() -> NoReturn:
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    libraries = list(itertools.takewhile(lambda code: not is_users(code.co_filename), callers))
    if libraries and not is_ours(libraries[-1].co_filename) and (name := libraries[-1].co_name).isidentifier():
        raise UsageError(
            f"`{name}` makes a plain array of its argument, which would drop the formula. "
            f"For a tracked x, write x.apply({name}, ...) in place of {name}(x, ...)."
        )
    raise UsageError(
        "A tracked array cannot become a plain array or number, which would drop its formula. Keep to NumPy's "
        "functions, start an accumulator as tracked(np.zeros(shape)), and give it to validate second, as the reference."
    )
