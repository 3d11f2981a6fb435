"""One call of a Function."""

import functools
import inspect
import re
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves, tree_map_only, tree_unflatten

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.checks.elements import bits
from kerncheck.framework.checks.expectations import skip
from kerncheck.framework.checks.harsh_data import count_non_finite
from kerncheck.framework.host.places import format_error
from kerncheck.framework.model.conditions import Condition
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import MachineError, UsageError
from kerncheck.framework.model.instruments import DEVICE_TIMER

from ..device.arrays import Output
from ..device.launch import DeviceFault
from ..device.transfer import Transfer
from .allocations import Allocations
from .backend import PyTorchBackend
from .modules import ModuleState
from .strides import Promises
from .tensors import TensorArgument, becomes_tensor

_MAY_BE_REFUSED = Condition.STRIDED, Condition.UNALIGNED, Condition.FENCED  # a fenced input is unaligned too
_ON_CPU = "It ran on the CPU. If it cannot, write Function(..., needs_cuda=True), and it is skipped there."


class Call:
    def __init__(
        self,
        backend: PyTorchBackend,
        context: LaunchContext,
        function: Callable[..., Any],
        name: str,
        promises: Promises,
    ) -> None:
        self._backend, self._context, self._function, self._name = backend, context, function, name
        self._transfer = Transfer(backend, context, name, noun="The function")
        self._promises = promises

    def run(self, declared: Sequence[inspect.Parameter], arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """`declared` are the parameters in the callable's signature."""
        names = [each.name for each in declared if each.kind is not each.KEYWORD_ONLY]
        entries, structure = tree_flatten_with_path((list(arguments), dict(named)))
        leaves = [leaf.item() if isinstance(leaf, np.int64 | np.float64) else leaf for _, leaf in entries]
        tensors = {
            position: self._argument(_name_at(path, names), leaf)
            for position, (path, leaf) in enumerate(entries)
            if becomes_tensor(leaf)
        }
        self._promises.check_names([*(each.name for each in declared), *(_name_at(path, names) for path, _ in entries)])
        state = ModuleState(self._function, self._transfer)
        sent = [*self._restrided(tensors.values()), *state.arguments]
        allocations = Allocations(self._transfer, self._backend.torch_device)
        with self._transfer.of([each.parameter for each in sent], [each.array for each in sent]) as views:
            guarded = (each.tensor(view, self._backend.torch_device) for each, view in zip(sent, views, strict=True))
            for position in tensors:
                leaves[position] = next(guarded)
            function = state.bound_to(list(guarded))
            positional, keywords = tree_unflatten(leaves, structure)
            try:
                results = [
                    self._run_measured(allocations, functools.partial(function, *positional, **keywords))
                    for _ in self._transfer.rounds(has_results=True)
                ]
            except Exception as error:
                self._consider(error)
                raise
            state.check_parameters()
        arrays = [tree_map_only(torch.Tensor, allocations.array_of, result) for result in results]
        count_non_finite((leaf for leaf in tree_leaves(arrays) if isinstance(leaf, np.ndarray)), self._context)
        if self._context.stress.wants(Condition.DIRTY):
            allocations.let_scratch_be_dirty()
        if len(arrays) > 1:
            self._compare(*arrays)
        return arrays[-1]

    def _run_measured(self, allocations: Allocations, call: Callable[[], Any]) -> Any:
        meter, gpu = self._context.meter, self._backend.gpu
        times_kernels = bool(gpu) and meter.wants(DEVICE_TIMER)
        with ExitStack() as stack:
            kernel_seconds = stack.enter_context(timing_kernels()) if times_kernels else {}
            if self._backend.has_triton:
                from .triton import watching_triton

                stack.enter_context(watching_triton(self._backend.name, self._context, interprets=not gpu))
            started = time.perf_counter()
            with self._finishing(), allocations:
                result = call()
            seconds = time.perf_counter() - started - allocations.seconds
        moved = self._transfer.bytes_moved if meter.is_on and meter.units else 0
        meter.add_wall_time(seconds, moved)
        for name, each in (kernel_seconds if gpu else {self._name: seconds}).items():
            meter.add(DEVICE_TIMER, name, each, moved if len(kernel_seconds) <= 1 else 0)
        return result

    @contextmanager
    def _finishing(self) -> Iterator[None]:
        """Wait for all streams. A fault on the GPU also takes the place of the error that PyTorch makes of it."""
        try:
            yield
        finally:
            self._backend.finish(self._context)

    def _argument(self, name: str, given: Any) -> TensorArgument:
        try:
            return TensorArgument.of(name, given)
        except TypeError as error:
            raise UsageError(f"The argument `{name}` of {self._name} {error}.") from None

    def _restrided(self, arguments: Collection[TensorArgument]) -> Iterator[TensorArgument]:
        """The arguments as a trial wants them. Views of one output that overlap have to stay the same memory."""
        outputs = [each for each in arguments if isinstance(each.values, Output)]
        for each in arguments:
            others = (other.values for other in outputs if other is not each)
            is_shared = isinstance(each.values, Output) and any(
                np.may_share_memory(each.values, other) for other in others
            )
            yield each if is_shared else each.restrided(self._promises, self._context.stress)

    def _consider(self, error: Exception) -> None:
        """Skip the run if the error is our doing. On other strides or addresses, it is the callable's refusal."""
        if isinstance(error, DeviceFault):
            return
        if self._context.stress.condition in _MAY_BE_REFUSED and not isinstance(error, MachineError):
            words = f"{type(error).__name__}: {error}".rstrip(": ")
            skip(f"{self._name} refuses such an input, with {textwrap.shorten(words, 80)}")
        if self._context.settings.sanitize and "stream is capturing" in format_error(error):
            skip(f"{self._name} allocates in a CUDA graph, which needs the allocator that --sanitize turns off.")
        if not self._backend.gpu and re.search("(?i)cuda|active drivers", format_error(error)):
            error.add_note(_ON_CPU)

    def _compare(self, first: Any, second: Any) -> None:
        for number, (earlier, later) in enumerate(zip(tree_leaves(first), tree_leaves(second), strict=False), start=1):
            if isinstance(earlier, np.ndarray) and not np.array_equal(bits(earlier), bits(np.asarray(later))):
                self._transfer.fail(f"gave other bits in result {number} the second time.", FailureKind.UNREPEATABLE)


def _name_at(path: Sequence[Any], names: Sequence[str]) -> str:
    """`path` leads to an argument by position or by name, and then into it."""
    _, argument, *inside = path
    if hasattr(argument, "key"):
        return f"{argument.key}{keystr(inside)}"
    return f"{names[argument.idx] if argument.idx < len(names) else f'argument {argument.idx + 1}'}{keystr(inside)}"


# Time each kernel that a callable launches. Events around the call would also count its Python, and our guards.

_TRANSFERS = "Memcpy", "Memset"


@contextmanager
def timing_kernels() -> Iterator[dict[str, float]]:
    """Once the block has ended, this has the seconds of the kernels on all streams, by their bare names."""
    seconds: defaultdict[str, float] = defaultdict(float)
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        yield seconds
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA and not event.name.startswith(_TRANSFERS):
            name = event.name.replace("(anonymous namespace)::", "").partition("<")[0].partition("(")[0]
            seconds[name.split()[-1]] += event.device_time * 1e-6
