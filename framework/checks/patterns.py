"""Where and how a tensor is wrong. Each statement holds for every wrong element."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from .comparison import chunks, is_match
from .elements import Array, is_float, is_integer, steps_between, widened
from .mismatch import Mismatch

_AXES = ("column", "row", "channel", "batch")  # from the last
_WIDEST_BORDER = 4
_FEWEST_FOR_A_LAW = 4  # fewer wrong values fit a factor or a shift by chance


def describe(mismatch: Mismatch, with_values: bool) -> list[str]:
    with np.errstate(all="ignore"):
        found = list(_slabs(mismatch)) or list(_border(mismatch))
        if with_values and (is_integer(mismatch.target.dtype) or is_float(mismatch.target.dtype)):
            found += [text] if (text := _rearrangement(mismatch) or _values(mismatch)) else []
    return found


def _is_unlikely(share: float, mismatch: Mismatch) -> bool:
    """That scattered errors would all fall into this share of the tensor."""
    return share**mismatch.count < 1e-3


def _slabs(mismatch: Mismatch) -> Iterator[str]:
    wrong = mismatch.wrong
    for axis, extent in enumerate(wrong.shape):
        first, last = _reach(wrong, axis)
        if mismatch.mask is not None and _reach(mismatch.mask, axis) == (first, last):
            continue  # nothing else was compared
        width = last - first + 1
        is_filled = mismatch.count * extent == width * wrong.size
        is_at_an_end = first == 0 or last == extent - 1
        if width == extent or not (_is_unlikely(width / extent, mismatch) or (is_filled and is_at_an_end)):
            continue
        noun = "element" if wrong.ndim == 1 else _AXES[wrong.ndim - 1 - axis] if wrong.ndim - axis <= 4 else "slice"
        nouns, start = f"{noun}es" if noun == "batch" else f"{noun}s", mismatch.origin[axis]
        place = f" (axis {axis})" if wrong.ndim > 2 else ""
        if width == 1 and not (is_at_an_end and noun in ("element", "column", "row")):
            yield f"only {noun} {start + first}{place} is wrong"
        elif is_at_an_end and width == 1:
            yield f"only the {'first' if first == 0 else 'last'} {noun}{place} is wrong"
        elif is_at_an_end and (width <= extent / 2 or is_filled):
            yield f"only the {'first' if first == 0 else 'last'} {width} {nouns}{place} are wrong"
        elif is_filled:
            yield f"only {nouns} {start + first} to {start + last}{place} are wrong"


def _reach(wrong: Array, axis: int) -> tuple[int, int]:
    """The first and the last index along `axis` that has a wrong element. A long axis is not copied."""
    others = tuple(other for other in range(wrong.ndim) if other != axis)
    touched = wrong.reshape(-1) if wrong.size == wrong.shape[axis] else np.asarray(wrong.any(axis=others))
    start = next(start for start in range((len(touched) - 1) & -4096, -1, -4096) if touched[start : start + 4096].any())
    return int(touched.argmax()), start + int(np.flatnonzero(touched[start : start + 4096])[-1])


def _border(mismatch: Mismatch) -> Iterator[str]:
    for width in range(1, _WIDEST_BORDER + 1) if mismatch.wrong.ndim > 1 else ():
        inside = mismatch.wrong[..., width:-width, width:-width]
        if mismatch.mask is not None and not mismatch.mask[..., width:-width, width:-width].any():
            return
        if inside.size and not inside.any():
            if _is_unlikely(1 - inside.size / mismatch.wrong.size, mismatch):
                yield f"only the border is wrong, {width} wide"
            return


def _rearrangement(mismatch: Mismatch) -> str | None:
    target, reference, tolerance = mismatch.target, mismatch.reference, mismatch.tolerance
    if target.ndim > 1 and mismatch.count > 1:
        shape = reference.swapaxes(-1, -2).shape
        pairs = (target.reshape(shape), reference.swapaxes(-1, -2)), (target.swapaxes(-1, -2), reference.reshape(shape))
        if any(is_match(left, right, tolerance) for left, right in pairs):
            return "the target is the reference transposed"
    if target.ndim > 2 and mismatch.count >= _FEWEST_FOR_A_LAW:
        channels_last = np.moveaxis(reference, -3, -1)
        if is_match(target.reshape(channels_last.shape), channels_last, tolerance):
            return "the target is the reference transposed to channels last"
    for axis in range(target.ndim):
        early, late = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        for here, there, neighbour in (early, late, "next"), (late, early, "previous"):
            is_telling = np.count_nonzero(mismatch.wrong[here]) >= _FEWEST_FOR_A_LAW
            if is_telling and is_match(target[here], reference[there], tolerance):
                return f"the target is shifted by one along axis {axis}: each element has the {neighbour} one's value"
    return None


def _values(mismatch: Mismatch) -> str | None:
    def always(holds: Callable[[Array, Array], Array]) -> bool:
        pieces = chunks(mismatch.wrong, mismatch.target, mismatch.reference)
        return all(holds(target[wrong], reference[wrong]).all() for _, (wrong, target, reference) in pieces)

    if always(lambda target, _: np.isnan(widened(target))):
        return "every wrong element is NaN"
    if always(lambda target, _: np.isinf(widened(target))):
        return "every wrong element is infinite"
    if mismatch.target.itemsize <= 8 and always(lambda target, reference: steps_between(target, reference) == 1):
        direction = " too low" * always(np.less) + " too high" * always(np.greater)
        return f"every wrong element is off by one step{f', always{direction}' * bool(direction)}"
    if mismatch.count < _FEWEST_FOR_A_LAW:
        return None
    if always(lambda target, _: target == 0):
        return "every wrong element is 0"
    worst_target, worst_reference = (
        float(array.flat[mismatch.worst]) for array in (mismatch.target, mismatch.reference)
    )
    if always(lambda _, reference: widened(reference) == worst_reference):
        return None  # one pair of values fits any law
    slack = _slack(mismatch.target)
    factor, offset = worst_target / (worst_reference or math.nan), worst_target - worst_reference
    if abs(factor - 1) > 8 * slack and always(lambda t, r: np.isclose(widened(t), factor * widened(r), slack, 0)):
        return f"every wrong element is the reference times a constant factor, {factor:.4g}"
    if always(lambda target, reference: np.isclose(widened(target) - widened(reference), offset, 8 * slack, 0)):
        return f"every wrong element is the reference plus a constant, {offset:.4g}"
    return None


def _slack(values: Array) -> float:
    """The relative error that rounding may have added to a law."""
    return {"float16": 0.004, "bfloat16": 0.02}.get(values.dtype.name, 1e-4 if is_float(values.dtype) else 1e-9)
