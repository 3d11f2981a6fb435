"""The failure that a mismatch becomes: its figures, and the patterns that hold for every wrong element.

A pattern says where the tensor is wrong, such as in its last column, or how, such as by a constant factor. A false one
would send the reader astray. So each is tried on all wrong elements, and most are named only if those are too many to
fit it by chance. Nothing here changes a verdict.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..case import attempt
from ..model.enums import FailureKind
from ..model.records import Failure
from ..model.spans import ValueSpan
from .comparison import chunks
from .elements import Array, bits, is_float, is_integer, steps_between, widened
from .inputs import Inputs, in_full, inputs_at, lined_up, spans_of
from .mismatch import Mismatch, largest_error, picture
from .outputs import OutputHistory

_AXES = ("column", "row", "channel", "batch")  # from the last
_WIDEST_BORDER = 4
_MOST_BY_ROUNDING = 0.25  # of the reference
_CHANCE_OF_A_FALSE_PATTERN = 1e-3
_SCANNED_AT_ONCE = 4096
_FURTHEST_STRAY_READ = 4096  # in elements, for a NaN to be traced
_FEWEST_FOR_A_LAW = 4  # fewer wrong values fit a factor or a shift by chance


@np.errstate(all="ignore")  # whatever the case has set
def explained_mismatch(
    mismatch: Mismatch,
    compared: int,
    shape: tuple[int, ...],
    fraction: float,
    history: OutputHistory | None,
    lessons: Sequence[str],
    inputs: Inputs,
) -> Failure:
    """The failure, with its text and its picture.

    `shape` is that of the whole reference, and `fraction` of the compared elements were allowed to differ.
    """
    count, never_written, dtype = mismatch.count, mismatch.never_written, mismatch.target.dtype
    lines = [f"{count:,} of {compared:,} elements differ ({100 * count / compared:.3g}%) in {dtype}{list(shape)}."]
    if attempt.active().stress.trial and (news := lost_finiteness(mismatch)):
        lines.insert(0, f"{news} where the reference is finite.")
    if computed := min(history.computed_from_poison, never_written) if history else 0:
        lines.append(
            f"In {computed:,} of them the kernel has computed from its unset output: it reads an element before it "
            "sets it. If that is meant, pass inout(array)."
        )
    if never_written > computed:
        lines.append(f"{never_written - computed:,} of them were never written: they still hold the output's poison.")
    if fields := mismatch.wrong_fields():
        lines.append(f"Fields that differ: {', '.join(fields)}.")
    patterns = place_patterns(mismatch)
    spans = list(_spans(mismatch, shape, inputs))
    if patterns:  # one value throughout may just be that of a constant row
        spans = [replace(span, has_place=True, is_telling=span.is_telling and span.low < span.high) for span in spans]
    simplest = min((span for span in spans if span.is_telling), key=lambda span: span.simplicity, default=None)
    if not never_written:  # poison follows no law
        patterns += value_patterns(mismatch)
    if simplest:
        patterns.append(f"all where {simplest}")
    if patterns:
        lines.append(f"Pattern: {'; '.join(patterns)}.")
    lines += _nan_from_guard_band(mismatch) or ([] if mismatch.not_finite == count else lessons)
    allowance = f", and {100 * fraction:g}% may differ" if fraction else ""
    first = int(mismatch.wrong.argmax())
    for title, flat_index in ("First", first), ("Worst", mismatch.worst):
        lines.append(f"{title} {mismatch.element(flat_index)}")
        if inputs.arrays and (title == "First" or flat_index != first):
            lines.append(f"  where {inputs_at(mismatch.index_of(flat_index), shape, inputs)}")
    lines.append(f"Tolerance: {mismatch.tolerance or 'none (exact)'}{allowance}")
    error = None if never_written else largest_error(mismatch.target, mismatch.reference, mismatch.wrong)
    if mismatch.tolerance is None and error is not None and error <= _MOST_BY_ROUNDING:
        lines.append("To allow for rounding, compute the reference from tracked(...) inputs, or give a tolerance.")
    if attempt.active().settings.prints_inputs:
        lines += itertools.starmap(in_full, inputs.arrays.items())
    kind = FailureKind.NEVER_WRITTEN if never_written else FailureKind.MISMATCH
    failure = Failure(kind, "\n".join(lines), spans=spans, error=error)
    if attempt.active().is_next_failure_shown:
        failure.picture = picture(mismatch, f"{_caption(mismatch, computed)}, of {compared:,}")
    return failure


def _caption(mismatch: Mismatch, computed_from_poison: int) -> str:
    counts = {
        "never written": mismatch.never_written - computed_from_poison,
        "computed from unset memory": computed_from_poison,
        "NaN or infinite": mismatch.not_finite,
    }
    counts["otherwise wrong" if any(counts.values()) else "wrong"] = mismatch.count - sum(counts.values())
    return ", ".join(f"{number:,} {words}" for words, number in counts.items() if number)


def _spans(mismatch: Mismatch, shape: tuple[int, ...], inputs: Inputs) -> Iterator[ValueSpan]:
    corners = zip(mismatch.origin, mismatch.wrong.shape, strict=True)
    region: Any = (*(slice(start, start + extent) for start, extent in corners), ...)
    for name, values in lined_up(inputs, shape):
        yield from spans_of(
            name, values[region], mismatch.wrong, mismatch.mask, values.size // inputs.arrays[name].size
        )


def _nan_from_guard_band(mismatch: Mismatch) -> list[str]:
    """A guard band's NaNs differ in their last bits, and a CPU's arithmetic passes those on.

    All bands repeat one table from different places, so the nearest edge is taken for the source.
    """
    found = mismatch.target.flat[mismatch.worst : mismatch.worst + 1]
    if mismatch.never_written or not (is_float(found.dtype) and np.isnan(found[0])):
        return []
    distances: dict[str, int] = {}
    for name, kernel, period, edge, has_padding in attempt.active().trail.guard_bands:
        if period.dtype == found.dtype:
            payload = (1 << (np.finfo(found.dtype).nmant - 1)) - 1
            if bits(found)[0] & payload == payload:  # NVIDIA's GPUs give that NaN for any other
                return []
            places = np.flatnonzero(bits(period) & payload == bits(found)[0] & payload)
            behind = f"past the end{' or the padding' if has_padding else ''} of `{name}` in {kernel}"
            before = f"before the start of `{name}` in {kernel}"
            for words, steps in (behind, places - edge), (before, edge - 1 - places):
                distances[words] = int((steps % len(period)).min(initial=distances.get(words, len(period))))
    nearest = min(distances.values(), default=math.inf)
    if nearest > _FURTHEST_STRAY_READ:
        return []
    sources = [words for words in sorted(distances, key=distances.__getitem__) if distances[words] <= 8 * nearest]
    return [f"This NaN comes from {', or from '.join(sources)}, which reads outside its arrays."]


# Where a tensor is wrong.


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
    """Whether scattered errors would hardly all fall into this share of the tensor."""
    return share**mismatch.count < _CHANCE_OF_A_FALSE_PATTERN


def _reach(flags: Array, axis: int) -> tuple[int, int]:
    """The first and the last index along `axis` at which any flag is set."""
    if flags.size == flags.shape[axis]:
        along_axis = flags.reshape(-1)  # which may be long, and so is not copied
    else:
        along_axis = np.asarray(flags.any(axis=tuple(other for other in range(flags.ndim) if other != axis)))
    return int(along_axis.argmax()), _last_set(along_axis)


def _last_set(flags: Array) -> int:
    """The index of the last flag that is set. It looks a piece at a time, since `argmax` would copy them all."""
    end = len(flags)
    while end > _SCANNED_AT_ONCE and not flags[end - _SCANNED_AT_ONCE : end].any():
        end -= _SCANNED_AT_ONCE
    start = max(end - _SCANNED_AT_ONCE, 0)
    return start + int(np.flatnonzero(flags[start:end])[-1])


# How its values are wrong.


def value_patterns(mismatch: Mismatch) -> list[str]:
    """The first law that the wrong values follow, if there is one."""
    if not (is_integer(mismatch.target.dtype) or is_float(mismatch.target.dtype)):
        return []
    laws = _added_to_poison, _transposed, _channels_last, _shifted, _not_finite, _one_step_off, _zero, _linear
    for law in laws:
        if text := law(mismatch):
            return [text]
    return []


def lost_finiteness(mismatch: Mismatch) -> str | None:
    """What some wrong elements have in place of a finite number, if that is NaN or infinity."""
    if is_float(mismatch.target.dtype) and not mismatch.never_written:
        for name, is_special in ("NaN", np.isnan), ("Infinity", np.isinf):
            pieces = chunks(mismatch.wrong, mismatch.target, mismatch.reference)
            if any((wrong & is_special(found) & np.isfinite(wanted)).any() for _, (wrong, found, wanted) in pieces):
                return name
    return None


def _added_to_poison(mismatch: Mismatch) -> str | None:
    """A sum into an output that was never set. It shows in integers, which start as noise; a NaN hides it."""
    if mismatch.poison is None or not is_integer(mismatch.target.dtype):
        return None
    if mismatch.count * mismatch.target.itemsize < _FEWEST_FOR_A_LAW:
        return None
    pieces = chunks(mismatch.wrong, mismatch.target, mismatch.reference, mismatch.poison)
    if all((target - poison == reference)[wrong].all() for _, (wrong, target, reference, poison) in pieces):
        return "every wrong element was computed from its unset output: it is the reference plus the output's poison"
    return None


def _transposed(mismatch: Mismatch) -> str | None:
    target, reference = mismatch.target, mismatch.reference
    if target.ndim < 2 or mismatch.count < 2:
        return None
    swapped_shape = reference.swapaxes(-1, -2).shape
    is_written_swapped = mismatch.would_match(target.reshape(swapped_shape), lambda array: array.swapaxes(-1, -2))
    if is_written_swapped or mismatch.would_match(target.swapaxes(-1, -2), lambda array: array.reshape(swapped_shape)):
        return "the target is the reference transposed"
    return None


def _channels_last(mismatch: Mismatch) -> str | None:
    if mismatch.target.ndim < 3 or mismatch.count < _FEWEST_FOR_A_LAW:
        return None
    shape = np.moveaxis(mismatch.reference, -3, -1).shape
    if mismatch.would_match(mismatch.target.reshape(shape), lambda array: np.moveaxis(array, -3, -1)):
        return "the target is the reference transposed to channels last"
    return None


def _shifted(mismatch: Mismatch) -> str | None:
    for axis in range(mismatch.target.ndim):
        outer_axes = (slice(None),) * axis
        but_last, but_first = (*outer_axes, slice(-1)), (*outer_axes, slice(1, None))
        for here, there, neighbour in (but_last, but_first, "next"), (but_first, but_last, "previous"):
            is_telling = np.count_nonzero(mismatch.wrong[here]) >= _FEWEST_FOR_A_LAW
            if is_telling and mismatch.would_match(mismatch.target[here], operator.itemgetter(there)):
                return f"the target is shifted by one along axis {axis}: each element has the {neighbour} one's value"
    return None


def _not_finite(mismatch: Mismatch) -> str | None:
    if _always(mismatch, lambda target, _: np.isnan(widened(target))):
        return "every wrong element is NaN"
    if _always(mismatch, lambda target, _: np.isinf(widened(target))):
        return "every wrong element is infinite"
    return None


def _one_step_off(mismatch: Mismatch) -> str | None:
    if mismatch.target.itemsize > 8:  # extended precision, whose steps cannot be counted
        return None
    if not _always(mismatch, lambda target, reference: steps_between(target, reference) == 1):
        return None
    text = "every wrong element is off by one step"
    if _always(mismatch, np.less):
        return f"{text}, always too low"
    if _always(mismatch, np.greater):
        return f"{text}, always too high"
    return text


def _zero(mismatch: Mismatch) -> str | None:
    if mismatch.count >= _FEWEST_FOR_A_LAW and _always(mismatch, lambda target, _: target == 0):
        return "every wrong element is 0"
    return None


def _linear(mismatch: Mismatch) -> str | None:
    """A constant factor or offset. The worst element gives both, which are then tried on all the others."""
    if mismatch.count < _FEWEST_FOR_A_LAW:
        return None
    worst_target = float(mismatch.target.flat[mismatch.worst])
    worst_reference = float(mismatch.reference.flat[mismatch.worst])
    if _always(mismatch, lambda _, reference: widened(reference) == worst_reference):
        return None  # one pair of values fits any law
    factor = worst_target / worst_reference if worst_reference else math.nan
    offset = worst_target - worst_reference
    slack = _slack(mismatch.target)

    def is_scaled(target: Array, reference: Array) -> Array:
        return np.isclose(widened(target), factor * widened(reference), rtol=slack, atol=0)

    def is_moved(target: Array, reference: Array) -> Array:
        return np.isclose(widened(target) - widened(reference), offset, rtol=8 * slack, atol=0)

    if abs(factor - 1) > 8 * slack and _always(mismatch, is_scaled):
        return f"every wrong element is the reference times a constant factor, {factor:.4g}"
    if _always(mismatch, is_moved):
        return f"every wrong element is the reference plus a constant, {offset:.4g}"
    return None


def _always(mismatch: Mismatch, holds: Callable[[Array, Array], Array]) -> bool:
    """Whether `holds(target, reference)` is true of every wrong element."""
    pieces = chunks(mismatch.wrong, mismatch.target, mismatch.reference)
    return all(holds(target[wrong], reference[wrong]).all() for _, (wrong, target, reference) in pieces)


def _slack(values: Array) -> float:
    """The relative error that rounding may have added to a law."""
    if not is_float(values.dtype):
        return 1e-9
    return {"float16": 0.004, "bfloat16": 0.02}.get(values.dtype.name, 1e-4)
