"""One `compare`: the reference as it is written, the candidate in guarded memory, and the verdict on each tensor.

A tensor that equals the reference's own bit for bit is right. Only if another is left does the reference run once more,
to be recorded as a formula.
"""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch

from kerncheck.framework.case import attempt
from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.checks.tracking import Precision
from kerncheck.framework.host.process import within_free_memory
from kerncheck.framework.model.arithmetic import Arithmetic
from kerncheck.framework.model.conditions import Condition
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.records import Failure, ToleranceUse

from ..device.transfer import Transfer
from .allocations import Allocations
from .backend import backend, backend_for
from .formula.fused import layers_in_steps, taken_apart
from .formula.graph import Graph, NotInFloat64, Recorder, Slot
from .formula.noise import Liberties
from .generators import same_draws
from .judging import Finding, Standard
from .operands import Operand, Operands, Outcome
from .patching import switched_off
from .resident import ResidentTensors
from .running import Runner
from .strides import Promises, harsher_gradient_strides
from .tensors import has_same_bits, numbers_of

_ON_CPU = "It ran on the CPU, where its inputs are. Make them on the GPU if it needs one."
_OF_INPUT = "The reference does not. If the candidate may use it up, wrap it in a function that passes it a clone."
_OF_MODULE = "The reference does not."
_OF_GRADIENT = "Autograd may also hand that tensor to other branches, as after a residual sum, so write to a new one."
_GROSS = 0.01  # of a tensor's largest value. Two runs of the same operators are closer, even with atomic sums


@dataclass(frozen=True)
class Comparison:
    """What `compare` was given."""

    candidate: Callable[..., Any]
    name: str  # the candidate's
    reference: Callable[..., Any]
    inputs: Sequence[Any]
    kwargs: Mapping[str, Any]
    precision: Precision | None
    arithmetic: Arithmetic
    promises: Promises

    def check(self) -> None:
        """Fail the running case for all that is wrong."""
        started, meter = time.perf_counter(), attempt.active().meter
        with without_shortcuts():
            _Check(self).run()
        meter.overhead += time.perf_counter() - started


