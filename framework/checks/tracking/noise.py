"""The noise that stands for rounding in one run of a formula.

A step's noise has a standard deviation of 0.45 times its largest error, which is that of rounding to nearest. Its size
is known, but not how it hangs together, so runs take turns:

- In an even run, equal values get equal noise, as they get equal rounding. That adds up in a sum.
- In an odd run, each element gets its own. That does not cancel in a difference.

One more run, the formula's *own*, really rounds, and so meets whatever the data make of that.

Noise of the true size would seldom cross a branch that a kernel crosses in one element of a million. So a step that
bends or jumps is *probed* with several times its operands' errors, both ways.

An infinite error says that a kernel may have overflowed, in that direction. Noise cannot tell what later steps make of
that, such as an exact 0 or a tie. So it goes on only past a step to which the overflow makes no difference, as `exp`
to a masked score. Otherwise the element is *unknown*, with an error of NaN, and is left to the worst case.

Such large things can hide small ones: a long sum may have an overflow in each run, and a probe may always end where a
function is flat. So every other odd run is *calm*. Nothing overflows in it, and only jumps are probed.
"""

import functools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..elements import Array, Floats, finite_magnitudes
from .blocks import BLOCK_SIZE, Block, blocks_of, part_of
from .intervals.enclosures import Move
from .intervals.sums import overflows
from .precision import DOUBLE, NEAREST, Precision
from .sum_noise import SumNoise

OWN_RUN = -1

SPREAD = 0.45  # of the largest error
PROBE = 6  # times the operands' errors
_STRAIGHT = 0.9  # a step is taken for straight if its two probes cancel to less than this share of the larger
_FLOAT64_ULP = 2.0**-52
_POOL = 1 << 16
UNIFORM = math.sqrt(3)  # the reach of uniform noise whose standard deviation is 1


class Summands(NamedTuple):
    """What a sum leaves for one that goes on from it, since a kernel may mix the terms of both."""

    number: int
    mass: Callable[[], Floats]  # the sum of the finite ones' magnitudes


class Sample(NamedTuple):
    """A step's exact values, and the errors that it has in one run. An error is NaN where nothing can be told."""

    value: Array
    error: Array | None = None  # None if there is none
    terms: Summands | None = None
    is_discrete: bool = False  # its errors are whole jumps already
    untipped: Array | None = None  # the exact values, if `value` has followed a mask that tips. See `masks.py`

    def errors(self) -> Array:
        return np.zeros_like(self.value) if self.error is None else self.error

    def about_exact(self) -> "Sample":
        """With what a mask that tips has changed among its errors."""
        if self.untipped is None:
            return self
        return Sample(self.untipped, self.errors() + difference(self.value, self.untipped))

    def strayed(self, times: float = 1) -> Array:
        """With so many times its errors. A jump stays as it is, and an overflow keeps its direction."""
        if self.error is None:
            return self.value
        if times == 1 or self.is_discrete:
            return self.value + self.error
        error = times * self.error
        return self.value + (np.where(np.isinf(error), self.error, error) if times < 0 else error)

    def part(self, block: Block) -> "Sample":
        error = None if self.error is None else part_of(self.error, block)
        return Sample(part_of(self.value, block), error, None, self.is_discrete)

    def may_be_zero(self) -> Array:
        reach = PROBE * np.abs(self.errors())
        return np.asarray((np.abs(self.value) <= reach) & (reach > 0) & (reach < np.inf))

    def may_be_infinite(self) -> Array:
        return np.asarray(np.isinf(self.value) | np.isinf(self.errors()))

    def has_pure_noise(self) -> bool:
        """Whether some element is nothing but its error, as after a cancellation."""
        return self.error is not None and bool((np.abs(self.error) > 1000 * np.abs(self.value)).any())

    def mass(self) -> Floats:
        return self.terms.mass() if self.terms else finite_magnitudes(self.value)

    def number_of_terms(self) -> int:
        return self.terms.number if self.terms else 1


def moved_sample(move: Move, *operands: Sample) -> Sample:
    value = np.asarray(move(*(operand.value for operand in operands)))
    error = None if are_quiet(operands) else np.asarray(move(*(operand.errors() for operand in operands)))
    terms = operands[0].terms if len(operands) == 1 else None
    return Sample(value, error, terms and Summands(terms.number, lambda: np.asarray(move(terms.mass()))))


def are_quiet(operands: Sequence[Sample]) -> bool:
    return all(operand.error is None for operand in operands)


