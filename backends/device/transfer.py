"""The arguments of one call: bring them to the device, and afterwards check them and bring the outputs back.

Each array becomes a `Use`, which knows what the launch may do to it. A `Transfer` holds the uses of one call, and the
code under test runs in the block of `Transfer.of`, be it a `Kernel`, a `Function`, a `guarded` block or a replay.
"""

import functools
import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kerncheck.framework.case import attempt
from kerncheck.framework.case.launch_context import GuardBands, LaunchContext
from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.checks.elements import Array, bits, is_float, limits_of, width_of
from kerncheck.framework.checks.harsh_data import count_non_finite
from kerncheck.framework.checks.operands import fingerprint_of
from kerncheck.framework.checks.outputs import OutputHistory, await_writing, history_of, is_marked, owner_of, poison
from kerncheck.framework.host.process import in_launch
from kerncheck.framework.model.arithmetic import Arithmetic
from kerncheck.framework.model.conditions import Condition, Stress
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import DeviceLost, UsageError
from kerncheck.framework.model.records import Failure

from .arrays import Output, note_input, values_and_layout
from .launch import DeviceFault, IllegalAddress, MisalignedAddress
from .layout import Box, Layout
from .memory import Allocator, Buffer, Filler, Memory, Need, View, dirt_under
from .signatures import BUFFER, TABLE, VALUE, Parameter

# What a launch may do to one array on the device, and the checks that it has done no more.

IF_IT_MAY = 'If it may, give its test not_under={"fenced": "the reason"}.'


