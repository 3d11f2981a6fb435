"""The operators that some PyTorch code has run, kept so that they can run again, in float64 if need be.

A graph knows memory, and not tensors: each operand is a `Slot`, a shape and strides in a numbered storage. So views
need no record, and whatever is written through one view is seen through the others, as it was the first time. Memory
that the code has not made itself, be it an input or a global, is a constant of the graph.

The graph is what happened once. A branch in Python, and a shape that depends on the data, stay as they were then.
"""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from kerncheck.framework.model.errors import UsageError

from ..tensors import elements_in, has_same_bits, numbers_of, tensors_among
from .operators import UNSET, draws_random_numbers, name_of, parameters_of

Apply = Callable[["Operation", Sequence[Any], Mapping[str, Any]], Any]  # runs an operation on these operands
Rewrite = Callable[[Any, Sequence[Any], Mapping[str, Any], "Recorder"], Any]  # gives the result, or NotImplemented

_SHAPED_BY_MASK = {"index", "index_put", "_index_put_impl", "masked_select", "masked_scatter", "nonzero"}
_KEPT_PRODUCTS = 2  # the backward pass of one product makes two
_GROSS = 0.01  # of a tensor's largest value. Two runs of the same operators are closer, even with atomic sums
_UNSET_BYTE = 0xFF  # a NaN in the usual float types


class NotInFloat64(Exception):
    """A graph cannot be evaluated there. The text says why."""


@dataclass(frozen=True)
class Slot:
    """Where a tensor lies."""

    storage: int
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_conjugate: bool
    is_negated: bool

    @property
    def is_real_or_complex(self) -> bool:
        return bool(self.dtype.is_floating_point or self.dtype.is_complex)

    @property
    def steps(self) -> tuple[int, list[tuple[int, int]]]:
        """Its offset, and the extent and stride of each run of axes. A reshape changes none of that."""
        runs: list[tuple[int, int]] = []
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if runs and runs[-1][1] == extent * stride:
                runs[-1] = runs[-1][0] * extent, stride
            elif extent != 1:
                runs.append((extent, stride))
        return self.offset, runs

    def tensor_in(self, elements: Any) -> Any:
        tensor = elements.as_strided(self.shape, self.strides, self.offset)
        tensor = tensor.conj() if self.is_conjugate else tensor
        return torch._neg_view(tensor) if self.is_negated else tensor  # noqa: SLF001


@dataclass
class Allocation:
    dtype: Any  # of the first tensor in it, or of a complex one's parts
    device: Any
    size: int = 0  # elements
    constant: Any = None  # its elements, unless an operation makes it


@dataclass(eq=False)
class Operation:
    """One call of an operator, with a `Slot` for each tensor."""

    operator: Any
    arguments: Sequence[Any]
    named: Mapping[str, Any]
    results: Sequence[Any]  # flattened
    written: Sequence[Slot]  # in place
    may_use_tf32: bool

    @functools.cached_property
    def name(self) -> str:
        return name_of(self.operator)

    @functools.cached_property
    def operands(self) -> list[Slot]:
        return [leaf for leaf in tree_leaves((self.arguments, self.named)) if isinstance(leaf, Slot)]

    @functools.cached_property
    def outputs(self) -> list[Slot]:
        return [*(result for result in self.results if isinstance(result, Slot)), *self.written]

    def argument(self, name: str) -> Any:
        """None if the operator has none of this name."""
        return _by_name(self.operator, self.arguments, self.named).get(name)