def are_copies(a: Sample, b: Sample) -> Array:
    """Where two values are one, as an element and the maximum that it is. Rounding cannot tip their comparison.

    Values that are merely equal have other errors in an odd run.
    """
    return np.asarray((a.value == b.value) & (np.abs(a.errors() - b.errors()) <= _FLOAT64_ULP * np.abs(a.value)))


def difference(result: Array, value: Array) -> Array:
    """0 where both are the same infinity, or NaN."""
    change = np.asarray(result - value)
    if np.isnan(change.sum()):
        np.copyto(change, 0, where=(result == value) | (np.isnan(result) & np.isnan(value)))
    return change


def larger(error: Array, other: Array) -> Array:
    """NaN is the largest."""
    return np.where((np.abs(other) > np.abs(error)) | np.isnan(other), other, error)


def _change(function: Callable[..., Array], value: Array, operands: Sequence[Sample], times: float = 1) -> Array:
    """What so many times its operands' errors do to a function's value.

    It is unknown where they overflow float64 itself. That would happen in every run, and hide all other errors.
    """
    change = difference(function(*(each.strayed(times) for each in operands)), value)
    if np.isfinite(change.sum()) or any(np.isinf(each.errors()).any() for each in operands):
        return change
    return np.where(np.isinf(change), np.nan, change)


def carried(function: Callable[..., Array], value: Array, operands: Sequence[Sample]) -> Array | None:
    """What a function that does not bend makes of its operands' errors."""
    if are_quiet(operands):
        return None
    error = _change(function, value, operands)
    if np.isnan(value.sum()) and any(np.isnan(each.errors()).any() for each in operands):
        return np.where(np.isnan(value), np.nan, error)  # a kernel may not have that NaN
    return error


