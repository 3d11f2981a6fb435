"""Other values in place of an output's poison, to find a kernel that reads what it has not set."""

import numpy as np

from kerncheck.framework.checks.elements import Array, bits, is_float, limits_of, width_of
from kerncheck.framework.checks.poison import is_marked, poison
from kerncheck.framework.conditions import Condition
from kerncheck.framework.launch_context import LaunchContext

from .filler import Filler, dirt_under
from .uses import Use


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