class _Check:
    """A comparison in one run of a case."""

    def __init__(self, asked: Comparison) -> None:
        self._asked, self._state, self._context = asked, attempt.active(), attempt.launch_context()
        self._operands = Operands(asked.candidate, asked.reference, asked.inputs, asked.kwargs, _usual_device)
        self._device = self._operands.device
        self._incoming: dict[str, Any] = {}  # the gradient for each result that needs one, with the strides to give it
        self._changed: list[Operand] = []  # by the reference

    def run(self) -> None:
        asked, arguments = self._asked, self._operands.arguments
        asked.promises.check_names([*arguments.declared, *arguments.names])
        with self._room_for_reference():
            expected = self._run_reference()
        found, poison_seed = self._run_candidate()
        if self._fails_in_kind(found, expected):
            return
        own, theirs = self._tensors_of(expected), self._tensors_of(found)
        self._check_gradients_exist(found, expected, own, theirs)
        alike = {name: tensor for name, tensor in theirs.items() if self._is_alike(name, tensor, own[name])}
        self._check_is_no_empty_check(own)
        differing = {name: tensor for name, tensor in alike.items() if not has_same_bits(tensor, own[name])}
        if differing and any(strides and not any(strides) for _, strides in self._incoming.values()):
            differing = self._changed_by_expansion(differing)
        with self._room_for_reference():
            self._report(self._findings(differing, own, poison_seed) if differing else {})

    # The two sides.

    def _run_reference(self) -> Outcome:
        with same_draws():
            outcome = self._operands.call(self._asked.reference, _plain_copy, self._draw_incoming)
        self._changed = [each for each in self._operands.all if _has_changed(each, outcome)]
        return outcome._replace(given={}, left={each: outcome.left[each] for each in self._changed})

    def _draw_incoming(self, name: str, result: Any) -> Any:
        if not result.requires_grad:
            return None
        generator = torch.Generator(result.device).manual_seed((self._state.seed + len(self._incoming)) % 2**63)
        drawn_type = result.dtype if result.element_size() > 1 else torch.float32
        values = torch.randn(result.shape, dtype=drawn_type, device=result.device, generator=generator).to(result.dtype)
        strides = harsher_gradient_strides(_incoming_name(name), result.shape, self._context.stress)
        if strides is not None and not any(strides):
            values = values.flatten()[0].expand_as(values)
        self._incoming[name] = values, strides
        return values.clone()

    def _run_candidate(self) -> tuple[Outcome, int]:
        found, poison_seed = self._run_guarded()
        if self._context.stress.meets(Condition.AGAIN, "each launch is repeated on the same inputs"):
            first, second = self._tensors_of(found), self._tensors_of(self._run_guarded()[0])
            for name in (name for name in first if not has_same_bits(first[name], second.get(name))):
                self._fail(FailureKind.UNREPEATABLE, f"{self._subject} gave other bits in {name} the second time.")
        return found, poison_seed

    def _changed_by_expansion(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """An expanded gradient has other values too, on which formulas tend to cancel. Only its strides count."""
        self._incoming = {name: (values.contiguous(), None) for name, (values, _) in self._incoming.items()}
        if_dense = self._tensors_of(self._run_guarded()[0])
        return {name: tensor for name, tensor in tensors.items() if not has_same_bits(tensor, if_dense.get(name))}

    def _run_guarded(self) -> tuple[Outcome, int]:
        asked, stress, on_device = self._asked, self._context.stress, backend_for(self._device)
        transfer = Transfer(on_device, self._context, asked.name, noun="The candidate")
        tensors = ResidentTensors(transfer, self._device)
        runner = Runner(on_device, transfer, Allocations(tensors.unset_like, self._device), asked.name, _ON_CPU)

        def guarded_copy(operand: Operand) -> Any:
            name, values = operand.name, operand.values
            is_writable = operand in self._changed or (operand.is_candidates_own and operand.is_buffer)
            if values.device != self._device or not values.numel():
                return values.clone()
            if operand.holders:  # PyTorch has allocated it
                return tensors.copy_of(name, values, is_writable=is_writable, stays_aligned=True, advice=_OF_MODULE)
            strides = asked.promises.harsher_strides(name, values.shape, stress, is_float=values.is_floating_point())
            return tensors.copy_of(name, values, strides, is_writable=is_writable, advice=_OF_INPUT)

        def guarded_incoming(name: str, result: Any) -> Any:
            values, strides = self._incoming.get(name, (None, None))
            if values is None or (values.shape, values.dtype) != (result.shape, result.dtype):
                return None
            if values.device != self._device or result.device != self._device or not values.numel():
                return values.to(result.device, copy=True)
            words = _incoming_name(name)
            return tensors.copy_of(words, values, strides, is_writable=False, stays_aligned=True, advice=_OF_GRADIENT)

        on_device.release_cached_memory()
        with transfer.of([], []), same_draws():
            outcome = self._operands.call(asked.candidate, guarded_copy, guarded_incoming, runner.run)
        for operand, left in outcome.left.items():
            may_change = operand in self._changed or operand.is_buffer
            is_replaced = left.data_ptr() != outcome.given[operand].data_ptr()
            if is_replaced and not (may_change or has_same_bits(left, operand.values)):
                transfer.fail(f"replaced its parameter `{operand.name}` with other values.", FailureKind.INPUT_CHANGED)
        return outcome, tensors.poison_seed

    def _tensors_of(self, outcome: Outcome) -> dict[str, Any]:
        """All that is compared, by the words that name it."""
        results = {name: result for name, result in outcome.results.items() if isinstance(result, torch.Tensor)}
        changed = {f"`{each.name}` after the call": outcome.left[each] for each in self._changed}
        gradients = {_gradient_name(each): found for each, found in outcome.gradients.items() if found is not None}
        return results | changed | gradients

    # What needs no tolerance.

    def _fails_in_kind(self, found: Outcome, expected: Outcome) -> bool:
        """Fail the case unless the candidate has returned the same kinds of thing, and say whether it has failed."""
        if found.results.keys() != expected.results.keys():
            theirs, own = (", ".join(outcome.results) or "nothing" for outcome in (found, expected))
            self._fail(FailureKind.SHAPE, f"{self._subject} gives {theirs}; the reference gives {own}.")
            return True
        faults = []
        for name, own in expected.results.items():
            theirs = found.results[name]
            are_tensors = isinstance(own, torch.Tensor), isinstance(theirs, torch.Tensor)
            if not all(are_tensors) and (any(are_tensors) or own != theirs):
                faults.append(f"{_capitalised(name)} is {_shown(theirs)}, and the reference's is {_shown(own)}.")
        for fault in faults:
            self._fail(FailureKind.MISMATCH, fault)
        return bool(faults)

    def _is_alike(self, name: str, theirs: Any, own: Any) -> bool:
        """Fail the case if it is not."""
        if theirs.shape != own.shape:
            text = f"has the shape {list(theirs.shape)}, and the reference's has {list(own.shape)}."
            self._fail(FailureKind.SHAPE, f"{_capitalised(name)} {text}")
        elif theirs.dtype != own.dtype:
            text = f"is {theirs.dtype}, and the reference's is {own.dtype}. If that is meant, convert the reference's."
            self._fail(FailureKind.TYPE, f"{_capitalised(name)} {text}")
        elif theirs.device != own.device:
            self._fail(FailureKind.TYPE, f"{_capitalised(name)} is on {theirs.device}, and not on {own.device}.")
        return (theirs.shape, theirs.dtype, theirs.device) == (own.shape, own.dtype, own.device)

    def _check_gradients_exist(
        self, found: Outcome, expected: Outcome, own: dict[str, Any], theirs: dict[str, Any]
    ) -> None:
        """Afterwards `theirs` has no name that `own` lacks. A gradient of None stands for zeros."""
        for name in found.without_backward:
            self._fail(
                FailureKind.MISMATCH,
                f"{_capitalised(name)} has no backward pass, and the reference's has. To check only the forward pass, "
                "call compare under torch.no_grad().",
            )
        for operand, gradient in found.gradients.items():
            name, wanted = _gradient_name(operand), expected.gradients.get(operand)
            if gradient is None and wanted is not None and wanted.any():
                hint = " A module's parameter goes with the reference's of the same name or the same values."
                self._fail(FailureKind.MISMATCH, f"{_capitalised(name)} is missing.{hint if operand.holders else ''}")
            elif gradient is not None and wanted is None:
                del theirs[name]
                self._check_is_unused(operand, gradient)

    def _check_is_unused(self, operand: Operand, gradient: Any) -> None:
        """For a gradient that only the candidate gives."""
        name = _capitalised(_gradient_name(operand))
        if operand.is_candidates_own:
            text = "cannot be checked, as the reference has no such parameter. Give it one, or freeze the candidate's."
            attempt.fail_empty_check(FailureKind.EMPTY_COMPARISON, f"{name} {text}", callers_place())
        elif gradient.any():
            self._fail(FailureKind.MISMATCH, f"{name} is not 0, and the reference does not depend on that input.")

    def _check_is_no_empty_check(self, own: Mapping[str, Any]) -> None:
        where = callers_place()
        attempt.count_check()
        if self._asked.candidate == self._asked.reference:
            attempt.fail_empty_check(FailureKind.SELF_COMPARISON, "The candidate is the reference.", where)
        if not own:
            text = "The reference returns no tensor, and changes none."
            attempt.fail_empty_check(FailureKind.EMPTY_COMPARISON, text, where)
        for name, tensor in own.items():
            if not (tensor.is_floating_point() or tensor.is_complex()) or not (are_nan := tensor != tensor).any():
                continue
            if are_nan.all() or all(numbers_of(each.values).isfinite().all() for each in self._operands.all):
                text = f"The reference has NaN in {name}, where any NaN would pass. Is it undefined for these inputs?"
                attempt.fail_empty_check(FailureKind.NAN_REFERENCE, text, where)

    # The derived tolerance.

    def _findings(self, found: Mapping[str, Any], own: Mapping[str, Any], poison_seed: int) -> dict[str, Finding]:
        standard = self._standard(own)
        wants_advice = not (self._state.settings.mutation or standard.graph.draws)
        findings = standard.findings(found, poison_seed, with_advice=wants_advice)
        kinds = {finding.failure.kind for finding in findings.values() if finding.failure}
        if standard.graph.draws and FailureKind.MISMATCH in kinds:
            raise UsageError(
                f"The reference draws random numbers, with {standard.graph.draws[0]}, and the results differ. They can "
                "be compared only if the candidate makes the same calls of PyTorch's generator. Otherwise pass the "
                "numbers to both as an input, or turn dropout off with eval()."
            )
        return findings

    def _standard(self, own: Mapping[str, Any]) -> Standard:
        """A trial that changes only the candidate's memory finds that of the plain run."""
        liberties, kept = Liberties(self._asked.precision, self._asked.arithmetic), self._context.stress.kept
        key = Standard, callers_place(), liberties
        earlier: Standard | None = kept.get(key) if self._context.stress.trial else None
        if earlier and earlier.own.keys() == own.keys() and all(has_same_bits(own[n], earlier.own[n]) for n in own):
            return earlier
        if not earlier:
            kept.clear()
        standard = Standard(own, *self._recorded(own), liberties)
        kept.setdefault(key, standard)
        return standard

    def _recorded(self, own: Mapping[str, Any]) -> tuple[Graph, dict[str, Slot]]:
        def incoming(name: str, result: Any) -> Any:
            return self._incoming[name][0].clone() if name in self._incoming else None

        recorder = Recorder(taken_apart)
        with same_draws(), layers_in_steps(), recorder:
            tensors = self._tensors_of(self._operands.call(self._asked.reference, _plain_copy, incoming))
        if any(name not in tensors or tensors[name].shape != own[name].shape for name in own):
            raise UsageError("The reference gives other shapes each time. It has to depend on its inputs alone.")
        slots = {name: recorder.slot_of(tensors[name]) for name in own}
        _check_is_complete(recorder.graph, slots, tensors)
        return recorder.graph, slots

    def _report(self, findings: Mapping[str, Finding]) -> None:
        where = callers_place()
        for name, finding in findings.items():
            if finding.failure:
                attempt.record(
                    replace(finding.failure, text=f"{_capitalised(name)}: {finding.failure.text}", where=where)
                )
            elif finding.is_boundless:
                text = (
                    f"The reference may err so much in {name} that zeros would pass. Try a wider type, or tamer data."
                )
                attempt.fail_empty_check(FailureKind.BOUNDLESS, text, where)
        usage = min(max((finding.usage for finding in findings.values()), default=0.0), 1e300)
        use = self._state.tolerances.setdefault(where, ToleranceUse("the derived bound", derived=True, where=where))
        use.zeros_pass |= any(finding.is_boundless for finding in findings.values())
        if usage > use.usage:
            use.usage, use.error = usage, f"{usage:.3g} times the bound"

    @property
    def _subject(self) -> str:
        return f"The candidate {self._asked.name}"

    def _fail(self, kind: FailureKind, text: str) -> None:
        attempt.record(Failure(kind, text, callers_place()))

    @contextmanager
    def _room_for_reference(self) -> Iterator[None]:
        """On the CPU, an allocation has to fail before the system ends the process."""
        try:
            with within_free_memory() if self._device.type == "cpu" else nullcontext():
                yield
        except NotInFloat64 as error:
            raise UsageError(f"The reference cannot be evaluated in float64: {error}") from None
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)):
                raise
            raise UsageError(
                f"The reference needs more memory than {self._device} has free. It is evaluated in float64, and some "
                "twenty copies of its largest tensor may be needed. Compare at a smaller size, such as a smaller batch."
            ) from None