class Graph(NamedTuple):
    operations: Sequence[Operation]
    storages: Sequence[Allocation]
    draws: Sequence[str]  # the operators that have drawn random numbers, which are constants
    masks: Sequence[Slot]  # on which shapes have depended. The operations have them as constants too

    def evaluate(
        self, wanted: Sequence[Slot], apply: Apply, widen: Callable[[Any], Any] | None = None
    ) -> dict[Slot, Any]:
        """The tensors in these slots at the end. If constants are to `widen`, all floats are float64."""
        memory = _Memory(self.storages, widen)
        last_uses = {slot.storage: each for each in self.operations for slot in (*each.operands, *each.outputs)}
        for slot in wanted:
            last_uses.pop(slot.storage, None)
        with torch.no_grad(), _default_type(torch.float64 if widen else torch.get_default_dtype()):
            for operation in self.operations:
                if operation.name not in UNSET:
                    result = apply(operation, *memory.filled_in((operation.arguments, operation.named)))
                    memory.store(operation.results, tree_leaves(result))
                for slot in *operation.operands, *operation.outputs:
                    if last_uses.get(slot.storage) is operation:
                        memory.free(slot)
        return {slot: memory.tensor_at(slot) for slot in wanted}

    def maker_of(self, slot: Slot) -> Operation | None:
        """The operation whose result is just the slot's elements, in their order. None if they have changed since."""
        for operation in reversed(self.operations):
            if made := next((each for each in operation.outputs if each.storage == slot.storage), None):
                return operation if not operation.written and made.steps == slot.steps else None
        return None

    def run_again(self, wanted: Sequence[Slot]) -> dict[Slot, Any]:
        """In its own types. The results lack whatever was written behind PyTorch's back, as by a Triton kernel."""
        return self.evaluate(wanted, lambda operation, arguments, named: operation.operator(*arguments, **named))


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """A mode that records a graph. An operator that can be rewritten is recorded as those that it then calls."""

    def __init__(self, rewrite: Rewrite) -> None:
        super().__init__()
        self._rewrite = rewrite
        self._numbers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._operations: list[Operation] = []
        self._storages: list[Allocation] = []
        self._draws: list[str] = []
        self._masks: list[Slot] = []
        self._preserved: set[int] = set()
        self._latest_factors: deque[Any] = deque(maxlen=_KEPT_PRODUCTS)
        self.graph = Graph(self._operations, self._storages, self._draws, self._masks)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would take seconds to import it

    def slot_of(self, tensor: Any, *, is_made: bool = False) -> Slot:
        """Memory that is new to the graph is a constant, unless an operation `is_made` it just now."""
        if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
            raise UsageError("kerncheck cannot follow a sparse, nested or quantized tensor. Use dense ones.")
        memory = tensor.untyped_storage()
        if memory not in self._numbers:
            self._numbers[memory] = len(self._storages)
            self._storages.append(Allocation(_part_of(tensor.dtype), tensor.device))
            if not is_made:
                self._storages[-1].constant = elements_in(memory, _part_of(tensor.dtype))
        storage = self._storages[number := self._numbers[memory]]
        storage.size = max(storage.size, memory.nbytes() // storage.dtype.itemsize)
        layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        return Slot(number, tensor.dtype, *layout, tensor.is_conj(), tensor.is_neg())

    def tensor_at(self, slot: Slot) -> Any:
        """None if its memory is gone. That of the latest products' factors is kept, for fused.py."""
        memory = next((memory for memory, number in self._numbers.items() if number == slot.storage), None)
        return None if memory is None else slot.tensor_in(elements_in(memory, slot.dtype))

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        with self:
            if (result := self._rewrite(operator, arguments, named, self)) is not NotImplemented:
                return result
        if torch.Tag.inplace_view in operator.tags:
            return operator(*arguments, **named)
        if name_of(operator) in _SHAPED_BY_MASK:
            arguments = tree_map_only(torch.Tensor, self._frozen_if_mask, arguments)
        written = _written_by(operator, arguments, named)
        for tensor in written:
            self._preserve(self.slot_of(tensor))
        if draws_random_numbers(operator):
            return self._draw(operator, arguments, named, written)
        tree_map_only(torch.Tensor, self.slot_of, (arguments, named))  # before a view of one could pass for a result
        result = operator(*arguments, **named)
        if name_of(operator) in ("mm", "bmm"):
            self._latest_factors.append([factor.untyped_storage() for factor in arguments[:2]])
        self._record(operator, arguments, named, result, written)
        return result

    def _record(self, operator: Any, arguments: Any, named: Any, result: Any, written: Sequence[Any]) -> None:
        known = len(self._storages)
        results = tree_map_only(torch.Tensor, functools.partial(self.slot_of, is_made=True), tree_leaves(result))
        if written or len(self._storages) > known or isinstance(result, float):  # all else is a view or a question
            arguments, named = tree_map_only(torch.Tensor, self.slot_of, (arguments, named))
            in_place = [self.slot_of(tensor) for tensor in written]
            self._operations.append(
                Operation(operator, arguments, named, results, in_place, _may_use_tf32(operator, result))
            )

    def _draw(self, operator: Any, arguments: Any, named: Any, written: Sequence[Any]) -> Any:
        self._draws.append(name_of(operator))
        result = operator(*arguments, **named)
        for tensor in written:
            self._record(torch.ops.aten.copy_.default, (tensor, tensor.clone()), {}, tensor, [tensor])
        if name_of(operator) == "native_dropout":  # only its mask is a draw
            (x, share, *_), (_, mask) = arguments, result
            with self:
                return x * mask * (1 / (1 - share) if share < 1 else 0), mask
        return result

    def _frozen_if_mask(self, tensor: Any) -> Any:
        """A copy that the graph has not seen made is a constant."""
        if tensor.dtype is not torch.bool:
            return tensor
        self._masks.append(self.slot_of(tensor))
        return tensor.clone()

    def _preserve(self, slot: Slot) -> None:
        """A constant is copied only once the code is about to change it."""
        storage = self._storages[slot.storage]
        if storage.constant is not None and slot.storage not in self._preserved:
            self._preserved.add(slot.storage)
            storage.constant = storage.constant.clone()


def check_is_complete(graph: Graph, slots: Mapping[str, Slot], tensors: Mapping[str, Any]) -> None:
    """Raise UsageError if a kernel has written to the reference's tensors behind PyTorch's back."""
    run_again = functools.partial(graph.run_again, list(slots.values()))
    again = run_again()
    for name, slot in slots.items():
        if has_same_bits(again[slot], tensors[name]):
            continue
        recorded, repeated = (numbers_of(each).nan_to_num(1e300) for each in (tensors[name], again[slot]))
        is_gross = (recorded - repeated).abs().max() > _GROSS * recorded.abs().max()
        if is_gross and has_same_bits(again[slot], run_again()[slot]):
            raise UsageError(
                f"PyTorch's operators do not account for {name} of the reference. Write it with those alone: "
                "kerncheck cannot derive a tolerance from a kernel, or from what `empty` has left."
            )


class _Memory:
    """The storages of one evaluation."""

    def __init__(self, storages: Sequence[Allocation], widen: Callable[[Any], Any] | None) -> None:
        self._storages, self._widen = storages, widen
        self._elements: dict[int, Any] = {}

    def filled_in(self, operands: Any) -> Any:
        return tree_map_only((Slot, torch.dtype), self._filled_in, operands)

    def tensor_at(self, slot: Slot) -> Any:
        storage = self._storages[slot.storage]
        if slot.storage not in self._elements:
            self._elements[slot.storage] = self._first_elements(storage)
        elements = self._elements[slot.storage]
        if _part_of(slot.dtype) != storage.dtype:  # its bits are read as another type
            elements = elements.to(storage.dtype).view(slot.dtype).to(self._type_for(slot.dtype))
        return slot.tensor_in(elements.view(self._type_for(slot.dtype)))

    def store(self, slots: Sequence[Any], results: Sequence[Any]) -> None:
        for slot, result in zip(slots, results, strict=False):
            if not isinstance(slot, Slot) or slot.storage in self._elements or not math.prod(slot.shape):
                continue
            if tuple(result.shape) != slot.shape:
                raise NotInFloat64("the shape of one of its tensors depends on how values are rounded.")
            storage = self._storages[slot.storage]
            elements = elements_in(result.untyped_storage(), self._type_for(storage.dtype))
            layout = result.stride(), result.storage_offset(), result.dtype, len(elements)
            if layout == (slot.strides, slot.offset, self._type_for(slot.dtype), storage.size):
                self._elements[slot.storage] = elements
            else:  # another type may get another kernel, with another layout
                self.tensor_at(slot).copy_(result)

    def free(self, slot: Slot) -> None:
        self._elements.pop(slot.storage, None)

    def _filled_in(self, operand: Any) -> Any:
        return self.tensor_at(operand) if isinstance(operand, Slot) else self._type_for(operand)

    def _first_elements(self, storage: Allocation) -> Any:
        dtype = self._type_for(storage.dtype)
        if storage.constant is None or len(storage.constant) < storage.size:
            size = storage.size * dtype.itemsize
            return torch.full((size,), _UNSET_BYTE, dtype=torch.uint8, device=storage.device).view(dtype)
        return self._widen(storage.constant) if self._widen and dtype.is_floating_point else storage.constant.clone()

    def _type_for(self, dtype: Any) -> Any:
        if self._widen and (dtype.is_floating_point or dtype.is_complex):
            return torch.complex128 if dtype.is_complex else torch.float64
        return dtype


def _part_of(dtype: Any) -> Any:
    return dtype.to_real() if dtype.is_complex else dtype


def _by_name(operator: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {each.name: each.default_value for each in parameters_of(operator)}
    return defaults | dict(zip(defaults, arguments, strict=False)) | dict(named)


def _written_by(operator: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    given = _by_name(operator, arguments, named)
    written = [given[each.name] for each in parameters_of(operator) if each.alias_info and each.alias_info.is_write]
    return tensors_among(written)


def _may_use_tf32(operator: Any, result: Any) -> bool:
    """By PyTorch's own switches, as they stand now."""
    switch = torch.backends.cudnn.conv if "convolution" in name_of(operator) else torch.backends.cuda.matmul
    return switch.fp32_precision == "tf32" and any(getattr(leaf, "is_cuda", False) for leaf in tree_leaves(result))


@contextmanager
def _default_type(dtype: Any) -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)
