"""The quick way: how far each function carries the radii of its operands.

A rule takes the NumPy function, its values, and a `Ball` for each operand, of which one at least has a radius. Where
it cannot tell, it gives infinity or NaN.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...elements import Floats
from ..blocks import BLOCK_SIZE, blocks_of, part_of
from ..precision import Precision
from .enclosures import Ball, are_exact
from .span_rules import Function

BallRule = Callable[..., Floats]


def radius_of(
    function: Function, rule: BallRule, value: Floats, operands: Sequence[Ball], ulps: float, precision: Precision
) -> Floats | None:
    """The radius of the rounded result: what `rule` carries, and `ulps` more. None if it may overflow or be NaN."""
    error = ulps * precision.ulp
    tiny = precision.smallest_normal * (1 + 2 * error)  # below this, the error may lead to a subnormal
    is_exact = are_exact(*operands)
    radius = np.empty(value.shape)
    for values, radii, balls in _blocks(value, radius, operands):
        carried = None if is_exact else rule(function, values, *balls)
        np.abs(values, out=radii)
        if carried is not None:
            radii += carried
        if not radii.max(initial=0) * (1 + error) < precision.largest:
            return None
        is_small = (radii < tiny / error) & (radii > 0) if radii.min(initial=np.inf) < tiny / error else None
        radii *= error
        if is_small is not None:
            nearest_to_zero = np.abs(values) if carried is None else np.abs(values) - carried
            radii[is_small & (nearest_to_zero < tiny)] = tiny  # it may be flushed
        if carried is not None:
            radii += carried
    return radius


def total(function: Function, value: Floats, a: Ball, b: Ball) -> Floats:
    if a.radius is None or b.radius is None:
        return b.radii() if a.radius is None else a.radius
    return a.radius + b.radius


def product(function: Function, value: Floats, a: Ball, b: Ball) -> Floats:
    if a.radius is None:
        a, b = b, a
    carried = a.radii() * b.magnitude()
    if b.radius is not None:
        carried += np.abs(a.value) * b.radius
    return carried


def quotient(function: Function, value: Floats, a: Ball, b: Ball) -> Floats:
    if b.radius is None:
        return a.radii() / np.abs(b.value)
    carried = np.abs(value) * b.radius
    if a.radius is not None:
        carried += a.radius
    return carried / np.maximum(np.abs(b.value) - b.radius, 0)


def square(function: Function, value: Floats, x: Ball) -> Floats:
    return np.asarray((2 * np.abs(x.value) + x.radii()) * x.radii())


def gentle(function: Function, value: Floats, x: Ball) -> Floats:
    """For a slope of at most 1."""
    return x.radii()


def upper_end(function: Function, value: Floats, x: Ball) -> Floats:
    """For a function that rises ever more steeply."""
    return np.asarray(function(x.value + x.radii()) - value)


def inner_end(function: Function, value: Floats, x: Ball) -> Floats:
    """For an S-shaped function that is steepest at 0. The end towards 0 moves further, even if it lies beyond 0."""
    return np.asarray(np.abs(function(x.value - np.copysign(x.radii(), x.value)) - value))


def both_ends(function: Function, value: Floats, x: Ball) -> Floats:
    """For a function that is furthest from its value at one end of the ball."""
    above, below = function(x.value + x.radii()), function(x.value - x.radii())
    return np.asarray(np.maximum(np.abs(above - value), np.abs(below - value)))


def _blocks(value: Floats, radius: Floats, operands: Sequence[Ball]) -> Iterator[tuple[Floats, Floats, Sequence[Ball]]]:
    """Matching parts of the result and the operands."""
    if value.size <= BLOCK_SIZE:
        yield value, radius, operands
        return
    for block in blocks_of(value.shape):
        balls = [
            Ball(part_of(x.value, block), None if x.radius is None else part_of(x.radius, block), x.never_negative)
            for x in operands
        ]
        yield value[block], radius[block], balls