@dataclass(eq=False)
class Use:
    name: str
    view: View
    is_writable: bool
    history: OutputHistory | None
    home: Array | None  # the host's array that its values came from, and go back to if it is writable
    is_resident: bool = False  # it stays on the device between launches, so `home` may have changed since
    allowed_gaps: Box | None = None
    advice: str = ""  # for an input that has changed, in place of the usual
    _before: Array | None = None

    def remember_values(self) -> None:
        """Before the launch, if they will be asked for after it."""
        if self.is_writable and not (self.history and self.history.was_validated):
            return
        is_home_current = self.home is not None and not (self.is_resident and self.view.differences(self.home))
        self._before = self.home if is_home_current else np.array(self.view.read())

    def has_changed(self) -> bool:
        """True if that is unknown."""
        return self._before is None or self.view.differences(self._before) is not None

    def changed_input(self) -> Iterator[Failure]:
        if self.is_writable or self._before is None or not (touched := self.view.differences(self._before)):
            return
        first = self.view.layout.coordinates(touched.first)
        remedy = "allocate the tensor with inout(values)" if self.is_resident else "pass inout(array)"
        yield Failure(
            FailureKind.INPUT_CHANGED,
            f"changed its input `{self.name}`: {touched.elements:,} element(s), the first at {first}, "
            f"from {self._before[tuple(first)]!s} to {self.view.element(touched.first)!s}. "
            + (self.advice or f"If that is meant, {remedy}."),
        )

    def changed_result(self, earlier: Array) -> Iterator[Failure]:
        """`earlier` is what the same launch has left before."""
        if touched := self.view.differences(earlier):
            first = self.view.layout.coordinates(touched.first)
            yield Failure(
                FailureKind.UNREPEATABLE,
                f"gave other bits in `{self.name}` the second time: {touched.elements:,} element(s), the first at "
                f"{first}, {earlier[tuple(first)]!s} and then {self.view.element(touched.first)!s}.",
            )

    def written_gaps(self) -> Iterator[Failure]:
        layout = self.view.layout
        if not (touched := self.view.written_gaps(self.allowed_gaps or layout.box)):
            return
        place = layout.place_of_gap(touched.first)
        text = f"wrote into the padding of `{self.name}`: {touched.elements:,} element(s), the first {place}"
        text += f" (flat index {touched.first})."
        if self.is_resident:
            text += " Only padding that `configure` has asked for may be written."
        yield Failure(FailureKind.OUT_OF_BOUNDS, text)

    def touched_fence(self, side: str, place: int) -> Failure:
        """`place` is that of the byte, in its memory."""
        layout = self.view.layout
        element = (place - self.view.start) // layout.dtype.itemsize
        index = f"{element}" if (fence := self.view.buffer.fence) and fence.is_exact else f"{element} or further out"
        return Failure(
            FailureKind.STRAY_ACCESS,
            f"read {side} of `{self.name}`, or wrote there: at flat index {index}, in a buffer of {layout.elements}. "
            + IF_IT_MAY,
        )

    def written_guard(self, side: str, places: Array) -> Failure:
        """`places` are those of the changed bytes in its memory."""
        layout = self.view.layout
        elements = np.unique((places - self.view.start) // layout.dtype.itemsize)
        return Failure(
            FailureKind.OUT_OF_BOUNDS,
            f"wrote {side} of `{self.name}`: {len(elements)} element(s), at flat index {elements[0]} to "
            f"{elements[-1]}, in a buffer of {layout.elements}.",
        )


# Put a launch's arrays into buffers. Views of one output that overlap get the same memory.


@dataclass(eq=False)
class HostArray:
    name: str
    values: Array
    layout: Layout
    is_writable: bool
    over_aligned: bool = False

    @property
    def address(self) -> int:
        return int(self.values.__array_interface__["data"][0])

    def is_same_as(self, other: "HostArray") -> bool:
        """The same elements, seen in the same way."""
        if self.layout != other.layout:
            return False
        if self.values is other.values:
            return True
        return self.overlaps(other) and (self.address, self.values.strides) == (other.address, other.values.strides)

    def overlaps(self, other: "HostArray") -> bool:
        owner = owner_of(self.values)
        is_one_output = isinstance(owner, Output) and owner is owner_of(other.values)
        return is_one_output and np.shares_memory(self.values, other.values)


def uploaded(arrays: Sequence[HostArray], allocator: Allocator, context: LaunchContext) -> list[View]:
    """A view for each of these arrays, which holds its values."""
    views: dict[HostArray, View] = {}
    for group in _groups(arrays):
        if len(group) == 1 or all(group[0].is_same_as(other) for other in group[1:]):
            views |= dict.fromkeys(group, _in_own_buffer(group, allocator, context))
        elif any(array.is_writable for array in group):
            views |= _in_shared_buffer(group, allocator, context)
        else:  # no kernel can tell copies from these
            views |= {array: _in_own_buffer([array], allocator, context) for array in group}
    return [views[array] for array in arrays]


def in_place(arrays: Sequence[HostArray], kernel: str, stress: Stress) -> Sequence[HostArray]:
    """Under that condition, one new output takes an input's values, and is also passed in its place."""
    for target, source in itertools.permutations(arrays, 2):
        history = history_of(target.values)
        is_new_output = target.is_writable and history and history.poison_seed is not None and not history.was_launched
        if not is_new_output or source.is_writable or source.layout != target.layout or source.overlaps(target):
            continue
        words = f"`{target.name}` is the same memory as `{source.name}`"
        if target.values.size and stress.meets(Condition.IN_PLACE, words, (kernel, target.name, source.name)):
            target.values[...] = source.values
            return [replace(array, values=target.values) if array.is_same_as(source) else array for array in arrays]
    return arrays


def _groups(arrays: Sequence[HostArray]) -> list[list[HostArray]]:
    """Arrays that overlap, directly or through others. The rest stay apart, so that each has guards of its own."""
    by_owner: dict[int, list[list[HostArray]]] = {}  # so that a long table of pointers is not compared pair by pair
    for array in arrays:
        owner = owner_of(array.values)
        groups = by_owner.setdefault(id(owner if isinstance(owner, Output) else array.values), [])
        if not groups:
            groups.append([array])
            continue
        met = [group for group in groups if any(array.is_same_as(other) or array.overlaps(other) for other in group)]
        groups[:] = [group for group in groups if group not in met]
        groups.append([*(other for group in met for other in group), array])
    return [group for groups in by_owner.values() for group in groups]


def _in_own_buffer(twins: Sequence[HostArray], allocator: Allocator, context: LaunchContext) -> View:
    array, layout = twins[0], twins[0].layout
    may_adopt = any(twin.is_writable for twin in twins) and not context.stress.trial
    memory = _adopted(array, allocator) if may_adopt else None
    need = Need.of(array.name, layout, any(twin.over_aligned for twin in twins))
    if memory:
        need = need._replace(guard_bytes=(memory.size - need.size) // 2)
    view = Buffer(allocator, need, context, memory).view(layout)
    if not memory:
        view.write(array.values)
    return view


def _adopted(array: HostArray, allocator: Allocator) -> Memory | None:
    """The array's own memory, if it is the whole of a large output whose old values will not be asked for."""
    owner, history = owner_of(array.values), history_of(array.values)
    if not (isinstance(owner, Output) and owner.with_margins is not None and history) or history.was_validated:
        return None
    is_whole = array.values.flags.c_contiguous and array.values.nbytes == owner.nbytes and not array.layout.has_gaps
    has_room = owner.with_margins.size >= owner.nbytes + 2 * array.layout.guard_bytes
    return allocator.adopt(owner.with_margins) if is_whole and has_room and allocator.has_guard_bands else None


def _in_shared_buffer(
    group: Sequence[HostArray], allocator: Allocator, context: LaunchContext
) -> dict[HostArray, View]:
    first = min(group, key=lambda array: array.address)
    for array in group:
        if array.layout.has_gaps or not array.values.flags.c_contiguous:
            raise _cannot_share(group, f"`{array.name}` is padded or not contiguous")
    size = max(array.address + array.values.nbytes for array in group) - first.address
    over_aligned = any(array.over_aligned for array in group)
    guard_bytes = max(array.layout.guard_bytes for array in group)
    buffer = Buffer(allocator, Need(first.name, size, first.layout.dtype, over_aligned, guard_bytes), context)
    views = {}
    for array in group:
        distance, alignment = array.address - first.address, buffer.memory.alignment
        if distance % alignment:
            obstacle = f"they start {distance:,} bytes apart, and this device needs a multiple of {alignment}"
            raise _cannot_share([first, array], obstacle)
        views[array] = buffer.view(array.layout, distance)
        views[array].write(array.values)
    return views


def _cannot_share(arrays: Sequence[HostArray], obstacle: str) -> UsageError:
    names = " and ".join(f"`{array.name}`" for array in arrays)
    return UsageError(
        f"{names} overlap, so they have to be the same memory, but {obstacle}. "
        "Pass the whole array for each, and an offset as a number."
    )


# One call.

_HOST = Allocator()
_IF_ALIGNED = 'A slice such as x[1:] is like that. If it need not take one, write not_under={"unaligned": "why"}.'
_SPELLINGS = {BUFFER: "a NumPy array", TABLE: "a list of arrays", "image": "image(array)", "sampler": "sampler(...)"}


class Argument(ABC):
    """A kind of argument besides arrays and numbers. It can be given for a `Parameter` of the same `kind`."""

    kind: ClassVar[str]

    @abstractmethod
    def send(self, parameter: Parameter, transfer: "Transfer") -> Any:
        """What the program gets for it. Raise TypeError if it does not fit, with a text such as "needs ..."."""

    def receive(self, parameter: Parameter, transfer: "Transfer") -> None:
        """Called after the launch, to fetch results or to check them."""


class ReplayableArgument(Argument):
    """One of ours. A replay can find the views in what it sends, and it has no `receive`."""


class Pending(NamedTuple):
    """Arrays that wait for their buffers, and how the program's argument is then made of their views."""

    arrays: Sequence[HostArray]
    assemble: Callable[[Sequence[View]], Any]


class Transfer:
    """The memory of one call. An `Argument` uses `upload` and `fail`."""

    def __init__(
        self,
        allocator: Allocator,
        context: LaunchContext,
        name: str,
        noun: str = "The kernel",
        arithmetic: Arithmetic = Arithmetic.UNSEEN,
    ) -> None:
        self.allocator, self.context = allocator, context
        self.arithmetic = arithmetic  # that of the code. An argument may add to it
        self._name, self._noun = name, noun
        self._fences = ExitStack()
        self._uses: dict[View, Use] = {}
        self._others: list[tuple[Parameter, Argument]] = []
        self._unset: list[UnsetOutput] = []

    def upload(self, parameter: Parameter, array: Array) -> View:
        """Treat `array` like an array that is given for `parameter`: guarded, and checked or read back."""
        return self._upload([self._checked_array(parameter, array)])[0]

    def with_others(
        self, parameter: Parameter, arrays: Sequence[Array], assemble: Callable[[Sequence[View]], Any]
    ) -> Pending:
        """As `upload`, for `Argument.send` to return. These arrays can share memory with the call's others."""
        return Pending([self._checked_array(parameter, array) for array in arrays], assemble)

    def fail(self, text: str, kind: str = FailureKind.OUT_OF_BOUNDS) -> None:
        """Fail the case softly. `text` goes on from "The kernel NAME"."""
        self.context.fail(Failure(kind, f"{self._noun} {self._name} {text}", callers_place()))

    def add(self, use: Use) -> None:
        """A view that is given twice is checked once, and may be written if either parameter allows it."""
        self._uses.setdefault(use.view, use).is_writable |= use.is_writable

    @contextmanager
    def of(self, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> Iterator[list[Any]]:
        """The block in which the code runs. It gets what that is to be given for each argument.

        When it ends, the outputs come back, and the case fails for all that the code should not have touched.
        Raises UsageError if an argument does not fit its parameter.
        """
        self.context.trail.recording.count_call()
        passed = self._send(parameters, arguments)
        try:
            with self._fences, in_launch:
                for buffer in {view.buffer for view in self._uses}:
                    self._watch(buffer)
                yield passed
        except DeviceLost as loss:
            fault = self._explained(loss) if isinstance(loss, DeviceFault) else loss
            self.context.trail.last_checks[DeviceLost] = functools.partial(_raise, fault)
            raise fault from None
        except (UsageError, KeyboardInterrupt):  # nothing has run, or the device may not answer
            raise
        except BaseException:  # an error that the case expects must not hide a stray write
            self._receive()
            raise
        self._receive()

    def rounds(self, has_results: bool = False) -> Iterator[None]:
        """One for each time that the code is to run: two under `again`, which compares the outputs of both.

        If the code `has_results` of its own, the caller compares those.
        """
        written = [use for use in self._uses.values() if use.is_writable and use.view.size]
        words = "each launch is repeated on the same inputs"
        if not ((written or has_results) and self.context.stress.meets(Condition.AGAIN, words)):
            yield
            return
        snapshots = [use.view.snapshot() for use in written]
        yield
        first_results = [np.array(use.view.read()) for use in written]
        for use, snapshot in zip(written, snapshots, strict=True):
            use.view.restore(snapshot)
        yield
        for use, values in zip(written, first_results, strict=True):
            for failure in use.changed_result(values):
                self.fail(failure.text, failure.kind)

    def add_while_running(self, use: Use) -> None:
        """As `add`, inside the block of `of`."""
        self.add(use)
        self._watch(use.view.buffer)

    def add_output(self, parameter: Parameter, array: Output) -> View:
        """As `upload`, for an output that the code asks for while it runs."""
        view = self.upload(parameter, array)
        for output in UnsetOutput.among([self._uses[view]], self.context):
            output.before_launch()
            self._unset.append(output)
        self._watch(view.buffer)
        return view

    @property
    def uses(self) -> list[Use]:
        """One for each of the call's arrays."""
        return list(self._uses.values())

    @property
    def can_be_replayed(self) -> bool:
        """Whether all of its kinds of argument can."""
        return all(isinstance(argument, ReplayableArgument) for _, argument in self._others)

    @property
    def bytes_moved(self) -> int:
        """The size of all arrays' values, each counted once."""
        return sum(view.layout.value_count * view.layout.dtype.itemsize for view in self._uses)

    def _send(self, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> list[Any]:
        passed: list[Any] = []
        for position, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True), start=1):
            try:
                passed.append(self._bind(parameter, argument))
            except TypeError as error:
                raise UsageError(f"Argument {position} of {self._name}, `{parameter}`, {error}.") from None
        # Arrays go together, since some may have to share memory.
        pending = {position: item for position, item in enumerate(passed) if isinstance(item, Pending)}
        views = iter(self._upload([array for item in pending.values() for array in item.arrays]) if pending else [])
        for position, item in pending.items():
            passed[position] = item.assemble([next(views) for _ in item.arrays])
        for use in self._uses.values():
            use.remember_values()
        self._unset = UnsetOutput.among(self.uses, self.context)
        for output in self._unset:
            output.before_launch()
        if self.context.trail.keeps_arrays:
            self._keep_inputs()
        return passed

    def _watch(self, buffer: Buffer) -> None:
        if buffer.fence:
            self._fences.enter_context(buffer.fence.watched())

    def _receive(self) -> None:
        for output in self._unset:
            output.after_launch()
        uses = self.uses
        written = [use for use in uses if use.is_writable]
        self._note_changes(uses, written)
        for use in uses:
            if use.name and (nans := use.view.buffer.filler.nans) is not None:
                edge = use.view.buffer.placement.before // nans.itemsize
                bands = GuardBands(use.name, self._name, nans, edge, use.view.layout.has_gaps)
                self.context.trail.guard_bands.append(bands)
        for use in written:
            if use.home is not None:
                use.view.read_into(use.home)
        count_non_finite((use.view.read() if use.home is None else use.home for use in written), self.context)
        # Only now, because an input may overlap an output, and so have changed by right.
        for failure in _faults(uses):
            self.fail(failure.text, failure.kind)
        for parameter, argument in self._others:
            argument.receive(parameter, self)

    def _note_changes(self, uses: Sequence[Use], written: Sequence[Use]) -> None:
        """An output has changed if any view of it has."""
        trail = self.context.trail
        inherited = self._inherited(uses) if trail.arithmetic and trail.arithmetic not in self.arithmetic else {}
        trail.arithmetic = self.arithmetic | (trail.arithmetic or Arithmetic.STRICT)
        for history in {id(use.history): use.history for use in written if use.history}.values():
            history.note_launch(any(use.has_changed() for use in written if use.history is history), self.arithmetic)
            history.inherited |= inherited
            trail.arithmetic |= history.arithmetic

    def _inherited(self, uses: Sequence[Use]) -> dict[object, Arithmetic]:
        """An array without a launch of its own may be a copy of any earlier result."""
        found: dict[object, Arithmetic] = {}
        for use in uses:
            history, key = use.history, None if use.home is None else fingerprint_of(use.home)
            if history and history.was_launched:
                found[key] = history.arithmetic_since() | found.get(key, Arithmetic.STRICT)
            elif not history or history.poison_seed is None:
                found[key] = self.context.trail.arithmetic or Arithmetic.STRICT
        return found

    def _explained(self, fault: DeviceFault) -> DeviceFault:
        """The case has passed without fences, so a fenced argument is to blame."""
        fenced = [use for use in self._uses.values() if use.view.buffer.fatal_side]
        text = _touched_fatal_side(fenced) if fenced and isinstance(fault, IllegalAddress) else str(fault)
        if isinstance(fault, MisalignedAddress) and self.context.stress.condition is Condition.UNALIGNED:
            text += f" {_IF_ALIGNED}"
        return type(fault)(f"{self._noun} {self._name} {text}")

    def _bind(self, parameter: Parameter, argument: Any) -> Any:
        if isinstance(argument, Argument) and argument.kind == parameter.kind:
            self._others.append((parameter, argument))
            return argument.send(parameter, self)
        if parameter.kind == VALUE:
            value = parameter.convert(argument)
            # Most values are extents. They are finite, and no formula or message needs to recognise one.
            is_extent = type(argument) is int and value.dtype.kind in "iu"
            if not is_extent or self.context.trail.inputs_are_finite is None:
                note_input(value, self.context.trail)
            return value
        if argument is None and parameter.takes_null:
            return None
        if parameter.takes_address and isinstance(argument, np.uintp | np.intp):  # such as a handle that was returned
            return np.array([argument])
        if parameter.kind == BUFFER and not isinstance(argument, Argument):
            return Pending([self._checked_array(parameter, argument)], operator.itemgetter(0))
        if parameter.kind == TABLE and isinstance(argument, list | tuple):
            return self._table(parameter, argument)
        wanted = _SPELLINGS.get(parameter.kind, f"an argument of the kind `{parameter.kind}`")
        raise TypeError(f"needs {wanted}, and got {type(argument).__name__}")

    def _table(self, parameter: Parameter, entries: Sequence[Any]) -> Pending:
        """The program gets a list of views, with None for a null pointer."""
        arrays = {
            index: self._checked_array(replace(parameter, name=f"{parameter.name}[{index}]"), entry)
            for index, entry in enumerate(entries)
            if entry is not None
        }

        def assemble(views: Sequence[View]) -> list[View | None]:
            return list(map(dict(zip(arrays, views, strict=True)).get, range(len(entries))))

        return Pending(list(arrays.values()), assemble)

    def _checked_array(self, parameter: Parameter, array: Any) -> HostArray:
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise TypeError(f"needs a NumPy array or output(shape, dtype), and got {type(array).__name__}")
        parameter.check_elements(array.dtype)
        values, layout = values_and_layout(array)
        note_input(values, self.context.trail)
        is_writable = isinstance(values, Output) and not parameter.read_only
        if is_writable and (history := history_of(values)) and history.is_shared:
            await_writing(owner_of(values))
        return HostArray(parameter.name, values, layout, is_writable, parameter.over_aligned)

    def _upload(self, arrays: Sequence[HostArray]) -> list[View]:
        if self.context.stress:
            arrays = in_place(arrays, self._name, self.context.stress)
        views = uploaded(arrays, self.allocator, self.context)
        for array, view in zip(arrays, views, strict=True):
            self.add(Use(array.name, view, array.is_writable, history_of(array.values), array.values))
        return views

    def _keep_inputs(self) -> None:
        for use in self._uses.values():
            if not use.history or use.history.poison_seed is None:
                self.context.trail.arrays[f"input_{use.name}"] = np.array(use.view.read())


@contextmanager
def guarded(backend: Allocator | None = None, /, **arrays: Any) -> Iterator[tuple[View, ...]]:
    """Give code that is no `Kernel` the memory checks of one. The block gets a `View` of each array, in order.

    The arrays are those that a kernel takes, and the keywords name them in messages. They lie in the host's memory,
    or on the device of `backend`. When the block ends, outputs are read back and the views must no longer be used.
    Raises UsageError for anything that is no array.
    """
    allocator = backend or _HOST
    allocator.require_device()
    transfer = Transfer(allocator, attempt.launch_context(), "guarded", noun="The code inside")
    with transfer.of([Parameter(name, "array", BUFFER) for name in arrays], list(arrays.values())) as views:
        yield tuple(views)


def _raise(error: Exception) -> None:
    raise error


def _touched_fatal_side(fenced: Sequence[Use]) -> str:
    first, *others = fenced
    names = " or ".join(f"`{use.name}`" for use in fenced)
    detail = "" if others else f", in a buffer of {first.view.layout.elements}"
    text = f"read {first.view.buffer.fatal_side} of {names}, or wrote there{detail}."
    return f"{text} {IF_IT_MAY}" if others else f"{text} --sanitize gives the line. {IF_IT_MAY}"


def _faults(uses: Sequence[Use]) -> Iterator[Failure]:
    by_buffer: dict[Buffer, list[Use]] = {}
    for use in uses:
        by_buffer.setdefault(use.view.buffer, []).append(use)
    for buffer, sharers in by_buffer.items():
        first = last = sharers[0]
        if len(sharers) > 1:
            first = min(sharers, key=lambda use: use.view.start)
            last = max(sharers, key=lambda use: use.view.start + use.view.size)
        if buffer.fence and (place := buffer.fence.touched) is not None:
            yield (
                first.touched_fence("before the start", place)
                if place < 0
                else last.touched_fence("past the end", place)
            )
        if (places := buffer.written_before()) is not None:
            yield first.written_guard("before the start", places)
        if (places := buffer.written_after()) is not None:
            yield last.written_guard("past the end", places)
        for use in sharers:
            yield from use.written_gaps()
            yield from use.changed_input()


# Other values in place of an output's poison, to find a kernel that reads what it has not set.


class UnsetOutput:
    """An output of floats, for the time of one launch. Poison is a quiet NaN there."""

    def __init__(self, use: Use, context: LaunchContext) -> None:
        assert use.history and use.history.poison_seed is not None
        self._view, self._history, self._seed = use.view, use.history, use.history.poison_seed
        self._context = context

    @classmethod
    def among(cls, uses: list[Use], context: LaunchContext) -> list["UnsetOutput"]:
        if not (context.stress or context.trail.traces_poison):
            return []
        narrowest = 16 if context.trail.traces_poison else 8  # a byte has no room for a signalling NaN
        return [cls(use, context) for use in uses if _starts_as_nan(use, narrowest)]

    def before_launch(self) -> None:
        stress, dtype = self._context.stress, self._view.layout.dtype
        if self._context.trail.traces_poison:
            # Arithmetic makes a signalling NaN quiet, and so turns this back into poison.
            elements = self._elements()
            self._unset = is_marked(elements)
            bits(elements)[self._unset] ^= self._quiet_bit
            self._write(elements)
        elif (dirt := dirt_under(stress)) and self._seed not in stress.partly_unwritten:
            elements = self._elements()
            large = Filler(dtype, self._seed, dirt).bytes_at(0, self._view.size).view(dtype)
            self._write(np.where(_holds_poison(elements), large, elements))

    def after_launch(self) -> None:
        stress = self._context.stress
        if self._context.trail.traces_poison:
            elements = self._elements()
            self._history.computed_from_poison += int(np.count_nonzero(self._unset & is_marked(elements)))
            is_untouched = is_marked((bits(elements) ^ self._quiet_bit).view(elements.dtype))
            bits(elements)[is_untouched] ^= self._quiet_bit
            self._write(elements)
        elif stress.wants(Condition.DIRTY) and _holds_poison(self._view.read()).any():
            stress.partly_unwritten.add(self._seed)  # the case may look for that poison, so it has to stay

    @property
    def _quiet_bit(self) -> int:
        return 1 << (int(limits_of(self._view.layout.dtype).nmant) - 1)

    def _elements(self) -> Array:
        return self._view.snapshot().view(self._view.layout.dtype)

    def _write(self, elements: Array) -> None:
        self._view.restore(elements.view(np.uint8))


def _holds_poison(elements: Array) -> Array:
    found: Array = bits(elements) == bits(poison((1,), elements.dtype, 0))
    return found


def _starts_as_nan(use: Use, narrowest: int) -> bool:
    dtype = use.view.layout.dtype
    is_output = use.is_writable and use.history is not None and use.history.poison_seed is not None
    return is_output and is_float(dtype) and narrowest <= width_of(dtype) <= 64 and use.view.size > 0
