"""An output: the poison that it starts with, what has happened to it, and what no kernel has written in it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..case import attempt
from ..model.arithmetic import Arithmetic
from ..model.enums import FailureKind
from .call_site import callers_place
from .elements import Array, bits, in_any_part, is_float, is_number, parts_of, width_of

# What an output holds before a kernel runs, so that an element that it never writes is recognised.

# Quiet NaNs with payloads that no arithmetic produces, unless its inputs have them.
_NAN_BITS = {"float16": 0x7EA5, "bfloat16": 0x7FE5, "float32": 0x7FC5A5A5, "float64": 0x7FF85A5A5A5A5A5A}
_OTHER_PAYLOAD = 0x10  # the bit in which a second poison differs
_NO_VALUE = 0xA5  # for types that leave bits of their byte unused
POISON_PERIOD = 4099  # a prime, so the pattern lines up with no row length
_MOST_COPIED_BYTES = 1 << 18
_POOL_BYTES = 1 << 18


def fill_with_poison(array: Array, seed: int) -> None:
    """A mark that is no value, if the type has room for one. Otherwise a NaN, or else noise that follows the seed."""
    if parts := parts_of(array):
        for number, part in enumerate(parts):
            fill_with_poison(part, seed + number * POISON_PERIOD)
    elif mark := _mark(array.dtype):
        bits(array)[...] = mark
    elif is_float(array.dtype):
        array[...] = -np.nan  # hardware makes the positive one
    else:
        _repeat_into(array, noise(POISON_PERIOD * array.itemsize, seed).view(array.dtype))


def poison(shape: tuple[int, ...], dtype: np.dtype[Any], seed: int) -> Array:
    array = np.zeros(shape, dtype)
    fill_with_poison(array, seed)
    return array


def is_marked(values: Array) -> Array:
    """Where the values are the poison of a type that has a mark."""
    if parts_of(values):
        return in_any_part(is_marked, values)
    if mark := _mark(values.dtype):
        found: Array = bits(values) == mark
        return found
    return np.zeros(values.shape, bool)


@functools.cache
def has_marked_nan(dtype: np.dtype[Any]) -> bool:
    return is_float(dtype) and dtype.name in _NAN_BITS


def swap_poison(values: Array) -> None:
    """Turn a NaN that is poison into another NaN, and that one into poison."""
    if has_marked_nan(values.dtype):
        found, mark = bits(values), _NAN_BITS[values.dtype.name]
        found[(found == mark) | (found == mark ^ _OTHER_PAYLOAD)] ^= _OTHER_PAYLOAD


@functools.cache
def can_equal_when_marked(dtype: np.dtype[Any]) -> bool:
    """A NaN is unequal to everything, but NumPy takes the other marks for some value."""
    return dtype.names is not None or _mark(dtype) == _NO_VALUE


def noise(size: int, seed: int) -> Array:
    """`size` random bytes. Cheap, for it is a slice of one pool."""
    start = seed % (_POOL_BYTES // 2)
    return _pool()[start : start + size] if size <= _POOL_BYTES // 2 else np.resize(_pool()[start:], size)


def _repeat_into(array: Array, period: Array) -> None:
    if not array.flags.c_contiguous:
        if array.nbytes > _MOST_COPIED_BYTES:
            array.flat[:] = period  # many times slower, but it needs no copy
        else:
            _repeat_into(dense := np.empty(array.shape, array.dtype), period)
            array[...] = dense
        return
    elements, whole = array.reshape(-1), array.size - array.size % len(period)
    elements[:whole].reshape(-1, len(period))[...] = period
    elements[whole:] = period[: array.size - whole]


@functools.cache
def _mark(dtype: np.dtype[Any]) -> int | None:
    return _NO_VALUE if is_number(dtype) and width_of(dtype) < 8 else _NAN_BITS.get(dtype.name)


@functools.cache
def _pool() -> Array:
    """No byte equals its neighbour, so the noise of the next seed differs everywhere."""
    return np.cumsum(np.random.default_rng(0).integers(1, 256, _POOL_BYTES, np.uint8), dtype=np.uint8)


# What has happened to an output so far.


@dataclass
class OutputHistory:
    poison_seed: int | None = None  # set if it started as poison
    is_scratch: bool = False  # the kernel need not write it
    launches: int = 0
    arithmetic: Arithmetic = Arithmetic.STRICT  # of the launches that have written it
    # The further liberties of earlier launches that may have made the inputs of those, by the inputs' fingerprints.
    inherited: dict[object, Arithmetic] = field(default_factory=dict)
    was_seen: bool = False  # by `validate`, at any time
    was_validated: bool = False  # or copied, to be compared later
    is_stale: bool = False  # it was validated, and the launches since then have changed nothing in it
    computed_from_poison: int = 0  # elements, if that is traced
    first_values: Array | None = None  # only of one that cases share

    @property
    def is_shared(self) -> bool:
        return self.first_values is not None

    @property
    def was_launched(self) -> bool:
        return self.launches > 0

    def arithmetic_since(self, inputs: Container[object] = ()) -> Arithmetic:
        """That of a formula which starts from arrays with these fingerprints."""
        earlier = (arithmetic for source, arithmetic in self.inherited.items() if source not in inputs)
        return functools.reduce(Arithmetic.__or__, earlier, self.arithmetic)

    def note_launch(self, has_changed: bool, arithmetic: Arithmetic) -> None:
        self.launches += 1
        self.arithmetic |= arithmetic
        self.is_stale = self.was_validated and not has_changed
        self.was_validated &= not has_changed


class DeviceTensor(ABC):
    """What `validate` needs of a backend's tensor."""

    launch_history: OutputHistory

    @abstractmethod
    def peek(self) -> Array:
        """The values in logical NCHW order, without padding. The next launch may change them."""


def owner_of(array: Array) -> Array:
    """The array whose memory this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def history_of(value: object) -> OutputHistory | None:
    """Views share the history of their output."""
    return getattr(owner_of(value) if isinstance(value, np.ndarray) else value, "launch_history", None)


def original_of(value: object) -> Array | None:
    """The output that this is a copy of, unless a launch or anything else has come between."""
    original, launches = getattr(value, "copy_of", None) or (None, 0)
    is_current = (history := history_of(original)) and history.launches == launches
    return original if is_current and np.array_equal(np.asarray(value), np.asarray(original), equal_nan=True) else None


_shared: WeakValueDictionary[int, Array] = WeakValueDictionary()


def share_between_cases(output: Array) -> None:
    """For an output that is made outside any case."""
    _shared[id(output)] = output


def shared_outputs() -> list[Array]:
    return list(_shared.values()) if _shared else []  # a shortcut, since this runs for every case


def renew_shared_outputs() -> None:
    """Each case finds them as the suites' import has left them."""
    for output in shared_outputs():
        history = history_of(output)
        assert history
        history.was_seen = history.was_validated = history.is_stale = False
        history.launches = history.computed_from_poison = 0
        history.arithmetic, history.inherited = Arithmetic.STRICT, {}
        if history.first_values is None:
            history.first_values = np.array(output)
        elif output.flags.writeable:
            output[...] = history.first_values.reshape(output.shape)


# What a kernel has not written.
#
# An element that holds its poison after a launch was either left alone, or was written with those very bits. The second
# happens: a copy of all float16 patterns has the poison among them, and one byte in 256 equals its noise. Where that
# could be so, the case notes a *doubt*, and is run again with other poison. Only what holds the poison of both runs was
# never written.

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
