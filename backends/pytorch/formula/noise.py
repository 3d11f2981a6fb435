"""A graph in float64: once exactly, and then with noise of the size of each operation's rounding.

The model is that of checks/tracking/noise.py, and so are its sizes. In an even run equal values get equal noise, and in
an odd run each element gets its own. An operation that decides something, such as a comparison or an index, is
*probed*: it sees several times its operands' errors, so that a few runs cross whatever edge a kernel may cross.
"""

import functools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from kerncheck.framework.checks.elements import finite_magnitudes
from kerncheck.framework.checks.tracking.intervals.elementwise import RULES
from kerncheck.framework.checks.tracking.liberties import slack_of
from kerncheck.framework.checks.tracking.noise import PROBE, SPREAD, UNIFORM
from kerncheck.framework.checks.tracking.precision import (
    DOUBLE,
    HALF,
    NEAREST,
    SINGLE,
    Precision,
    Products,
    coarsest,
    in_arithmetic,
    precision_of,
)
from kerncheck.framework.checks.tracking.sum_noise import (
    LONG_SUM,
    SumNoise,
    guessed_drift,
    measured_drift,
    product_noise,
    sum_noise,
)
from kerncheck.framework.model.arithmetic import Arithmetic

from ..tensors import numpy_type
from .graph import Graph, NotInFloat64, Operation, Slot
from .operators import ATOMIC_SUMS, Rounding, function_of, rounding_of, with_indices_in_range
from .ranks import has_free_ties

_NEED_OPERANDS = Rounding.SUM, Rounding.PRODUCT, Rounding.FUNCTION  # for the size of their noise
_TF32_ULP = 2.0**-10
_UNKNOWN_ULPS = 4  # of a function that has no rule, and of its operands
_FEWEST_TERMS = 16  # that such a function is taken to add
_NUDGE = 2.0**-45  # breaks a tie, and changes no other order


class Liberties(NamedTuple):
    """What a kernel may do beyond rounding where its reference does."""

    precision: Precision | None = None  # that it computes in
    arithmetic: Arithmetic = Arithmetic.UNSEEN
    steps_stored_as: Any = None  # a narrow type, to which any step may be rounded


