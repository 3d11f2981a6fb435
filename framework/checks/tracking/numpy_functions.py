"""NumPy's functions, with their own signatures, for tracked arrays.

Importing this fills the tables of `array.py`. A rule either records a step, or is a formula of other tracked functions.
It gives a function a worst case, and sharper noise than the general one. Rules are only for what is common in kernels.
"""

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..elements import element_type, is_float
from .array import (
    BOOLEAN,
    FLOAT,
    FUNCTIONS,
    INTEGER,
    MULTIPLYING,
    SELECTING,
    UFUNCS,
    NoRule,
    Tracked,
    dtype_of,
    frozen,
    gathered,
    in_precision_of,
    kind_of,
    recorded,
)
from .formula import Node, before_moves, is_computed
from .guards import with_guards
from .intervals import choices, elementwise, ranks
from .intervals.enclosures import PAIRS, Enclosure, Together, along, running, scattered
from .steps import (
    NEAR_TOP,
    Added,
    Applied,
    BelowTop,
    Chosen,
    Constant,
    Contracted,
    Equal,
    LooselySorted,
    Moved,
    Narrowed,
    Negated,
    Ordered,
    Ranked,
    Sorted,
    Step,
    Summed,
    Unshared,
    Where,
)

_ROUNDINGS_OF_A_MEAN = 6  # a kernel may divide each term, and not the sum
_MOVING_PAD_MODES = ("edge", "reflect", "symmetric", "wrap")


# Ufuncs


def _counted(step: Step, *operands: Any) -> Tracked:
    """A sum of truths is a count."""
    return recorded(step, *operands, dtype=kind_of(INTEGER, *map(dtype_of, operands)))


def _by_its_rule(ufunc: np.ufunc, *operands: Any) -> Tracked:
    signed = {"divide": operands[1:], "power": operands[:1], "arctan2": operands}.get(ufunc.__name__, ())
    doubts_zeros = any(isinstance(x, Tracked) and is_computed(x.node) for x in signed)
    return recorded(Applied(ufunc, doubts_zeros), *operands, dtype=FLOAT)


def _stepped(ufunc: np.ufunc, x: Any) -> Tracked:
    return recorded(Chosen(ufunc, functools.partial(elementwise.stepped, ufunc), jumps=True), x)


def _extreme(pick: np.ufunc, group: Together) -> Chosen:
    return Chosen(
        lambda *values: group.fold(pick, values),
        lambda *members: choices.extreme(pick, group, members),
        is_elementwise=group is PAIRS,
        pick=pick,
        axes=group.axes,
    )


def _truth(on_enclosures: Callable[..., Enclosure]) -> Callable[..., Tracked]:
    return lambda ufunc, *operands: recorded(Chosen(ufunc, on_enclosures, jumps=True), *operands, dtype=BOOLEAN)


def _ordered(ufunc: np.ufunc, a: Any, b: Any) -> Tracked:
    return recorded(Ordered(ufunc, functools.partial(choices.ordered, ufunc), jumps=True), a, b, dtype=BOOLEAN)


def _subtracted(ufunc: np.ufunc, a: Any, b: Any) -> Tracked:
    if isinstance(a, Tracked) and isinstance(b, Tracked):
        top = before_moves(b.node)
        axes = top.step.axes if isinstance(top.step, Chosen) and top.step.pick is np.maximum else None
        if axes is not None and top.operands == (a.node,) and is_computed(a.node):
            result = _counted(BelowTop(ufunc, axes), a, b)
            if result.shape == a.shape and not (np.abs(result.max(axes).values) > 0).any():  # else the moves mix rows
                return result
    return _counted(Added(ufunc), a, b)


def _as_truth(x: Any) -> Any:
    return x if dtype_of(x) == BOOLEAN else np.not_equal(x, 0)


def _logical(pick: np.ufunc) -> Callable[..., Any]:
    return lambda _, a, b: pick(_as_truth(a), _as_truth(b))


def _of_truths(logical: np.ufunc) -> Callable[..., Tracked]:
    def rule(ufunc: np.ufunc, *operands: Any) -> Any:
        if any(dtype_of(operand) != BOOLEAN for operand in operands):
            raise NoRule
        return logical(*operands)

    return rule


