"""Where a tensor is wrong. Each statement holds for every wrong element."""

import numpy as np

from .elements import Array
from .mismatch import Mismatch

_AXES = ("column", "row", "channel", "batch")  # from the last
_WIDEST_BORDER = 4
_CHANCE_OF_A_FALSE_PATTERN = 1e-3
_SCANNED_AT_ONCE = 4096


def place_patterns(mismatch: Mismatch) -> list[str]:
    if slabs := [slab for axis in range(mismatch.wrong.ndim) if (slab := _slab(mismatch, axis))]:
        return slabs
    border = _border(mismatch)
    return [border] if border else []


def _slab(mismatch: Mismatch, axis: int) -> str | None:
    """The range along `axis` that holds all errors, if that is telling."""
    wrong, extent = mismatch.wrong, mismatch.wrong.shape[axis]
    first, last = _reach(wrong, axis)
    width = last - first + 1
    is_all_that_was_compared = mismatch.mask is not None and _reach(mismatch.mask, axis) == (first, last)
    if width == extent or is_all_that_was_compared:
        return None
    is_all_wrong = mismatch.count * extent == width * wrong.size
    is_at_an_end = first == 0 or last == extent - 1
    if not (_is_unlikely(width / extent, mismatch) or (is_all_wrong and is_at_an_end)):
        return None

    noun = _noun(wrong.ndim, axis)
    nouns = f"{noun}es" if noun.endswith("ch") else f"{noun}s"
    end = "first" if first == 0 else "last"
    which_axis = f" (axis {axis})" if wrong.ndim > 2 else ""
    origin = mismatch.origin[axis]
    if width == 1 and is_at_an_end and axis >= wrong.ndim - 2:  # channels and batches go by their numbers
        return f"only the {end} {noun}{which_axis} is wrong"
    if width == 1:
        return f"only {noun} {origin + first}{which_axis} is wrong"
    if is_at_an_end and (width <= extent / 2 or is_all_wrong):
        return f"only the {end} {width} {nouns}{which_axis} are wrong"
    if is_all_wrong:
        return f"only {nouns} {origin + first} to {origin + last}{which_axis} are wrong"
    return None


def _border(mismatch: Mismatch) -> str | None:
    """The narrowest border that holds all errors."""
    if mismatch.wrong.ndim < 2:
        return None
    for width in range(1, _WIDEST_BORDER + 1):
        inside = np.s_[..., width:-width, width:-width]
        if mismatch.mask is not None and not mismatch.mask[inside].any():
            return None
        wrong_inside = mismatch.wrong[inside]
        if wrong_inside.size and not wrong_inside.any():
            is_telling = _is_unlikely(1 - wrong_inside.size / mismatch.wrong.size, mismatch)
            return f"only the border is wrong, {width} wide" if is_telling else None
    return None


def _noun(ndim: int, axis: int) -> str:
    if ndim == 1:
        return "element"
    from_the_last = ndim - 1 - axis
    return _AXES[from_the_last] if from_the_last < len(_AXES) else "slice"


def _is_unlikely(share: float, mismatch: Mismatch) -> bool:
    """That scattered errors would all fall into this share of the tensor."""
    return share**mismatch.count < _CHANCE_OF_A_FALSE_PATTERN


def _reach(flags: Array, axis: int) -> tuple[int, int]:
    """The first and the last index along `axis` at which any flag is set."""
    if flags.size == flags.shape[axis]:
        along_axis = flags.reshape(-1)  # which may be long, and so is not copied
    else:
        along_axis = np.asarray(flags.any(axis=tuple(other for other in range(flags.ndim) if other != axis)))
    return int(along_axis.argmax()), _last_set(along_axis)


def _last_set(flags: Array) -> int:
    """A piece at a time, since `argmax` would copy the whole reversed array."""
    end = len(flags)
    while end > _SCANNED_AT_ONCE and not flags[end - _SCANNED_AT_ONCE : end].any():
        end -= _SCANNED_AT_ONCE
    start = max(end - _SCANNED_AT_ONCE, 0)
    return start + int(np.flatnonzero(flags[start:end])[-1])
