"""Guarded tensors whose values never leave their device, unless one of them has a fault to show."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from kerncheck.framework.checks.elements import Array, is_float
from kerncheck.framework.checks.outputs import POISON_PERIOD, poison
from kerncheck.framework.model.conditions import Stress
from kerncheck.framework.model.records import Failure

from ..device.memory import Buffer, Filler, Need, View, dirt_under
from ..device.transfer import Transfer, Use
from .tensors import bytes_of, has_same_bits, layout_of, numpy_type, tensor_in


class ResidentTensors:
    """Makes them for a transfer, which checks them when its block ends.

    A GPU does not say which fence was touched, so each tensor has trials of its own, unless it `fences_all_at_once`.
    """

    def __init__(self, transfer: Transfer, device: Any, *, fences_all_at_once: bool = False) -> None:
        self._transfer, self._device, self._fences_all_at_once = transfer, device, fences_all_at_once
        self.poison_seed = transfer.context.next_seed()

    def copy_of(
        self,
        name: str,
        values: Any,
        strides: Sequence[int] | None = None,
        *,
        is_writable: bool,
        stays_aligned: bool = False,
        advice: str = "",
    ) -> Any:
        """With its own strides, unless others are given. `advice` is for a change that it is not to have."""
        strides = values.stride() if strides is None else strides
        view = self._new_view(name, values, strides, stays_aligned)
        tensor = tensor_in(view, values.dtype, values.shape, strides, self._device)
        if view.layout.has_gaps:
            _repeat_into(bytes_of(tensor), view.buffer.filler.period_at(view.start))
        once = tuple(slice(None if stride else 1) for stride in strides)  # a copy may not write an element twice
        tensor[once].copy_(values[once])
        self._transfer.add_while_running(_ResidentUse(name, view, tensor, is_writable, advice))
        return tensor

    def unset_like(self, name: str, model: Any) -> Any:
        """One that holds poison, or dirt."""
        whole = model.as_strided([model.untyped_storage().nbytes() // model.element_size()], [1], 0)
        view = self._new_view(name, whole, [1], stays_aligned=True)
        tensor = tensor_in(view, model.dtype, model.shape, model.stride(), self._device)
        fill_as_unset(tensor, self._transfer.context.stress, self.poison_seed)
        self._transfer.add_while_running(_ResidentUse(name, view, tensor, is_writable=True))
        return tensor

    def _new_view(self, name: str, model: Any, strides: Sequence[int], stays_aligned: bool) -> View:
        layout = layout_of(model.shape, numpy_type(model.dtype), strides)
        need = Need.of("" if self._fences_all_at_once else name, layout, stays_aligned)
        return Buffer(self._transfer.allocator, need, self._transfer.context).view(layout)


def fill_as_unset(tensor: Any, stress: Stress, seed: int) -> None:
    """Fill its storage with poison, or under `dirty` with dirt."""
    dtype = numpy_type(tensor.dtype)
    if is_float(dtype) and (dirt := dirt_under(stress)):
        _repeat_into(bytes_of(tensor), Filler(dtype, seed, dirt).period_at(0))
    else:
        _repeat_into(bytes_of(tensor), poison((min(POISON_PERIOD, tensor.numel()),), dtype, seed).view(np.uint8))


def _repeat_into(data: Any, period: Array) -> None:
    pattern = torch.from_numpy(np.array(period[: len(data)])).to(data.device)
    whole = len(data) - len(data) % max(len(pattern), 1)
    data[:whole].view(-1, len(pattern)).copy_(pattern)
    data[whole:].copy_(pattern[: len(data) - whole])


class _ResidentUse(Use):
    """An input is compared with a copy on the device. Only if the two differ does the host look for the place."""

    def __init__(self, name: str, view: View, tensor: Any, is_writable: bool, advice: str = "") -> None:
        super().__init__(name, view, is_writable, history=None, home=None, advice=advice)
        self._bytes = bytes_of(tensor)
        self._copy = None if is_writable else self._bytes.clone()

    def written_gaps(self) -> Iterator[Failure]:
        if self.view.layout.has_gaps and not self._is_intact():
            yield from super().written_gaps()

    def changed_input(self) -> Iterator[Failure]:
        if self._copy is not None and not self._is_intact():
            self._before = self.view.layout.values_in(self._copy.cpu().numpy().view(self.view.layout.dtype))
            yield from super().changed_input()

    def _is_intact(self) -> bool:
        return self._copy is not None and has_same_bits(self._bytes, self._copy)
