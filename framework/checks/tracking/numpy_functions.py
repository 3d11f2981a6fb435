"""NumPy's functions, with their own signatures, for tracked arrays.

Importing this fills `UFUNCS` and `FUNCTIONS`; what is in neither is refused. A rule either hands its operands'
enclosures to a step, or is a formula of other tracked functions, and then gets its bound from those.
"""

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ...model.errors import UsageError
from ..elements import is_float
from . import choices, elementwise, sums
from .array import BOOLEAN, FLOAT, FUNCTIONS, INTEGER, UFUNCS, Tracked, dtype_of, in_common_precision, kind_of
from .enclosures import Enclosure, Precision, Together, along, coarsest, moved, pairs, precision_of, running

Step = Callable[..., Enclosure]  # takes the precision, and an enclosure for each operand

_ROUNDINGS_OF_A_MEAN = 6  # a kernel may divide each term, and not the sum
_MOVING_PAD_MODES = ("edge", "reflect", "symmetric", "wrap")


def _applied(step: Step, *operands: Any, dtype: np.dtype[Any] | None = None) -> Tracked:
    """The result of `step`, in the operands' common precision. Without `dtype`, it has the kind of its operands."""
    precision, enclosures = in_common_precision(*operands)
    return Tracked(step(precision, *enclosures), precision, dtype or kind_of(*map(dtype_of, operands)))


def _exact(step: Callable[..., Enclosure]) -> Step:
    """A step that rounds nothing, and so needs no precision."""
    return lambda precision, *operands: step(*operands)


# Ufuncs


def _ufunc(step: Step, dtype: np.dtype[Any] | None = None) -> Callable[..., Tracked]:
    return lambda ufunc, *operands: _applied(step, *operands, dtype=dtype)


def _arithmetic(step: Step) -> Callable[..., Tracked]:
    """As `_ufunc`, but a sum of truths is a count."""
    return lambda ufunc, *operands: _applied(step, *operands, dtype=kind_of(INTEGER, *map(dtype_of, operands)))


def _by_its_rule(ufunc: np.ufunc, *operands: Any) -> Tracked:
    return _applied(functools.partial(elementwise.RULES[ufunc.__name__].apply, ufunc), *operands, dtype=FLOAT)


def _stepped(ufunc: np.ufunc, x: Tracked) -> Tracked:
    return _applied(_exact(functools.partial(elementwise.stepped, ufunc)), x)


def _picked(ufunc: np.ufunc, a: Any, b: Any) -> Tracked:
    return _applied(lambda _, *both: choices.extreme(ufunc, pairs(*both)), a, b)


def _ordered(compare: np.ufunc, left: Any, right: Any) -> Tracked:
    return _applied(_exact(functools.partial(choices.ordered, compare)), left, right, dtype=BOOLEAN)


def _logical(pick: np.ufunc) -> Callable[..., Tracked]:
    return _ufunc(lambda _, a, b: choices.extreme(pick, pairs(choices.is_true(a), choices.is_true(b))), BOOLEAN)


def _of_truths(logical: np.ufunc) -> Callable[..., Tracked]:
    def rule(ufunc: np.ufunc, *operands: Any) -> Any:
        if any(dtype_of(operand) != BOOLEAN for operand in operands):
            raise UsageError(f"`{ufunc.__name__}` is tracked only for comparisons. Unpack bits before tracked(...).")
        return logical(*operands)

    return rule