def _log_of_sum_of_exps(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    top = np.maximum(a, b)
    return np.where(np.isfinite(top), top + np.log1p(np.exp(-np.abs(np.subtract(a, b)))), top)


def _floor_of_quotient(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    if kind_of(dtype_of(a), dtype_of(b)) == FLOAT:
        return np.floor(np.divide(a, b))
    raise NoRule  # integers divide exactly


def _remainder(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    if kind_of(dtype_of(a), dtype_of(b)) != FLOAT:
        raise NoRule
    return a - (np.floor if ufunc is np.remainder else np.trunc)(np.divide(a, b)) * b


def _sigmoid(ufunc: np.ufunc, x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


UFUNCS.update(dict.fromkeys(elementwise.RULES, _by_its_rule))
UFUNCS.update(dict.fromkeys(["floor", "ceil", "trunc", "rint", "sign"], _stepped))
UFUNCS.update(dict.fromkeys(["maximum", "minimum", "fmax", "fmin"], lambda f, a, b: recorded(_extreme(f, PAIRS), a, b)))
UFUNCS.update(dict.fromkeys(["absolute", "fabs"], lambda _, x: recorded(Chosen(np.abs, elementwise.absolute), x)))
UFUNCS.update(dict.fromkeys(["remainder", "fmod"], _remainder))
UFUNCS.update(dict.fromkeys(["radians", "deg2rad"], lambda _, x: x * (math.pi / 180)))
UFUNCS.update(dict.fromkeys(["degrees", "rad2deg"], lambda _, x: x * (180 / math.pi)))
UFUNCS.update(
    add=lambda ufunc, a, b: _counted(Added(ufunc), a, b),
    subtract=_subtracted,
    multiply=lambda ufunc, a, b: recorded(Applied(ufunc), a, b),
    float_power=lambda _, a, b: np.power(a, b),
    negative=lambda _, x: _counted(Negated(), x),
    positive=lambda _, x: x.copy(),
    reciprocal=lambda _, x: 1 / x,
    floor_divide=_floor_of_quotient,
    logaddexp=_log_of_sum_of_exps,
    expit=_sigmoid,
    xlogy=lambda _, x, y: np.where(np.isnan(y), np.nan, np.where(np.equal(x, 0), 0, x * np.log(y))),
    entr=lambda _, x: np.where(x <= 0, np.where(x == 0, 0, -np.inf), -x * np.log(x)),
    matmul=lambda _, a, b: _contracted(np.matmul, math.prod(np.shape(a)[-1:]), a, b),
    less=_ordered,
    less_equal=_ordered,
    greater=lambda _, a, b: np.less(b, a),
    greater_equal=lambda _, a, b: np.less_equal(b, a),
    equal=lambda _, a, b: recorded(Equal(), a, b, dtype=BOOLEAN),
    not_equal=lambda _, a, b: ~np.equal(a, b),
    isnan=_truth(choices.is_nan),
    isfinite=_truth(choices.is_finite),
    isinf=lambda _, x: abs(x) == math.inf,
    logical_and=_logical(np.minimum),
    logical_or=_logical(np.maximum),
    logical_not=lambda _, x: np.equal(x, 0),
    logical_xor=lambda _, a, b: np.not_equal(np.logical_not(a), np.logical_not(b)),
    bitwise_and=_of_truths(np.logical_and),
    bitwise_or=_of_truths(np.logical_or),
    bitwise_xor=_of_truths(np.logical_xor),
    invert=_of_truths(np.logical_not),
)


# Reductions


def _reduced(x: Tracked, axis: Any, keepdims: bool, step: Callable[[Together], Step], dtype: Any = None) -> Tracked:
    axes = _axes(x, axis)
    result = recorded(step(along(x.shape, axes)), x, dtype=dtype)
    return result if keepdims else result.moved(lambda array: np.squeeze(array, axes))


def _axes(x: Tracked, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _count(x: Tracked, axis: Any) -> int:
    return math.prod(x.shape[each] for each in _axes(x, axis))


def _accumulator(dtype: Any) -> np.dtype[Any] | None:
    """The type of a sum, if that is a narrow float."""
    wanted = None if dtype is None else element_type(dtype)
    return wanted if wanted is not None and is_float(wanted) and wanted.itemsize < 8 else None


def _sum(
    x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    x = x if where is True else np.where(where, x, 0)
    step = functools.partial(_summed, x, dtype, at_least=_least_sum(x, axis))
    total = _reduced(x, axis, keepdims, step, kind_of(INTEGER, x.dtype))
    return total if initial is None else total + initial


def _summed(x: Tracked, dtype: Any, group: Together, **others: Any) -> Summed:
    return Summed(group, _accumulator(dtype), is_of_deviations=_is_squared_difference(x.node), **others)


def _is_squared_difference(node: Node) -> bool:
    if not isinstance(node.step, Applied):
        return False
    ufunc, base, other = node.step.ufunc, node.operands[0], node.operands[-1]
    is_two = isinstance(other.step, Constant) and other.step.array == 2
    is_square = ufunc is np.square or (ufunc is np.multiply and other is base) or (ufunc is np.power and is_two)
    return is_square and isinstance(base.step, Added)


def _least_sum(x: Tracked, axis: Any) -> float | None:
    """The weights of a softmax have one in each row that is about 1. None for any other terms."""
    node = x.node
    while isinstance(node.step, Narrowed):
        (node,) = node.operands
    if not (isinstance(node.step, Applied) and node.step.ufunc in (np.exp, np.exp2)):
        return None
    exponents = node.operands[0].step
    has_top = isinstance(exponents, BelowTop) and set(exponents.axes) <= set(_axes(x, axis))
    return math.exp(-NEAR_TOP) / 2 if has_top else None


def _mean(x: Tracked, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, ddof: float = 0) -> Any:
    step = functools.partial(_summed, x, dtype, roundings=_ROUNDINGS_OF_A_MEAN)
    return _reduced(x, axis, keepdims, step, FLOAT) / (_count(x, axis) - ddof)


def _var(x: Tracked, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    mean = recorded(Unshared(x.shape, _axes(x, axis)), _mean(x, axis, dtype, keepdims=True))  # as Welford has it
    return _mean(np.square(x - mean), axis, dtype, keepdims=keepdims, ddof=ddof)


def _std(x: Tracked, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(x, axis, dtype, ddof=ddof, keepdims=keepdims))


def _norm(x: Tracked, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_of_vectors = len(_axes(x, axis)) == 1
    if ord is None or (is_of_vectors and ord == 2):
        return np.sqrt(np.square(abs(x)).sum(axis, keepdims=keepdims))
    if is_of_vectors and ord in (1, math.inf):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    if is_of_vectors and isinstance(ord, int | float) and ord > 1:
        return (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)
    raise NoRule


def _cumsum(x: Tracked, axis: int | None = None, dtype: Any = None) -> Tracked:
    x = x.reshape(-1) if axis is None else x
    return _counted(Summed(running(x.shape, normalize_axis_index(axis or 0, x.ndim)), _accumulator(dtype)), x)


def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    for _ in range(n):
        x = (np.not_equal if x.dtype == BOOLEAN else np.subtract)(x[*before, 1:], x[*before, :-1])
    return x


def _reduced_by(pick: np.ufunc) -> Callable[..., Any]:
    def rule(x: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
        if where is not True and initial is None:
            raise NoRule
        x = x if where is True else np.where(where, x, initial)
        result = _reduced(x, axis, keepdims, functools.partial(_extreme, pick))
        return result if initial is None else pick(result, initial)

    return rule


def _index_of(function: Callable[..., Any], find: Callable[[Enclosure], Enclosure]) -> Callable[..., Any]:
    def rule(x: Tracked, axis: int | None = None, *, keepdims: bool = False) -> Any:
        axis = axis if x.ndim else None
        rows = x.reshape(-1) if axis is None else x.moved(lambda array: np.moveaxis(array, axis, -1))
        step = Ranked(functools.partial(function, axis=-1), find)
        indices, axes = recorded(step, rows, dtype=INTEGER), _axes(x, axis)
        return indices.moved(lambda array: np.expand_dims(array, axes)) if keepdims else indices

    return rule


def _sort(x: Tracked, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None) -> Tracked:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    rows = x.moved(lambda array: np.moveaxis(array, axis, -1))
    return recorded(Sorted(), rows, dtype=x.dtype).moved(lambda array: np.moveaxis(array, -1, axis))


def _argsort(x: Tracked, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None) -> Tracked:
    if axis is None or not x.ndim:
        x, axis = x.reshape(-1), -1
    rows = x.moved(lambda array: np.moveaxis(array, axis, -1))
    order = functools.partial(np.argsort, kind=kind, stable=stable)
    is_stable = stable or kind in ("stable", "mergesort")
    if has_free_ties := not is_stable and _has_ties(rows):
        rows = rows.astype(FLOAT)  # a formula of integers would have to be met exactly

    def on_enclosure(x: Enclosure) -> Enclosure:
        return ranks.sorting_indices(x.span() if has_free_ties else x, order(x.value))

    step = (Ranked if is_stable else LooselySorted)(order, on_enclosure)
    return recorded(step, rows, dtype=INTEGER).moved(lambda array: np.moveaxis(array, -1, axis))


def _has_ties(rows: Tracked) -> bool:
    ascending = np.sort(rows.values)
    return bool(((ascending[..., 1:] == ascending[..., :-1]) | np.isnan(ascending[..., :-1])).any())


def _method_as(function: Callable[..., Any]) -> Callable[..., Any]:
    """A ufunc's `reduce` or `accumulate`, which goes along the first axis unless it is told another."""
    return lambda ufunc, x, axis=0, **keywords: function(x, axis, **keywords)


def _at(ufunc: np.ufunc, x: Tracked, index: Any, values: Any) -> Tracked:
    if isinstance(index, Tracked) and index.bound.any():
        raise NoRule
    group = scattered(x.shape, frozen(index))
    return _counted(Summed(group), x, values) if ufunc is np.add else recorded(_extreme(ufunc, group), x, values)


def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)


FUNCTIONS.update({np.sum: _sum, np.mean: _mean, np.var: _var, np.std: _std, np.cumsum: _cumsum, np.diff: _diff})
FUNCTIONS[np.linalg.norm] = _norm
FUNCTIONS.update(dict.fromkeys([np.max, np.amax], _reduced_by(np.maximum)))
FUNCTIONS.update(dict.fromkeys([np.min, np.amin], _reduced_by(np.minimum)))
FUNCTIONS[np.argmax] = _index_of(np.argmax, ranks.index_of_maximum)
FUNCTIONS[np.argmin] = _index_of(np.argmin, ranks.index_of_minimum)
FUNCTIONS.update({np.sort: _sort, np.argsort: _argsort})
FUNCTIONS[np.trace] = lambda x, offset=0, axis1=0, axis2=1: np.diagonal(x, offset, axis1, axis2).sum(-1)
UFUNCS.update({"add.reduce": _method_as(np.sum), "add.accumulate": _method_as(np.cumsum)})
UFUNCS.update({"maximum.reduce": _method_as(np.max), "minimum.reduce": _method_as(np.min)})
UFUNCS.update({"multiply.reduce": _method_as(np.prod), "multiply.accumulate": _method_as(np.cumprod)})
UFUNCS.update(dict.fromkeys(["add.at", "maximum.at", "minimum.at"], _at))
UFUNCS.update(dict.fromkeys(["add.outer", "subtract.outer", "multiply.outer"], _outer))
FUNCTIONS[np.any] = lambda x, axis=None, *, keepdims=False: x.astype(bool).max(axis, keepdims=keepdims)
FUNCTIONS[np.all] = lambda x, axis=None, *, keepdims=False: x.astype(bool).min(axis, keepdims=keepdims)


# Sums of products


def _contracted(function: Callable[..., Any], count: int, *factors: Any) -> Tracked:
    return _counted(Contracted(function, count), *factors)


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
        raise NoRule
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


def _sliding(function: Callable[..., Any], usual_mode: str) -> Callable[..., Tracked]:
    def rule(a: Any, b: Any, mode: str = usual_mode) -> Tracked:
        return _contracted(functools.partial(function, mode=mode), min(np.size(a), np.size(b)), a, b)

    return rule


FUNCTIONS.update({np.convolve: _sliding(np.convolve, "full"), np.correlate: _sliding(np.correlate, "valid")})
FUNCTIONS[np.vdot] = lambda a, b: _contracted(np.vdot, np.size(a), a, b)
FUNCTIONS[np.linalg.matmul] = np.matmul
UFUNCS["vecdot"] = lambda _, a, b: _contracted(np.vecdot, np.shape(a)[-1], a, b)
FUNCTIONS[np.linalg.vecdot] = lambda a, b, axis=-1: np.vecdot(np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1))
FUNCTIONS[np.kron] = lambda a, b: _contracted(np.kron, 1, a, b)
FUNCTIONS.update({function: _of_two_factors(function) for function in (np.dot, np.inner)})
FUNCTIONS.update({np.tensordot: _tensordot, np.einsum: _einsum})
FUNCTIONS[np.outer] = lambda a, b: np.ravel(a)[:, None] * np.ravel(b)


# Choosing and rounding


def _where(condition: Any, yes: Any, no: Any) -> Tracked:
    truth = _as_truth(condition) if isinstance(condition, Tracked) else np.asarray(condition, bool)
    result = recorded(Where(), truth, yes, no, dtype=kind_of(dtype_of(yes), dtype_of(no)))
    node = with_guards(result.node)
    return result if node is result.node else Tracked(result.values, node, result.dtype)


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
        plain, named = frozen(arguments), {name: frozen(value) for name, value in keywords.items()}
        if not isinstance(x, Tracked):  # only another argument is
            return function(x, *plain, **named)
        return x.moved(lambda array: function(array, *plain, **named))

    return rule


def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        arr[np.unravel_index(indices % arr.size, arr.shape)] = values
        return
    index: list[Any] = list(np.indices(arr.shape, sparse=True))
    index[axis] = indices
    arr[tuple(index)] = values


def _taking(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(x: Any, indices: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(indices, Tracked):
            return gathered(lambda array, at: function(array, at, *arguments, **keywords), x, indices)
        return _of_one_array(function)(x, indices, *arguments, **keywords)

    return rule


def _in_parts(function: Callable[..., Any]) -> Callable[..., list[Tracked]]:
    def rule(x: Tracked, *arguments: Any, **keywords: Any) -> list[Tracked]:
        def part(number: int, array: Any) -> Any:
            return function(array, *arguments, **keywords)[number]

        count = len(function(np.broadcast_to(0, x.shape), *arguments, **keywords))
        return [x.moved(functools.partial(part, number)) for number in range(count)]

    return rule


def _joined(function: Callable[..., Any]) -> Callable[..., Tracked]:
    def rule(parts: Sequence[Any], axis: Any = ...) -> Tracked:
        keywords = {} if axis is ... else {"axis": axis}
        return recorded(Moved(lambda *arrays: function(arrays, **keywords)), *parts)

    return rule


def _pad(x: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tracked:
    if mode in _MOVING_PAD_MODES:
        return _of_one_array(np.pad)(x, pad_width, mode)  # type: ignore[no-any-return]
    if mode != "constant":
        raise NoRule
    widths = frozen(pad_width)

    def move(array: Any, constants: Any) -> Any:
        return np.pad(array, widths, constant_values=constants)

    return recorded(Moved(move), x, constant_values, dtype=dtype_of(x))


def _full_like(x: Tracked, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tracked:
    extents, kind = x.shape if shape is None else shape, x.dtype if dtype is None else kind_of(element_type(dtype))
    fill = fill_value + 0j if kind.kind == "c" else fill_value
    return recorded(Moved(lambda array: np.full(extents, array)), in_precision_of(x, fill), dtype=kind)


_MOVES: list[Callable[..., Any]] = [
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_to),
    *(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.roll, np.rot90),
    *(np.flip, np.fliplr, np.flipud, np.repeat, np.tile, np.resize, np.delete),
    *(np.diag, np.diagonal, np.tril, np.triu, np.copy, sliding_window_view),
]
_JOINS: list[Callable[..., Any]] = [np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack]
_SPLITS: list[Callable[..., Any]] = [np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit]

FUNCTIONS.update({function: _of_one_array(function) for function in _MOVES})
FUNCTIONS.update({function: _taking(function) for function in (np.take, np.take_along_axis)})
FUNCTIONS.update({function: _joined(function) for function in _JOINS})
FUNCTIONS.update({function: _in_parts(function) for function in _SPLITS})
FUNCTIONS.update({np.put_along_axis: _put_along_axis, np.pad: _pad, np.full_like: _full_like})
FUNCTIONS[np.append] = lambda a, b, axis=None: np.concatenate([a, b], axis)
FUNCTIONS[np.ones_like] = lambda x, dtype=None, *, shape=None: _full_like(x, 1, dtype, shape=shape)
FUNCTIONS[np.zeros_like] = lambda x, dtype=None, *, shape=None: _full_like(x, 0, dtype, shape=shape)
FUNCTIONS[np.empty_like] = FUNCTIONS[np.zeros_like]
FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = lambda x: x.shape, lambda x: x.ndim
FUNCTIONS[np.size] = lambda x, axis=None: _count(x, axis)


# What is known of some functions that have no rule.

SELECTING.update([np.sort, np.partition, np.unique, np.nanmax, np.nanmin, np.nan_to_num, np.copysign, np.heaviside])
SELECTING.update([np.real, np.imag, np.conjugate, np.select, np.choose, np.compress, np.extract, np.insert, np.block])
SELECTING.update([np.maximum.accumulate, np.minimum.accumulate, np.maximum.reduceat, np.minimum.reduceat])
SELECTING.update([np.fft.fftshift, np.fft.ifftshift])
MULTIPLYING.update([np.prod, np.cumprod, np.nanprod, np.nancumprod])