class GraphFormula:
    """The tensors in the `wanted` slots of a graph, for a kernel with these liberties."""

    def __init__(self, graph: Graph, wanted: Sequence[Slot], liberties: Liberties) -> None:
        self.graph, self.wanted, self.liberties = graph, wanted, liberties
        self.roundings = {each: rounding_of(each.operator, each.arguments, each.named) for each in graph.operations}
        constants = [storage for storage in graph.storages if storage.constant is not None]
        self._is_wide = any(storage.dtype is torch.float64 and storage.size > 1 for storage in constants)
        self._inexact = {
            number
            for number, storage in enumerate(graph.storages)
            if storage.constant is not None and self.rounds_inputs_of(storage.dtype)
        }
        for operation in graph.operations:
            if self.has_noise(operation) or self.has_inexact_operand(operation):
                self._inexact |= {slot.storage for slot in operation.outputs}
            elif has_free_ties(operation):
                self._inexact |= {slot.storage for slot in operation.outputs if not slot.is_real_or_complex}
        self.kept: dict[Operation, Any] = {}  # what is the same in every run
        self._last: tuple[int, dict[Slot, Any]] | None = None

    def is_inexact(self, slot: Slot) -> bool:
        """Whether two correct kernels may differ there."""
        return slot.storage in self._inexact

    def has_inexact_operand(self, operation: Operation) -> bool:
        return any(map(self.is_inexact, operation.operands))

    def exact(self, slot: Slot) -> Any:
        return self._exact[slot]

    def noisy(self, run: int, slot: Slot) -> Any:
        """Its values in the run of this number. Only the last run is kept."""
        if not (self._last and self._last[0] == run):
            self._last = None  # its memory is free for the next
            noise = _Run(self, run)
            self._last = run, self.graph.evaluate(self.wanted, noise.apply, noise.widened)
        return self._last[1][slot]

    @functools.cached_property
    def _exact(self) -> dict[Slot, Any]:
        return self.graph.evaluate(self.wanted, _exactly, _widened)

    @functools.cached_property
    def exact_operands(self) -> dict[Operation, Any]:
        """Of the operations that are probed."""
        probed = {each for each in self.graph.operations if self.decides(each) and self.has_inexact_operand(each)}
        operands: dict[Operation, Any] = {}

        def keeping(operation: Operation, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
            if operation in probed:
                operands[operation] = _on_floats(torch.clone, arguments)
            return _exactly(operation, arguments, named)

        if probed:
            self.graph.evaluate([], keeping, _widened)
        return operands

    def decides(self, operation: Operation) -> bool:
        gives_whole = any(not slot.is_real_or_complex or slot.dtype.itemsize == 1 for slot in operation.outputs)
        takes_floats = any(slot.is_real_or_complex for slot in operation.operands)
        may_jump = gives_whole and (self.roundings[operation] is Rounding.CONVERSION or not operation.written)
        return takes_floats and (may_jump or self.roundings[operation] is Rounding.JUMP)

    def precision_of(self, dtype: Any) -> Precision:
        """That of a step whose result has this type."""
        return self._precision_in(self.liberties.steps_stored_as or dtype)

    def inner_precision_of(self, dtype: Any) -> Precision:
        """That of the functions and accumulators inside such a step."""
        return self._precision_in(dtype if dtype.itemsize >= 4 else torch.float32)

    def rounds_inputs_of(self, dtype: Any) -> bool:
        declared = self.liberties.precision
        return bool(dtype.is_floating_point and declared and declared.dtype.itemsize < dtype.itemsize)

    def _precision_in(self, dtype: Any) -> Precision:
        """A kernel for float32 need not follow its reference into float64."""
        own = precision_of(numpy_type(dtype.to_real() if dtype.is_complex else dtype))
        finest = self.liberties.precision or precision_of(DOUBLE if self._is_wide else SINGLE)
        return in_arithmetic(coarsest(own, finest), self.liberties.arithmetic)

    def has_noise(self, operation: Operation) -> bool:
        rounding, floats = self.roundings[operation], [slot for slot in operation.outputs if slot.is_real_or_complex]
        if rounding is Rounding.CONVERSION and floats:
            return _narrows(operation.operands[-1].dtype, floats[0].dtype) and floats[0].dtype.itemsize > 1
        return bool(floats) and rounding is not Rounding.NONE


class _Run:
    """One run. Its noise depends only on its number and on the data."""

    def __init__(self, formula: GraphFormula, number: int) -> None:
        self._formula, self._is_even = formula, number % 2 == 0
        self._random = random.Random(f"run {number}")
        self._direction = self._random.choice([-1.0, 1.0])
        self._scalars_error = 0.0  # relative. Numbers that `item` has given may be in any later constant

    def widened(self, constant: Any) -> Any:
        wide = _widened(constant)
        if self._formula.rounds_inputs_of(constant.dtype):
            wide += self._rounding(wide, self._formula.precision_of(constant.dtype))
        return wide

    def apply(self, operation: Operation, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        formula, rounding = self._formula, self._formula.roundings[operation]
        if formula.decides(operation):
            return self._decided(operation, arguments, named)
        if not operation.outputs:
            return self._taken_out(operation, _exactly(operation, arguments, named))
        if not formula.has_noise(operation):
            return _exactly(operation, arguments, named)
        dtype = next(slot.dtype for slot in operation.outputs if slot.is_real_or_complex)
        inner = formula.inner_precision_of(dtype)
        if rounding is Rounding.PRODUCT and operation.may_use_tf32:
            inner = replace(inner, products=Products.TF32)
        if rounding is Rounding.SUM and operation.name in ATOMIC_SUMS:
            inner = formula.precision_of(dtype)
        operands = self._strayed(operation, inner, arguments)
        before = _on_floats(torch.clone, arguments) if operation.written and rounding in _NEED_OPERANDS else arguments
        result = _exactly(operation, operands, named)
        values = [_parts(each) for each in _floats_among(result) if each.numel()]
        noises = self._inner_noises(operation, inner, before, named, values)
        for value, noise in zip(values, noises, strict=True):
            noise = self._rounding(value, precision := formula.precision_of(dtype)) + noise
            if rounding in (Rounding.ARITHMETIC, Rounding.CONVERSION):  # which are exact on small whole numbers
                noise *= (value != value.round()) | (value.abs() > precision.largest_whole)
            value += noise
        return result

    def _decided(self, operation: Operation, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """An operation such as `max` also gives the values that it has chosen, and their errors stay as they are."""
        formula, probed = self._formula, list(arguments)
        if operation in formula.exact_operands:
            first = int(operation.name == "copy")  # which only writes its first
            exact = formula.exact_operands[operation]
            probed[first:] = tree_map(_further, list(arguments[first:]), list(exact[first:]))
        if has_free_ties(operation):
            probed = _on_floats(self._untied, probed)
        if operation.written:
            result = _exactly(operation, _on_floats(torch.clone, probed), named)
            return result if "out" in named or len(operation.results) > 1 else arguments[0].copy_(result)
        result = _exactly(operation, probed, named)
        if len(operation.results) == 1:
            return result
        plain = _exactly(operation, arguments, named)
        return [usual if _is_float(usual) else decided for usual, decided in zip(plain, result, strict=True)]

    def _taken_out(self, operation: Operation, number: Any) -> Any:
        (recorded,) = operation.results
        if isinstance(number, float) and recorded and math.isfinite(error := number / recorded - 1):
            self._scalars_error += error
        return number

    def _strayed(self, operation: Operation, inner: Precision, arguments: Sequence[Any]) -> Any:
        """The operands, with the errors that an operation is taken to make before it starts."""
        rounding = self._formula.roundings[operation]
        if self._scalars_error and (rounding is Rounding.ARITHMETIC or operation.name == "div"):
            return tree_map_only(float, lambda number: number * (1 + self._scalars_error), arguments)
        if operation.written:
            return arguments
        if rounding is Rounding.PRODUCT and inner.products is Products.TF32 and operation.outputs[0].dtype.itemsize > 2:
            return _on_floats(lambda x: x * (1 + SPREAD * _TF32_ULP * (self._dither(x) + self._direction)), arguments)
        if rounding in (Rounding.POINTWISE, Rounding.GENERAL):  # which shows how well it is conditioned
            return _on_floats(lambda x: x * (1 + SPREAD * inner.noise_ulp * self._dither(x)), arguments)
        return arguments

    def _inner_noises(
        self,
        operation: Operation,
        inner: Precision,
        arguments: Sequence[Any],
        named: Mapping[str, Any],
        values: Sequence[Any],
    ) -> list[Any]:
        """For each result: its noise before it is rounded to its type."""
        rounding, kept = self._formula.roundings[operation], self._formula.kept
        is_complex = any(slot.dtype.is_complex for slot in operation.outputs)
        if rounding in (Rounding.SUM, Rounding.PRODUCT) and not is_complex:
            if operation not in kept:
                kept[operation] = _sum_noises(operation, rounding, inner, arguments, named, values)
            return [self._of_sum(value, noise) for value, noise in zip(values, kept[operation], strict=True)]
        if rounding in (Rounding.ARITHMETIC, Rounding.CONVERSION, Rounding.JUMP):
            return [0] * len(values)
        if is_complex or rounding is Rounding.GENERAL:
            largest = max((each.numel() for each in _floats_among(arguments)), default=1)
            return [_general_error(inner, value, largest) * self._dither(value, SPREAD) for value in values]
        return [_function_error(operation, inner, value, arguments) * self._dither(value, SPREAD) for value in values]

    def _of_sum(self, value: Any, noise: SumNoise) -> Any:
        directions = self._random.choice([-1.0, 1.0]) if self._is_even else self._scatter(value)
        return noise.scatter * self._dither(value) + directions * torch.copysign(noise.drift, value)

    def _rounding(self, value: Any, precision: Precision) -> Any:
        """A subnormal of float16 has fewer digits, and any other may be flushed."""
        size: Any = finite_magnitudes(value)
        share = SPREAD * NEAREST * precision.noise_ulp
        underflow = precision.smallest_normal * (share if precision.dtype == HALF else 1)
        noise = size.clip(max=underflow).add_(size, alpha=share).mul_(self._dither(value))
        return noise + self._direction * share * size * value.sign() if precision.truncates else noise

    def _untied(self, values: Any) -> Any:
        return values + _NUDGE * self._scatter(values) * (finite_magnitudes(values) + 1e-200)

    def _dither(self, value: Any, spread: float = 1.0) -> Any:
        """New noise in the shape of `value`, with this standard deviation."""
        if not self._is_even or value.is_complex():
            return self._scatter(value, spread)
        hashes = value.resolve_neg().view(torch.int64) * (self._random.getrandbits(63) | 1)
        return hashes.double().mul_(spread * UNIFORM / 2.0**63)

    def _scatter(self, value: Any, spread: float = 1.0) -> Any:
        """New noise that each element has for itself."""
        generator = torch.Generator(value.device).manual_seed(self._random.getrandbits(32))
        noise = torch.empty(value.shape, dtype=torch.float64, device=value.device)
        return noise.uniform_(-spread * UNIFORM, spread * UNIFORM, generator=generator)


def _exactly(operation: Operation, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """A float of 8 bits has so few values that a conversion to it is part of the formula, as one to an integer is."""
    try:
        result = operation.operator(*with_indices_in_range(operation.name, arguments), **named)
    except (NotImplementedError, RuntimeError) as error:
        if "memory" in str(error):
            raise
        raise NotInFloat64(f"its operator {operation.name} fails there: {str(error).splitlines()[0]}") from None
    slot = operation.results[0] if operation.results else None
    if isinstance(slot, Slot) and slot.dtype.is_floating_point and slot.dtype.itemsize == 1:
        result.copy_(result.to(slot.dtype))
    return result


def _sum_noises(
    operation: Operation,
    rounding: Rounding,
    precision: Precision,
    arguments: Sequence[Any],
    named: Mapping[str, Any],
    values: Sequence[Any],
) -> list[SumNoise]:
    """The operator is linear in each operand. So it gives the mass from their magnitudes, and the count from ones."""

    def on(change: Callable[[Any], Any]) -> list[Any]:
        results = _floats_among(_exactly(operation, *_on_floats(change, (arguments, named))))
        return [each.abs() for each in results if each.numel()]

    operands = _floats_among(arguments)
    largest = max((operand.numel() for operand in operands), default=1)
    noises = []
    for value, mass, ones in zip(values, on(finite_magnitudes), on(torch.ones_like), strict=True):
        count, size = ones.clip(min=largest / value.numel()), finite_magnitudes(value).clip(max=mass)
        if rounding is Rounding.PRODUCT:
            noises.append(product_noise(precision, count, mass, size, operands))
            continue
        if operation.name == "sum" and operands and largest >= LONG_SUM * value.numel():
            total = functools.partial(torch.sum, dim=arguments[1] if len(arguments) > 1 else None, keepdim=True)
            drift = measured_drift(precision, operands[0], total(finite_magnitudes(operands[0])), total)
        else:
            drift = guessed_drift(precision, count, mass, size, operands[-1:])
        noises.append(sum_noise(precision, count, mass, size, drift.reshape(value.shape)))
    return noises


def _function_error(operation: Operation, precision: Precision, value: Any, arguments: Sequence[Any]) -> Any:
    """The largest error of each element."""
    function, size = function_of(operation.name), finite_magnitudes(value)
    if function not in RULES:
        return _UNKNOWN_ULPS * precision.noise_ulp * size
    exponent = arguments[1] if function == "power" else None
    if isinstance(exponent, int | float) and float(exponent).is_integer():  # kernels multiply
        return (NEAREST * abs(exponent) + 3 * (exponent < 0)) * precision.noise_ulp * size
    operands = [torch.as_tensor(each, dtype=torch.float64, device=value.device) for each in arguments[:2]]
    slack = slack_of(function, precision, value, *operands)
    return RULES[function].ulps_in(precision) * precision.noise_ulp * size + (0 if slack is None else slack)


def _general_error(precision: Precision, value: Any, operand_size: int) -> Any:
    """For an operator that has no rule: each result may be a sum, whose terms are as large as a typical result."""
    size = finite_magnitudes(value)
    terms = max(operand_size / value.numel(), _FEWEST_TERMS)
    return math.sqrt(terms) * precision.noise_ulp * torch.hypot(size, (size * size).mean().sqrt())


def _further(noisy: Any, exact: Any) -> Any:
    if not _is_float(noisy):
        return noisy
    has_jumped = False if noisy.is_complex() else noisy == noisy.round()  # that has been probed already
    return torch.where(~(noisy.isfinite() & exact.isfinite()) | has_jumped, noisy, exact + PROBE * (noisy - exact))


def _narrows(source: Any, target: Any) -> bool:
    """Whether the float type `target` lacks values of `source`."""
    if not (source.is_floating_point or source.is_complex):
        return bool(source.itemsize >= target.itemsize)
    had, has = torch.finfo(source), torch.finfo(target)
    return bool(has.eps > had.eps or has.tiny > had.tiny)


def _widened(constant: Any) -> Any:
    return constant.to(torch.float64, copy=True)


def _is_float(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _floats_among(values: Any) -> list[Any]:
    return list(filter(_is_float, tree_leaves(values)))


def _parts(value: Any) -> Any:
    return torch.view_as_real(value) if value.is_complex() else value


def _on_floats(change: Callable[[Any], Any], operands: Any) -> Any:
    return tree_map(lambda leaf: change(leaf) if _is_float(leaf) else leaf, operands)