def _log_of_sum_of_exps(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    top = np.maximum(a, b)
    return np.where(np.isfinite(top), top + np.log1p(np.exp(-np.abs(np.subtract(a, b)))), top)


def _floor_of_quotient(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    if kind_of(dtype_of(a), dtype_of(b)) == FLOAT:
        return np.floor(np.divide(a, b))
    # Half a step keeps the division's error away from the whole numbers.
    quotient = np.floor(np.divide(np.add(a, 0.5 * np.sign(b)), b)).astype(INTEGER)
    return Tracked(quotient.enclosure, in_common_precision(a, b)[0], INTEGER)


UFUNCS.update(dict.fromkeys(elementwise.RULES, _by_its_rule))
UFUNCS.update(dict.fromkeys(["floor", "ceil", "trunc", "rint", "sign"], _stepped))
UFUNCS.update(dict.fromkeys(["maximum", "minimum", "fmax", "fmin"], _picked))
UFUNCS.update(dict.fromkeys(["absolute", "fabs"], _ufunc(_exact(elementwise.absolute))))
UFUNCS.update(dict.fromkeys(["power", "float_power"], _ufunc(elementwise.power, FLOAT)))
UFUNCS.update(dict.fromkeys(["radians", "deg2rad"], lambda _, x: x * (math.pi / 180)))
UFUNCS.update(dict.fromkeys(["degrees", "rad2deg"], lambda _, x: x * (180 / math.pi)))
UFUNCS.update(
    add=_arithmetic(sums.add),
    subtract=_arithmetic(sums.subtract),
    multiply=_ufunc(elementwise.multiply),
    divide=_ufunc(elementwise.divide, FLOAT),
    negative=_arithmetic(_exact(sums.negated)),
    positive=lambda _, x: x.copy(),
    reciprocal=lambda _, x: 1 / x,
    floor_divide=_floor_of_quotient,
    remainder=lambda _, a, b: a - np.floor_divide(a, b) * b,
    fmod=lambda _, a, b: a - np.trunc(np.divide(a, b)) * b,
    logaddexp=_log_of_sum_of_exps,
    expit=lambda _, x: 1 / (1 + np.exp(-x)),
    matmul=lambda _, a, b: _contracted(np.matmul, math.prod(np.shape(a)[-1:]), a, b),
    less=_ordered,
    less_equal=_ordered,
    greater=lambda _, a, b: _ordered(np.less, b, a),
    greater_equal=lambda _, a, b: _ordered(np.less_equal, b, a),
    equal=_ufunc(_exact(choices.equal), BOOLEAN),
    not_equal=lambda _, a, b: ~np.equal(a, b),
    isnan=_ufunc(_exact(choices.is_nan), BOOLEAN),
    isfinite=_ufunc(_exact(choices.is_finite), BOOLEAN),
    isinf=lambda _, x: abs(x) == math.inf,
    logical_and=_logical(np.minimum),
    logical_or=_logical(np.maximum),
    logical_not=_ufunc(_exact(choices.is_false), BOOLEAN),
    logical_xor=lambda _, a, b: np.not_equal(np.logical_not(a), np.logical_not(b)),
    bitwise_and=_of_truths(np.logical_and),
    bitwise_or=_of_truths(np.logical_or),
    bitwise_xor=_of_truths(np.logical_xor),
    invert=_of_truths(np.logical_not),
)


# Reductions


def _reduced(x: Tracked, axis: Any, keepdims: bool, step: Callable[[Together], Enclosure], dtype: Any) -> Tracked:
    axes = _axes(x, axis)
    result = step(along(x.enclosure, axes))
    return Tracked(result if keepdims else moved(lambda array: np.squeeze(array, axes), result), x.precision, dtype)


def _axes(x: Tracked, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _count(x: Tracked, axis: Any) -> int:
    return math.prod(x.shape[each] for each in _axes(x, axis))


def _accumulator(x: Tracked, dtype: Any) -> Precision:
    """The precision of a sum: that of `x`, or of `dtype` if that is narrower."""
    is_narrow = dtype is not None and is_float(np.dtype(dtype)) and np.dtype(dtype).itemsize < 8
    return coarsest(x.precision, precision_of(np.dtype(dtype))) if is_narrow else x.precision


def _sum(x: Tracked, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracked:
    step = functools.partial(sums.summed, _accumulator(x, dtype))
    return _reduced(x, axis, keepdims, step, kind_of(INTEGER, x.dtype))


def _mean(x: Tracked, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, ddof: float = 0) -> Any:
    step = functools.partial(sums.summed, _accumulator(x, dtype), roundings=_ROUNDINGS_OF_A_MEAN)
    return _reduced(x, axis, keepdims, step, FLOAT) / (_count(x, axis) - ddof)


def _var(x: Tracked, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return _mean(np.square(x - _mean(x, axis, dtype, keepdims=True)), axis, dtype, keepdims=keepdims, ddof=ddof)


def _std(x: Tracked, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(x, axis, dtype, ddof=ddof, keepdims=keepdims))


def _norm(x: Tracked, ord: None = None, axis: Any = None, keepdims: bool = False) -> Any:
    if not (ord is None or (ord == 2 and len(_axes(x, axis)) == 1)):
        raise UsageError(f"`norm` is tracked only as the root of a sum of squares; got ord={ord!r}.")
    return np.sqrt(np.square(x).sum(axis, keepdims=keepdims))


def _cumsum(x: Tracked, axis: int | None = None, dtype: Any = None) -> Tracked:
    x = x.reshape(-1) if axis is None else x
    group = running(x.enclosure, normalize_axis_index(axis or 0, x.ndim))
    return Tracked(sums.summed(_accumulator(x, dtype), group), x.precision, kind_of(INTEGER, x.dtype))


def _extreme(pick: np.ufunc) -> Callable[..., Any]:
    def rule(x: Tracked, axis: Any = None, *, keepdims: bool = False, initial: float | None = None) -> Any:
        result = _reduced(x, axis, keepdims, functools.partial(choices.extreme, pick), x.dtype)
        return result if initial is None else pick(result, initial)

    return rule


def _index_of(find: Callable[[Enclosure], Enclosure]) -> Callable[..., Any]:
    def rule(x: Tracked, axis: int | None = None, *, keepdims: bool = False) -> Any:
        rows = x.reshape(-1) if axis is None else x.moved(lambda array: np.moveaxis(array, axis, -1))
        indices = Tracked(find(rows.enclosure), x.precision, INTEGER)
        return indices.moved(lambda array: np.expand_dims(array, _axes(x, axis))) if keepdims else indices

    return rule


FUNCTIONS.update({np.sum: _sum, np.mean: _mean, np.var: _var, np.std: _std, np.cumsum: _cumsum})
FUNCTIONS[np.linalg.norm] = _norm
FUNCTIONS.update(dict.fromkeys([np.max, np.amax], _extreme(np.maximum)))
FUNCTIONS.update(dict.fromkeys([np.min, np.amin], _extreme(np.minimum)))
FUNCTIONS[np.argmax], FUNCTIONS[np.argmin] = _index_of(choices.index_of_maximum), _index_of(choices.index_of_minimum)
FUNCTIONS[np.any] = lambda x, axis=None, *, keepdims=False: x.astype(bool).max(axis, keepdims=keepdims)
FUNCTIONS[np.all] = lambda x, axis=None, *, keepdims=False: x.astype(bool).min(axis, keepdims=keepdims)


# Sums of products


def _contracted(function: Callable[..., Any], count: int, *factors: Any) -> Tracked:
    return _applied(lambda precision, *enclosures: sums.contracted(precision, function, count, enclosures), *factors)


def _of_two_factors(function: Callable[..., Any]) -> Callable[..., Tracked]:
    def rule(a: Any, b: Any) -> Tracked:
        return _contracted(function, np.shape(a)[-1] if np.ndim(a) and np.ndim(b) else 1, a, b)

    return rule


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tracked:
    summed = range(np.ndim(a) - axes, np.ndim(a)) if isinstance(axes, int) else np.ravel(axes[0])
    count = math.prod(np.shape(a)[axis] for axis in summed)
    return _contracted(functools.partial(np.tensordot, axes=axes), count, a, b)


def _einsum(subscripts: str, *factors: Any, optimize: Any = False) -> Tracked:
    if not isinstance(subscripts, str):
        raise UsageError('`einsum` is tracked only with a string of subscripts, such as "ik,kj->ij".')
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    lengths: dict[str, int] = {}
    for term, factor in zip(inputs.split(","), factors, strict=False):
        front, _, back = term.partition("...")
        shape = np.shape(factor)
        for letter, length in [*zip(front, shape, strict=False), *zip(back[::-1], shape[::-1], strict=False)]:
            lengths[letter] = max(length, lengths.get(letter, 0))
    kept = output if arrow else [letter for letter in re.findall(r"\w", inputs) if inputs.count(letter) == 1]
    count = math.prod(length for letter, length in lengths.items() if letter not in kept)
    return _contracted(functools.partial(np.einsum, subscripts, optimize=optimize), count, *factors)


FUNCTIONS.update({function: _of_two_factors(function) for function in (np.dot, np.inner)})
FUNCTIONS.update({np.tensordot: _tensordot, np.einsum: _einsum})
FUNCTIONS[np.outer] = lambda a, b: np.ravel(a)[:, None] * np.ravel(b)


# Choosing and rounding


def _where(condition: Any, yes: Any, no: Any) -> Tracked:
    truth = condition if isinstance(condition, Tracked) else np.asarray(condition, bool)
    return _applied(_exact(choices.where), truth, yes, no, dtype=kind_of(dtype_of(yes), dtype_of(no)))


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for pick, limit in (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max):
        x = x if limit is None else pick(x, limit)
    return x


def _round(x: Tracked, decimals: int = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x)


FUNCTIONS.update({np.where: _where, np.clip: _clip, np.round: _round, np.around: _round, np.fix: np.trunc})
FUNCTIONS[np.astype] = Tracked.astype


# Moving data


def _of_one_array(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(x: Any, *arguments: Any, **keywords: Any) -> Any:
        plain: list[Any] = [
            np.asarray(argument) if isinstance(argument, Tracked) else argument for argument in arguments
        ]
        if not isinstance(x, Tracked):  # only the indices are
            return function(x, *plain, **keywords)
        return x.moved(lambda array: function(array, *plain, **keywords))

    return rule


def _in_parts(function: Callable[..., Any]) -> Callable[..., list[Tracked]]:
    def rule(x: Tracked, *arguments: Any, **keywords: Any) -> list[Tracked]:
        def part(number: int, array: Any) -> Any:
            return function(array, *arguments, **keywords)[number]

        count = len(function(x.enclosure.value, *arguments, **keywords))
        return [x.moved(functools.partial(part, number)) for number in range(count)]

    return rule


def _joined(function: Callable[..., Any]) -> Callable[..., Tracked]:
    def rule(parts: Sequence[Any], axis: Any = ...) -> Tracked:
        keywords = {} if axis is ... else {"axis": axis}
        return _applied(lambda _, *enclosures: moved(lambda *arrays: function(arrays, **keywords), *enclosures), *parts)

    return rule


def _pad(x: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tracked:
    if mode in _MOVING_PAD_MODES:
        return _of_one_array(np.pad)(x, pad_width, mode)  # type: ignore[no-any-return]
    if mode != "constant":
        raise UsageError(f"`pad` is tracked in the modes constant, {', '.join(_MOVING_PAD_MODES)}; got {mode!r}.")

    def move(array: Any, constants: Any) -> Any:
        return np.pad(array, pad_width, constant_values=constants)

    return _applied(lambda _, *enclosures: moved(move, *enclosures), x, constant_values, dtype=dtype_of(x))


def _full_like(x: Tracked, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tracked:
    extents = x.shape if shape is None else shape

    def step(precision: Precision, _: Enclosure, fill: Enclosure) -> Enclosure:
        return moved(lambda array: np.full(extents, array), fill)

    return _applied(step, x, fill_value, dtype=x.dtype if dtype is None else kind_of(np.dtype(dtype)))


_MOVES: list[Callable[..., Any]] = [
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_to),
    *(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.roll, np.rot90),
    *(np.flip, np.fliplr, np.flipud, np.repeat, np.tile, np.resize, np.delete, np.take, np.take_along_axis),
    *(np.diag, np.diagonal, np.tril, np.triu, np.copy, sliding_window_view),
]
_JOINS: list[Callable[..., Any]] = [np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack]
_SPLITS: list[Callable[..., Any]] = [np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit]

FUNCTIONS.update({function: _of_one_array(function) for function in _MOVES})
FUNCTIONS.update({function: _joined(function) for function in _JOINS})
FUNCTIONS.update({function: _in_parts(function) for function in _SPLITS})
FUNCTIONS.update({np.pad: _pad, np.full_like: _full_like})
FUNCTIONS[np.append] = lambda a, b, axis=None: np.concatenate([a, b], axis)
FUNCTIONS[np.ones_like] = lambda x, dtype=None, *, shape=None: _full_like(x, 1, dtype, shape=shape)
FUNCTIONS[np.zeros_like] = lambda x, dtype=None, *, shape=None: _full_like(x, 0, dtype, shape=shape)
FUNCTIONS[np.empty_like] = FUNCTIONS[np.zeros_like]
FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = lambda x: x.shape, lambda x: x.ndim
FUNCTIONS[np.size] = lambda x, axis=None: _count(x, axis)
