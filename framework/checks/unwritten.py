"""What a kernel has not written.

An element that holds its poison after a launch was either left alone, or was written with those very bits. The second
happens: a copy of all float16 patterns has the poison among them, and one byte in 256 equals its noise. Where that
could be so, the case notes a *doubt*, and is run again with other poison. Only what holds the poison of both runs was
never written.
"""

from typing import Any

import numpy as np

from .. import attempt
from ..enums import FailureKind
from .call_site import callers_place
from .elements import Array, bits, is_float, parts_of
from .history import history_of, owner_of
from .operands import DeviceTensor
from .poison import has_marked_nan, is_marked, poison, swap_poison

_MOST_AWAITED_BYTES = 1 << 25
_ADVICE = "Validate it. If the kernel need not write it, make it with scratch(...)."


def await_writing(output: Array | DeviceTensor, where: str = "") -> None:
    """The case fails if it ends with this output wholly unwritten, and never validated."""
    state, history = attempt.active(), history_of(output)
    if not (history and attempt.is_in_case()) or history.poison_seed is None or history.is_scratch or history.was_seen:
        return
    if state.awaited_bytes > _MOST_AWAITED_BYTES:  # or a loop would keep all of its outputs alive
        state.awaited = {key: entry for key, entry in state.awaited.items() if _is_untouched(entry[0])}
        state.awaited_bytes = 0
    state.awaited.setdefault(id(history), (output, where or callers_place()))
    state.awaited_bytes += output.nbytes if isinstance(output, np.ndarray) else 0


def note_seen(value: object) -> None:
    """`validate` has been given this, or a view of it."""
    if history := history_of(value):
        history.was_seen = True
        attempt.active().awaited.pop(id(history), None)


def check_outputs_were_written() -> None:
    """When a case ends."""
    state = attempt.active()
    for output, where in state.awaited.values():
        history = history_of(output)
        assert history
        if _is_untouched(output):
            values = _values_of(output)
            state.has_doubt |= history.was_launched and not is_float(values.dtype)
            text = f"Nothing has written to this output, {values.dtype}{list(values.shape)}, and no validate saw it."
            attempt.fail_empty_check(FailureKind.UNWRITTEN_OUTPUT, f"{text} {_ADVICE}", where)
    state.awaited.clear()


def note_suspects(target: Array, reference: Array) -> None:
    """For a comparison that finds poison in `target`. Where the reference is NaN, the kernel may have written it."""
    if not has_marked_nan(target.dtype):
        return
    state, key, marked = attempt.active(), (callers_place(), target.shape), is_marked(target)
    state.suspects[key] = marked | state.suspects.get(key, False)
    state.has_doubt |= bool(np.isnan(reference[marked]).any())


def with_doubts_settled(target: Array) -> Array:
    """In the second run: a copy in which the usual poison marks just the elements that neither run has written."""
    earlier = attempt.active().earlier_suspects
    if earlier is None or not has_marked_nan(target.dtype):
        return target
    settled, swapped = np.array(target), np.array(target)
    swap_poison(swapped)
    is_unwritten = is_marked(swapped) & earlier.get((callers_place(), target.shape), False)
    np.copyto(bits(settled), bits(swapped), where=is_unwritten | is_marked(target))
    return settled


def start_with_poison(values: Array) -> None:
    """For an output that has just been filled with the usual poison."""
    if attempt.active().earlier_suspects is not None:
        swap_poison(values)


def _values_of(output: Array | DeviceTensor) -> Array:
    return output.peek() if isinstance(output, DeviceTensor) else np.asarray(owner_of(output))


def _is_untouched(output: Any) -> bool:
    history, values = history_of(output), _values_of(output)
    if not (history and history.poison_seed is not None and values.size):
        return False
    first = values[(slice(1),) * values.ndim or ...]  # which nearly always decides it
    return all(_is_poison(part, history.poison_seed) for part in (first, values))


def _is_poison(values: Array, seed: int) -> bool:
    expected = poison(values.shape, values.dtype, seed)
    start_with_poison(expected)
    pairs = zip(parts_of(values) or [values], parts_of(expected) or [expected], strict=True)  # a struct has gaps
    return all(found.tobytes() == wanted.tobytes() for found, wanted in pairs)