def _usual_device() -> Any:
    backend.require_device()
    return backend.torch_device


def _plain_copy(operand: Operand) -> Any:
    return operand.values.clone()


def _has_changed(operand: Operand, outcome: Outcome) -> bool:
    """A write counts even if it leaves the same values. But not every operator tells of its writes."""
    left = outcome.left[operand]
    return bool(outcome.given[operand]._version) or not has_same_bits(left, operand.values)  # noqa: SLF001


def _check_is_complete(graph: Graph, slots: Mapping[str, Slot], tensors: Mapping[str, Any]) -> None:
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


def without_shortcuts() -> AbstractContextManager[None]:
    """By default PyTorch lets cuDNN use TF32, and cuBLAS add in 16 bits. A reference is taken to mean neither."""
    reductions = "allow_bf16_reduced_precision_reduction", "allow_fp16_reduced_precision_reduction"
    cudnn = torch.backends.cudnn
    # To read the older switch is an error once the newer has been set otherwise.
    tf32 = [(cudnn, "allow_tf32")] if cudnn.conv.fp32_precision == cudnn.rnn.fp32_precision == "tf32" else []
    return switched_off([*tf32, *((torch.backends.cuda.matmul, name) for name in reductions)])


def _incoming_name(result: str) -> str:
    return "incoming gradient" if result == "the result" else f"incoming gradient of {result}"


def _gradient_name(operand: Operand) -> str:
    return f"the gradient of `{operand.name}`"


def _capitalised(words: str) -> str:
    return words[0].upper() + words[1:]


def _shown(result: Any) -> str:
    return "a tensor" if isinstance(result, torch.Tensor) else repr(result)
