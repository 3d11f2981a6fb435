"""What a launch may do to one array on the device, and the checks that it has done no more."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.history import History
from kerncheck.framework.enums import FailureKind
from kerncheck.framework.records import Failure

from .buffer import View
from .layout import Box

_IF_IT_MAY = 'If it may, give its test not_under={"fenced": "the reason"}.'


@dataclass(eq=False)
class Use:
    name: str
    view: View
    is_writable: bool
    history: History | None
    home: Array | None  # the host's array that its values came from, and go back to if it is writable
    is_resident: bool = False  # it stays on the device between launches, so `home` may have changed since
    allowed_gaps: Box | None = None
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
        advice = "allocate the tensor with inout(values)" if self.is_resident else "pass inout(array)"
        yield Failure(
            FailureKind.INPUT_CHANGED,
            f"changed its input `{self.name}`: {touched.elements:,} element(s), the first at {first}, "
            f"from {self._before[tuple(first)]!s} to {self.view.element(touched.first)!s}. If that is meant, {advice}.",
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
            + _IF_IT_MAY,
        )

    def touched_fatal_side(self) -> str:
        return (
            f"read {self.view.buffer.fatal_side} of `{self.name}`, or wrote there, in a buffer of "
            f"{self.view.layout.elements}. --sanitize gives the line. {_IF_IT_MAY}"
        )

    def written_guard(self, side: str, places: Array | None) -> Iterator[Failure]:
        """`places` are those of the changed bytes in its memory."""
        if places is None:
            return
        layout = self.view.layout
        elements = np.unique((places - self.view.start) // layout.dtype.itemsize)
        yield Failure(
            FailureKind.OUT_OF_BOUNDS,
            f"wrote {side} of `{self.name}`: {len(elements)} element(s), at flat index {elements[0]} to "
            f"{elements[-1]}, in a buffer of {layout.elements}.",
        )
