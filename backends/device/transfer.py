"""Bring the arguments of one call to the device, and afterwards check them and bring the outputs back."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kerncheck.framework import attempt
from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.history import history_of, owner_of
from kerncheck.framework.checks.unwritten import await_writing
from kerncheck.framework.conditions import Condition
from kerncheck.framework.enums import FailureKind
from kerncheck.framework.errors import UsageError
from kerncheck.framework.launch_context import LaunchContext
from kerncheck.framework.records import Failure

from .arrays import Output, note_input, values_and_layout
from .buffer import Buffer, View
from .fences import watched
from .launch import DeviceFault, IllegalAddress, MisalignedAddress
from .memory import Allocator
from .sharing import HostArray, in_place, uploaded
from .signatures import BUFFER, TABLE, VALUE, Parameter
from .unset_outputs import UnsetOutput
from .uses import Use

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


class Pending(NamedTuple):
    """Arrays that wait for their buffers, and how the program's argument is then made of their views."""

    arrays: Sequence[HostArray]
    assemble: Callable[[Sequence[View]], Any]


class Transfer:
    """The memory of one call. An `Argument` uses `upload` and `fail`."""

    def __init__(self, allocator: Allocator, context: LaunchContext, name: str, noun: str = "The kernel") -> None:
        self.allocator, self.context = allocator, context
        self._name, self._noun = name, noun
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

    def send(self, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> list[Any]:
        """What the program gets for each argument. Raises UsageError if one does not fit its parameter."""
        passed = []
        for position, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True), start=1):
            try:
                passed.append(self._bind(parameter, argument))
            except TypeError as error:
                raise UsageError(f"Argument {position} of {self._name}, `{parameter}`, {error}.") from None
        # Arrays go together, since some may have to share memory.
        pending = {position: item for position, item in enumerate(passed) if isinstance(item, Pending)}
        views = iter(self._upload([array for item in pending.values() for array in item.arrays]))
        for position, item in pending.items():
            passed[position] = item.assemble([next(views) for _ in item.arrays])
        for use in self._uses.values():
            use.remember_values()
        self._unset = UnsetOutput.among(list(self._uses.values()), self.context)
        for output in self._unset:
            output.before_launch()
        if self.context.trail.keeps_arrays:
            self._keep_inputs()
        return passed

    def fenced(self) -> AbstractContextManager[None]:
        """For the block in which the kernel runs."""
        return watched(list({view.buffer.fence for view in self._uses if view.buffer.fence}))

    def add_output(self, parameter: Parameter, array: Output) -> View:
        """As `upload`, for an output that the code asks for while it runs."""
        view = self.upload(parameter, array)
        for output in UnsetOutput.among([self._uses[view]], self.context):
            output.before_launch()
            self._unset.append(output)
        return view

    def run(self, launch: Callable[[], None], has_results: bool = False) -> None:
        """Call `launch`. Under the condition `again`, put the outputs back, call it once more, and compare.

        If it `has_results` of its own, the caller compares those.
        """
        written = [use for use in self._uses.values() if use.is_writable and use.view.size]
        words = "each launch is repeated on the same inputs"
        try:
            if (written or has_results) and self.context.stress.meets(Condition.AGAIN, words):
                self._run_twice(launch, written)
            else:
                with self.fenced():
                    launch()
        except DeviceFault as fault:
            raise self._explained(fault) from None

    def receive(self) -> None:
        """After the call: bring the outputs back, and fail the case for all that it should not have written."""
        for output in self._unset:
            output.after_launch()
        uses = list(self._uses.values())
        written = [use for use in uses if use.is_writable]
        _note_changes(written)
        for use in written:
            if use.home is not None:
                use.view.read_into(use.home)
        # Only now, because an input may overlap an output, and so have changed by right.
        for failure in _faults(uses):
            self.fail(failure.text, failure.kind)
        for parameter, argument in self._others:
            argument.receive(parameter, self)

    @property
    def bytes_moved(self) -> int:
        """The size of all arrays' values, each counted once."""
        return sum(view.layout.value_count * view.layout.dtype.itemsize for view in self._uses)

    def _run_twice(self, launch: Callable[[], None], written: Sequence[Use]) -> None:
        snapshots = [use.view.snapshot() for use in written]
        launch()
        first_results = [np.array(use.view.read()) for use in written]
        for use, snapshot in zip(written, snapshots, strict=True):
            use.view.restore(snapshot)
        launch()
        for use, values in zip(written, first_results, strict=True):
            for failure in use.changed_result(values):
                self.fail(failure.text, failure.kind)

    def _explained(self, fault: DeviceFault) -> DeviceFault:
        """Only one argument is fenced at a time, and the case has passed without that."""
        fenced = [use for use in self._uses.values() if use.view.buffer.fatal_side]
        text = fenced[0].touched_fatal_side() if fenced and isinstance(fault, IllegalAddress) else str(fault)
        if isinstance(fault, MisalignedAddress) and self.context.stress.condition is Condition.UNALIGNED:
            text += f" {_IF_ALIGNED}"
        return type(fault)(f"{self._noun} {self._name} {text}")

    def _bind(self, parameter: Parameter, argument: Any) -> Any:
        if isinstance(argument, Argument) and argument.kind == parameter.kind:
            self._others.append((parameter, argument))
            return argument.send(parameter, self)
        if parameter.kind == VALUE:
            value = parameter.convert(argument)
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
    views = transfer.send([Parameter(name, "array", BUFFER) for name in arrays], list(arrays.values()))
    try:
        with transfer.fenced():
            yield tuple(views)
    finally:  # an error that the case expects must not hide a stray write
        transfer.receive()


def _note_changes(written: Sequence[Use]) -> None:
    """An output has changed if any view of it has."""
    histories = {id(use.history): use.history for use in written if use.history}
    for history in histories.values():
        history.note_launch(any(use.has_changed() for use in written if use.history is history))


def _faults(uses: Sequence[Use]) -> Iterator[Failure]:
    by_buffer: dict[Buffer, list[Use]] = {}
    for use in uses:
        by_buffer.setdefault(use.view.buffer, []).append(use)
    for buffer, sharers in by_buffer.items():
        first = min(sharers, key=lambda use: use.view.start)
        last = max(sharers, key=lambda use: use.view.start + use.view.size)
        if buffer.fence and (place := buffer.fence.touched) is not None:
            yield (
                first.touched_fence("before the start", place)
                if place < 0
                else last.touched_fence("past the end", place)
            )
        yield from first.written_guard("before the start", buffer.written_before())
        yield from last.written_guard("past the end", buffer.written_after())
        for use in sharers:
            yield from use.written_gaps()
            yield from use.changed_input()