class Run:
    """One run. Its noise depends only on its number and on the data. All runs of a formula share `kept`."""

    def __init__(self, number: int, kept: dict[object, Any]) -> None:
        self._random, self._kept = random.Random(f"run {number}"), kept
        self._is_own, self._is_even = number == OWN_RUN, number % 2 == 0
        self._is_calm, self._is_fourth = number % 4 == 3 and not self._is_own, number % 4 == 0
        self._direction = self._random.choice([-1.0, 1.0])
        self._has_overflow = False

    def keep(self, key: object, work_out: Callable[[], Any]) -> Any:
        """What is the same in every run is worked out once."""
        if key not in self._kept:
            self._kept[key] = work_out()
        return self._kept[key]

    def by_blocks(self, sample: Callable[..., Sample], operands: Sequence[Sample]) -> Sample:
        """`sample(*operands)`, for an elementwise step that makes no sum."""
        if max(operand.value.size for operand in operands) <= BLOCK_SIZE:
            return sample(*operands)
        shape, seed = np.broadcast_shapes(*(operand.value.shape for operand in operands)), self._random.random()
        value, error = np.empty(shape), np.empty(shape)
        for block in blocks_of(shape):
            if self._is_even:  # equal values get equal noise in all blocks
                self._random.seed(seed)
            parts = {id(operand): operand.part(block) for operand in operands}  # x * x is still a square
            result = sample(*(parts[id(operand)] for operand in operands))
            value[block], error[block] = result.value, 0 if result.error is None else result.error
        return Sample(value, error)

    def dither(self, value: Array, spread: float = 1.0) -> Array:
        """New noise in the shape of `value`, with this standard deviation."""
        if value.dtype.kind == "c":
            return np.asarray(self.dither(value.real, spread) + 1j * self.dither(value.imag, spread))
        if not self._is_even:
            return self.scatter(value.shape, spread)
        hashes = np.asarray(value.view(np.uint64) * np.uint64(self._random.getrandbits(64) | 1))
        return np.asarray(hashes.view(np.int64) * (spread * UNIFORM / 2.0**63))

    def scatter(self, shape: tuple[int, ...], spread: float = 1.0) -> Floats:
        """New noise that each element has for itself."""
        noise = np.empty(math.prod(shape))
        for start in range(0, noise.size, _POOL):
            piece, offset = noise[start : start + _POOL], self._random.randrange(_POOL)
            np.multiply(_pool()[offset : offset + piece.size], spread, out=piece)
        return noise.reshape(shape)

    def shaken(self, x: Sample) -> Array:
        """Values to be ranked. Errors that neighbours share would keep their order, but rounding can tie them."""
        if self._is_own or x.error is None:
            return x.strayed()
        return np.asarray(x.value + PROBE * x.error * self.scatter(x.error.shape))

    def far_or_near(self, found: Array, indices: Array, length: int) -> Array:
        """The errors of indices. Runs may miss a candidate of one that tips, so in an even run it goes far."""
        if self._is_even:
            found = np.where(found == indices, indices, np.where(2 * indices < length, length - 1, 0))
        return np.asarray(found - indices)

    def tie_breakers(self, shape: tuple[int, ...]) -> Floats:
        """Keys for equal elements of a row. Most sorts keep their order or reverse it, and others shuffle them."""
        if self._is_own or self._is_even:
            return np.broadcast_to((1.0 if self._is_own else self._direction) * np.arange(shape[-1]), shape)
        return self.scatter(shape)

    def drift(self, value: Array, share: float) -> Array:
        """An error of this share of each value, which has one direction throughout the run."""
        return self._direction * share * value

    def rounded(self, value: Array, error: Array | None, precision: Precision, *, flushes: bool = True) -> Array:
        """`error`, with that of one correct rounding."""
        if self._is_own and precision.dtype != DOUBLE and not precision.truncates:
            strayed = np.asarray(Sample(value, error).strayed())
            noise = difference(strayed.astype(precision.dtype).astype(np.float64), strayed)
        else:
            noise = self._relative(value, NEAREST * precision.noise_ulp, leans=precision.truncates)
        return self.in_range(value, error, noise, precision, flushes=flushes)

    def cut(self, value: Floats, error: Floats | None, ulp: float) -> Floats:
        """`error`, with that of a cut to a type of this ulp and float32's range."""
        noise = np.where(np.isfinite(value), self._relative(value, ulp, leans=True), 0)
        return noise if error is None else error + noise

    def approximated(self, value: Array, largest_errors: Array) -> Array:
        """The noise of a built-in function. Its errors may lean, so they all do in the formula's own run."""
        return np.asarray(largest_errors * (SPREAD * np.sign(value) if self._is_own else self.dither(value, SPREAD)))

    def summed(
        self,
        value: Floats,
        error: Floats | None,
        noise: SumNoise,
        mass: Floats,
        precision: Precision,
        *,
        goes_on: bool = False,
    ) -> Floats:
        """`error`, with that of a sum. A partial sum may overflow although the whole does not.

        Two sums need not drift the same way, or that would cancel in their ratio. But one that `goes_on` keeps its way.
        """
        if goes_on or self._is_own:
            directions: Any = self._direction
        else:
            directions = self._random.choice([-1.0, 1.0]) if self._is_even else self.scatter(value.shape)
        own = noise.scatter * self.dither(value) + directions * np.copysign(noise.drift, value)
        error = self.in_range(value, error, own, precision)
        if mass.max(initial=0) * (1 + PROBE * precision.ulp) < precision.largest:
            return error
        rises, falls = overflows(value, mass, PROBE * precision.ulp, precision)
        self._has_overflow = True
        is_unknown = ((rises | (error == np.inf)) & (falls | (error == -np.inf))) | ~np.isfinite(mass) | np.isnan(error)
        error = np.where(self._befalls(rises), np.inf, np.where(self._befalls(falls), -np.inf, error))
        return np.where(is_unknown, np.nan, error)

    def in_range(
        self, value: Array, error: Array | None, noise: Array, precision: Precision, *, flushes: bool = True
    ) -> Array:
        """`error` and `noise` together, and what the precision and the ends of its range make of the result."""
        size, total = np.abs(value), np.asarray(noise if error is None else noise + error)
        reach = PROBE * np.abs(total)
        is_swamped = reach > size  # so it may as well be 0
        if is_swamped.any():  # what a kernel rounds there is mostly error. Elements that share one may end up equal
            total = np.where(is_swamped, total * (1 + self.dither(value.real, SPREAD * precision.noise_ulp)), total)
        if not size.max(initial=0) + reach.max(initial=0) < precision.largest:
            is_beyond = np.maximum(size, size + reach) > precision.largest
            overflow = np.where(is_swamped & np.isfinite(total), np.nan, np.inf * np.sign(value + total))
            total, self._has_overflow = np.where(self._befalls(is_beyond), overflow, total), True
            total = np.where(np.isfinite(value), total, 0 if error is None else error)
        if size.min(initial=np.inf) >= 2 * precision.smallest_normal:
            return total
        # Its own rounding, or the flush of a term, may make a value subnormal that is just above that.
        least = np.fmax(size - PROBE * (precision.ulp * size + np.abs(total)), size / 2)
        if not (is_subnormal := (least < precision.smallest_normal) & (size > 0)).any():
            return total
        if flushes:
            return self.flushed(value, total, is_subnormal)
        least_step = precision.smallest_normal * precision.ulp
        return np.asarray(total + is_subnormal * self.dither(value, SPREAD * NEAREST * least_step))

    def flushed(self, value: Array, error: Array, where: Array) -> Array:
        """`error`, with some of each value lost where a kernel may have 0 in its place."""
        if self._is_own:
            return np.where(where & ~np.isnan(error), -value, error)
        return np.where(where, error - value * (0.5 + self.dither(np.abs(value), 0.5 / UNIFORM)), error)

    def probed(
        self,
        function: Callable[..., Array],
        value: Array,
        operands: Sequence[Sample],
        *,
        jumps: bool = False,
    ) -> Array | None:
        """What a function that bends or `jumps` makes of its operands' errors.

        Where it is not straight, the error is that of a probe: the larger one in an even or a calm run.
        """
        if are_quiet(operands):
            return None
        change = functools.partial(_change, function, value, operands)
        if self._is_own or (self._is_calm and not jumps):
            return change(1)
        ahead, behind = change(PROBE), change(-PROBE)
        reach = np.maximum(np.abs(ahead), np.abs(behind))
        is_bent = ~(np.abs(ahead + behind) <= _STRAIGHT * reach) | np.isinf(reach)
        straight = None if jumps else change(1)
        if straight is not None and not (is_bent.any() or np.isnan(value).any()):
            return straight
        probe = np.where(np.abs(ahead) < reach, behind, ahead) if self._is_even or self._is_calm else ahead
        is_unknown = np.isnan(reach) | np.isnan(value)
        return np.where(is_unknown, np.nan, probe if straight is None else np.where(is_bent, probe, straight))

    def past_overflows(
        self, function: Callable[..., Array], result: Sample, operands: Sequence[Sample], precision: Precision
    ) -> Sample:
        """`result`, but unknown where an operand's overflow would change it, and would not leave it infinite."""
        if not self._has_overflow or result.error is None:
            return result
        value, error = result.value, result.error
        for operand in operands:
            if operand.error is None or not (may_overflow := np.isinf(operand.error)).any():
                continue
            overflowed = np.where(may_overflow, operand.error, operand.value)
            outcome = function(*(overflowed if each is operand else each.value for each in operands))
            negligible = max(precision.smallest_normal, precision.ulp * float(finite_magnitudes(value).mean()))
            is_changed = ~(np.abs(difference(outcome, value)) <= negligible) & ~np.isinf(outcome)
            error = np.where(is_changed, np.nan, error)
        return Sample(value, error)

    def tied(self, a: Sample, b: Sample) -> Array:
        """Where rounding may decide whether two values are equal. Noise itself would never make them so."""
        reach = sum(np.abs(each.errors()) * (1.001 if each.is_discrete else PROBE) for each in (a, b))
        return self._befalls((np.abs(a.value - b.value) <= reach) & (reach > 0) & ~are_copies(a, b))

    def tips(self, may: Array, rises: Array) -> Array:
        """Which masks tip. Half do in a calm run, and in an even one those of one direction, lest they cancel."""
        if self._is_even:
            return np.asarray(may & (rises == self._is_fourth))
        return np.asarray(may & (self.scatter(may.shape) > 0) if self._is_calm else may)

    def either(self, untipped: Array, tipped: Array) -> Array:
        """The errors of a branch that tips: mostly the larger. If a row shares that, it cancels, so some runs mix."""
        if self._is_even and not self._is_fourth:
            return np.where(self.scatter(tipped.shape) > 0, untipped, tipped)
        return larger(untipped, tipped)

    def one_sided(self, x: Sample) -> Sample:
        """In an even run, with all large errors in one direction. Jumps both ways would cancel in a sort."""
        if not self._is_even or x.error is None:
            return x
        return Sample(x.value, np.where(x.may_be_zero(), self._direction * np.abs(x.error), x.error))

    def _befalls(self, may: Array) -> Array:
        """Where something that may happen does: in an odd run to half of those elements, and in a calm one to none."""
        if self._is_even or self._is_own:
            return np.asarray(may)
        return np.asarray(may & (not self._is_calm and self.scatter(np.shape(may)) > 0))

    def _relative(self, value: Array, largest_share: float, *, leans: bool) -> Array:
        noise = self.dither(value, SPREAD * largest_share)
        if leans:
            noise += self._direction * SPREAD * largest_share
        noise *= value
        return noise


@functools.cache
def _pool() -> Floats:
    return np.random.default_rng(0).uniform(-UNIFORM, UNIFORM, 2 * _POOL)
