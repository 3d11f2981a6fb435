"""Launch a Vulkan shader: with guards, and also as it was written where it is timed or sanitized."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.host.places import located, source_line
from kerncheck.framework.model.arithmetic import Arithmetic
from kerncheck.framework.model.conditions import Condition
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.records import Failure

from ..device.images import Texels
from ..device.launch import Launch
from ..device.layout import GUARD_BYTES
from ..device.memory import NAN_BYTE, HostMemory, View, local_dirt_under
from ..device.transfer import IF_IT_MAY
from ..glsl.program import Shader, group_counts, liberties, skip_cut_loops
from .compiler import CompiledModule, demands_of
from .constants import Constants, Specialised, Values
from .context import VulkanContext, driver_errors
from .guards import guarded
from .interface import Descriptor, DescriptorSlot, ImageParameter, ModuleInterface
from .notes import Notes, Stray
from .opcodes import FLOAT_ARITHMETIC, Decoration, Op
from .pipeline import BlockRange, BoundImage, Dispatch, PipelineLayout, pipelines_of
from .spirv import Line, Module

if TYPE_CHECKING:
    from .sanitizer import ValidationLayer

_POW = 26  # among GLSL's extended instructions
_SHOWN_STRAYS = 5


class VulkanProgram(Shader):
    """A mutant is to blame for its own long loops, since the unchanged shader has passed."""

    def __init__(
        self,
        context: VulkanContext,
        name: str,
        built: CompiledModule,
        is_mutant: bool,
        sanitizer: "ValidationLayer | None",
    ) -> None:
        self._context, self._name, self._built, self._sanitizer = context, name, built, sanitizer
        module = built.module
        self._interface, self._constants = ModuleInterface(module), Constants(module)
        self.parameters, self.arithmetic = self._interface.parameters, _arithmetic_of(module)
        context.abilities.require(module.version, demands_of(module), module.modes)

        descriptors = {binding.slot: binding.descriptor for binding in self._interface.bindings}
        self._notes_slot = DescriptorSlot(
            0, 1 + max((slot.binding for slot in descriptors if slot.set == 0), default=-1)
        )
        descriptors[self._notes_slot] = Descriptor.STORAGE_BUFFER
        with driver_errors():
            layout = PipelineLayout(context, descriptors, self._interface.blank_push_constants().size)
        self._guarded = guarded(module, self._interface, self._notes_slot, context.is_llvmpipe and not is_mutant)
        self._with_guards = pipelines_of(layout, self._guarded.code, module.entry_name)
        self._as_written = pipelines_of(layout, module.assembled(), module.entry_name)
        self._specialised = functools.cache(self._specialise)

    def run(self, launch: Launch) -> float | None:
        values = self._constants.values(launch.options.get("constants", {}), launch.local_size)
        specialised = self._specialised(values)
        if launch.local_size not in (None, specialised.local_size):
            raise UsageError(
                f"The shader, with its constants, fixes its local size at {specialised.local_size}. "
                "Leave local_size out, or declare it with local_size_x_id."
            )
        groups = group_counts(launch.global_size, specialised.local_size)
        for axis, count in enumerate(groups):
            self._context.abilities.require_room("maxComputeWorkGroupCount", count, axis)
        with driver_errors():
            if launch.context.settings.is_measuring or self._sanitizer:
                return self._run_as_written(launch, values, groups)
            self._run_guarded(launch, values, groups)
        return None

    def _specialise(self, values: Values) -> Specialised:
        """Skips the case unless the device has room for its work groups."""
        specialised, abilities = Specialised(self._built.module, values), self._context.abilities
        for axis, size in enumerate(specialised.local_size):
            abilities.require_room("maxComputeWorkGroupSize", size, axis)
        abilities.require_room("maxComputeWorkGroupInvocations", math.prod(specialised.local_size))
        abilities.require_room("maxComputeSharedMemorySize", specialised.shared_bytes)
        return specialised

    def _run_guarded(self, launch: Launch, values: Values, groups: Sequence[int]) -> bool:
        """False if that has failed the case."""
        context, specialised = launch.context, self._specialised(values)
        dirt = local_dirt_under(context.stress) if self._guarded.has_shared_memory else None
        sizes = [argument.size if isinstance(argument, View) else 0 for argument in launch.arguments]
        notes = Notes(self._guarded.sites, sizes, math.prod(specialised.local_size), dirt)
        dispatch = self._dispatch(launch, groups, notes.content, with_bands=True)
        self._with_guards(values).run(dispatch, is_timed=False)
        strays = list(notes.strays())
        for stray in strays:
            if (
                stray.site.writes
                and stray.site.argument is not None
                and (view := launch.arguments[stray.site.argument])
            ):
                view.buffer.written_after()  # the guards have sent it into that band, which this mends
        if notes.loops_were_cut:
            skip_cut_loops()
        reported = {
            (stray.site.name, stray.site.writes): stray
            for stray in reversed(strays)
            if stray.site.writes or Condition.FENCED not in context.stress.excused
        }
        for stray in sorted(reported.values(), key=lambda stray: not stray.site.writes)[:_SHOWN_STRAYS]:
            context.fail(self._failure(stray, specialised))
        return not reported

    def _run_as_written(self, launch: Launch, values: Values, groups: Sequence[int]) -> float | None:
        """No stray access is to hide in that run. So the guards have one of their own first, which is undone."""
        dispatch = self._dispatch(launch, groups, np.zeros(4, np.uint8), with_bands=False)
        before = [(block, block.copy()) for block in dispatch.blocks]
        times = None
        if self._run_guarded(launch, values, groups):  # or else it could stop the device
            for block, content in before:
                block[:] = content
            times = self._as_written(values).run(dispatch, launch.wants_device_time)
            launch.wall_seconds.append(times.wall)
        if self._sanitizer:
            names = {binding.slot: binding.parameter.name for binding in self._interface.bindings}
            self._sanitizer.report(launch.context, names, self._quoted)
        return times.device if times else None

    def _dispatch(self, launch: Launch, groups: Sequence[int], notes: Any, with_bands: bool) -> Dispatch:
        interface, arguments = self._interface, iter(launch.arguments)
        resources: dict[DescriptorSlot, Any] = {self._notes_slot: BlockRange(notes, 0, notes.size)}
        for (slot, descriptor, parameter), argument in zip(interface.bindings, arguments, strict=False):
            if descriptor is Descriptor.STORAGE_BUFFER:
                resources[slot] = self._storage_region(argument, with_bands)
            elif descriptor is Descriptor.UNIFORM_BUFFER:
                self._context.abilities.require_room("maxUniformBufferRange", argument.size)
                resources[slot] = BlockRange(argument.copy(), 0, argument.size)
            elif isinstance(argument, Texels) and isinstance(parameter, ImageParameter):
                resources[slot] = BoundImage(parameter, argument, _region_of(argument.view))
            else:
                resources[slot] = argument
        pushed, references = interface.blank_push_constants(), {}
        for (_, place), argument in zip(interface.pushed, arguments, strict=True):
            if isinstance(argument, View):
                references[place.offset] = _region_of(argument)
            else:
                place.write(pushed, argument)
        return Dispatch(resources, pushed, references, groups)

    def _storage_region(self, view: View | None, with_bands: bool) -> BlockRange:
        """No range may be empty."""
        block, start, size = _region_of(view) if view else BlockRange(np.full(GUARD_BYTES, NAN_BYTE, np.uint8), 0, 0)
        self._context.abilities.require_room("maxStorageBufferRange", size)
        room = min(block.size - start, self._context.abilities["maxStorageBufferRange"])
        return BlockRange(block, start, room if with_bands else max(size, 1))

    def _failure(self, stray: Stray, specialised: Specialised) -> Failure:
        site, side = stray.site, "before the start" if stray.at < 0 else "past the end"
        length = specialised.length_of(site.array) if site.argument is None else stray.length
        name = site.name or ("" if site.argument is None else self.parameters[site.argument].name)
        text = f"The kernel {self._name} {'wrote' if site.writes else 'read'} {side} of "
        text += f"`{name}`: " if name else f"{'a vector' if site.array.op == Op.TYPE_VECTOR else 'an array'}: "
        text += f"at index {stray.at}, where it has {length} element(s).{'' if site.writes else f' {IF_IT_MAY}'}"
        kind = FailureKind.OUT_OF_BOUNDS if site.writes else FailureKind.STRAY_ACCESS
        return Failure(kind, f"{text}\n{self._quoted(site.line)}" if site.line else text, callers_place())

    def _quoted(self, line: Line) -> str:
        origin = self._built.origin(line)
        text = origin.text.strip() or source_line(origin.file, origin.line)
        return located(origin.file, origin.line) + (text and f": {text}")


def _region_of(view: View) -> BlockRange:
    assert isinstance(view.memory, HostMemory)
    return BlockRange(view.memory.host, view.start, view.size)


def _arithmetic_of(module: Module) -> Arithmetic:
    steps = [operands for op, operands in module.code if op in FLOAT_ARITHMETIC]
    results = [(module.type_of(id).innermost.dtype, id) for _, id, *_ in steps]
    computes_in_halves = any(
        dtype == np.float16 or (dtype == np.float32 and module.has(Decoration.RELAXED_PRECISION, id))
        for dtype, id in results
    )
    calls_pow = any(op == Op.EXT_INST and operands[3] == _POW for op, operands in module.code)
    return liberties(calls_pow, computes_in_halves)
