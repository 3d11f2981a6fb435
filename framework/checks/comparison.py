"""Compare two arrays of one shape and type, a piece at a time, so that little memory is needed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .elements import Array, Floats, distance, is_number, widened
from .poison import is_poison_nan
from .tolerance import Tolerance

_CHUNK = 1 << 15


@dataclass
class Comparison:
    compared: int
    wrong: Array | None = None  # true where an element mismatches; None if none does
    worst: int = -1  # the flat index of the element that is furthest from its reference, for what is allowed
    usage: float = 0.0  # how far that is: a share of the tolerance, or the difference if there is no tolerance


def compare(target: Array, reference: Array, tolerance: Tolerance | None, mask: Array | None = None) -> Comparison:
    comparison = Comparison(reference.size if mask is None else int(np.count_nonzero(mask)))
    arrays = (target, reference) if mask is None else (target, reference, mask)
    with np.errstate(all="ignore"):
        for start, (targets, references, *selected) in chunks(*arrays):
            differs = targets != references
            if selected:
                differs &= selected[0]
            if not differs.any():
                continue
            positions = np.flatnonzero(differs)
            usage = _usage(targets[positions], references[positions], tolerance)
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
    """Quick when they do not match."""
    return all(compare(left, right, tolerance).wrong is None for _, (left, right) in chunks(target, reference))


def chunks(*arrays: Array) -> Iterator[tuple[int, tuple[Array, ...]]]:
    """Matching flat pieces of two or more arrays, each with the flat index at which it starts."""
    start = 0
    flags = ("external_loop", "buffered", "zerosize_ok", "refs_ok")
    for pieces in np.nditer(arrays, flags, order="C", buffersize=_CHUNK):  # type: ignore[call-overload]
        yield start, pieces
        start += len(pieces[0])


def _usage(target: Array, reference: Array, tolerance: Tolerance | None) -> Floats:
    """For elements that are not equal. NaN matches only NaN, and an infinity only itself."""
    if not is_number(target.dtype):
        return np.full(target.shape, np.inf)
    if tolerance:
        usage = tolerance._usage(target, reference)
    else:  # never 0, though extended precision can differ by less than a float64 shows
        usage = np.maximum(distance(target, reference), np.finfo(np.float64).smallest_subnormal)
    if target.dtype.kind not in "biu":
        targets, references = widened(target), widened(reference)
        usage[np.isnan(usage) | ~(np.isfinite(targets) & np.isfinite(references))] = np.inf
        usage[np.isnan(targets) & np.isnan(references) & ~is_poison_nan(target) & ~is_poison_nan(reference)] = 0
    return usage
