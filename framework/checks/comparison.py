"""Compare two arrays of one shape and type, a piece at a time, so that little memory is needed.

Only elements that differ, or may hold poison, are judged. Each gets a usage: its error as a share of what the tolerance
allows, or the plain difference if there is none. Poison has an infinite usage. So has a NaN or an infinity on one side
alone, unless a derived bound admits it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .elements import Array, Floats, distance, in_any_part, is_float, is_number, limits_of, parts_of
from .outputs import can_equal_when_marked, has_marked_nan, is_marked
from .tolerance import PerElement, Tolerance, alternatives, of_elements

_CHUNK = 1 << 15


@dataclass
class Comparison:
    """What `compare` has found."""

    compared: int
    wrong: Array | None = None  # true where an element mismatches; None if none does
    worst: int = -1  # the flat index of the element that is furthest from its reference, for what is allowed
    usage: float = 0.0  # how far that is: a share of the tolerance, or the difference if there is no tolerance
    nans: int = 0  # how many of the reference's compared elements are NaN


def compare(target: Array, reference: Array, tolerance: Tolerance | None, mask: Array | None = None) -> Comparison:
    comparison = Comparison(reference.size if mask is None else int(np.count_nonzero(mask)))
    arrays = (target, reference) if mask is None else (target, reference, mask)
    with np.errstate(all="ignore"):
        for start, (targets, references, *selected) in chunks(*arrays):
            differs = targets != references
            if can_equal_when_marked(target.dtype):
                differs |= is_marked(targets) | is_marked(references)
            if selected:
                differs &= selected[0]
            if not differs.any():
                continue
            positions = np.flatnonzero(differs)
            targets, references = targets[positions], references[positions]
            comparison.nans += int(np.count_nonzero(_is_nan(references)))
            usage = _usage(targets, references, at_flat_indices(tolerance, start + positions))
            worst = int(usage.argmax())
            if usage[worst] > comparison.usage:
                comparison.worst, comparison.usage = start + int(positions[worst]), float(usage[worst])
            limit = 1 if tolerance else 0
            if usage[worst] > limit:
                if comparison.wrong is None:
                    comparison.wrong = np.zeros(reference.shape, bool)
                comparison.wrong.reshape(-1)[start + positions[usage > limit]] = True
    return comparison


def is_match(target: Array, reference: Array, tolerance: Tolerance | None) -> bool:
    """Whether all elements match. It stops at the first piece that does not."""
    return all(
        compare(left, right, at_flat_indices(tolerance, slice(start, start + len(left)))).wrong is None
        for start, (left, right) in chunks(target, reference)
    )


def at_flat_indices(tolerance: Tolerance | None, indices: Array | slice) -> Tolerance | None:
    return of_elements(
        tolerance, lambda array: (array.reshape(-1) if array.flags.c_contiguous else array.flat)[indices]
    )


def chunks(*arrays: Array) -> Iterator[tuple[int, tuple[Array, ...]]]:
    """Matching flat pieces of two or more arrays, each with the flat index at which it starts."""
    start = 0
    flags = ("external_loop", "buffered", "zerosize_ok", "refs_ok")
    for pieces in np.nditer(arrays, flags, order="C", buffersize=_CHUNK):  # type: ignore[call-overload]
        yield start, pieces
        start += len(pieces[0])


def _usage(target: Array, reference: Array, tolerance: Tolerance | None) -> Floats:
    """The usage of elements that may differ. NaN matches only NaN, an infinity only itself, and poison nothing."""
    if target.dtype.names:
        fields = (_usage(target[name], reference[name], tolerance) for name in target.dtype.names)
        worst: Floats = np.max([usage.reshape(len(target), -1).max(axis=1, initial=0) for usage in fields], axis=0)
        return worst
    if not is_number(target.dtype):
        return np.where((target == reference) | ((target != target) & (reference != reference)), 0, np.inf)
    is_wrong = is_marked(target)
    if not has_marked_nan(reference.dtype):  # there it is a NaN like any other, which the inputs may have held
        is_wrong = is_wrong | is_marked(reference)
    if target.dtype.kind == "c" or is_float(target.dtype):
        found, target, reference = target, target.copy(), reference.copy()
        for ours, theirs in zip(parts_of(target) or [target], parts_of(reference) or [reference], strict=True):
            if (disagree := _settle_specials(ours, theirs)).any():
                is_wrong |= disagree & ~_is_admitted(found, tolerance)
    if tolerance:
        usage = tolerance.usage(target, reference)
    else:  # never 0, though extended precision can differ by less than a float64 shows
        usage = np.maximum(distance(target, reference), np.finfo(np.float64).smallest_subnormal)
    usage[np.isnan(usage)] = np.inf
    usage[target == reference] = 0
    usage[is_wrong] = np.inf
    return usage


def _settle_specials(target: Array, reference: Array) -> Array:
    """Where NaNs and infinities disagree. All are then made equal, so that a tolerance judges only the rest."""
    is_special = ~(np.isfinite(target) & np.isfinite(reference))
    if not is_special.any():
        return is_special
    disagree: Array = is_special & (target != reference) & ~(np.isnan(target) & np.isnan(reference))
    target[is_special] = reference[is_special] = limits_of(target.dtype).tiny
    return disagree


def _is_admitted(target: Array, tolerance: Tolerance | None) -> Array:
    verdicts = [part.admits(target) for part in alternatives(tolerance) if isinstance(part, PerElement)]
    return np.asarray(np.any(verdicts, axis=0))


def _is_nan(values: Array) -> Array:
    if parts_of(values):
        return in_any_part(_is_nan, values)
    return np.isnan(values) if is_float(values.dtype) else np.zeros(values.shape, bool)
