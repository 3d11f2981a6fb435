"""Launch OpenCL kernels."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyopencl as cl

from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.checks.expectations import skip
from kerncheck.framework.model.conditions import Condition
from kerncheck.framework.model.enums import FailureKind, Weakness
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.instruments import DEVICE_MEMORY, Meter
from kerncheck.framework.model.records import Failure

from ..device.images import Sampler, Texels
from ..device.launch import Launch, Program, usual_group
from ..device.memory import Filler, View, local_dirt_under
from ..device.signatures import Parameter
from .context import Context, OpenCLMemory
from .guards import BANDS, SIDES, blank_notes, declared_bytes, stray_writes
from .local_memory import Local

RUNTIME_LOCAL_BYTES = 8  # NVIDIA reports a few for a kernel that declares none
_LOCAL_ALIGNMENT = 128  # a runtime may lose that many bytes to each variable


class Built:
    """One build of a kernel. If it has guards, `band` bytes lie on each side of its local `variables`."""

    def __init__(
        self,
        kernel: cl.Kernel,
        device: cl.Device,
        parameters: Sequence[Parameter],
        struct_sizes: dict[str, int],
        variables: Sequence[str],
        band: int,
        has_image_guards: bool,
    ) -> None:
        self.kernel, self.parameters, self.variables, self.band = kernel, parameters, variables, band
        self.has_image_guards, self._struct_sizes = has_image_guards, struct_sizes
        self._values: dict[int, bytes] = {}  # a kernel keeps its arguments, and pyopencl is slow to set a value
        info = cl.kernel_work_group_info
        self.largest_group = kernel.get_work_group_info(info.WORK_GROUP_SIZE, device)
        self.local_bytes = kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device)
        self.demanded_group = kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device)

    def set_arguments(self, arguments: Sequence[Any]) -> None:
        for index, (parameter, argument) in enumerate(zip(self.parameters, arguments, strict=True)):
            if isinstance(argument, Local):
                argument = cl.LocalMemory(argument.nbytes + 2 * self.band)
            elif isinstance(argument, DeviceImage):
                argument = argument.handle
            elif isinstance(argument, bytes):
                if self._values.get(index) == argument:
                    continue
                if (size := self._struct_sizes.get(parameter.name, len(argument))) != len(argument):
                    raise UsageError(f"The argument `{parameter}` has {size} bytes, and got {len(argument)}.")
            try:
                self.kernel.set_arg(index, argument)
            except cl.Error as error:
                raise UsageError(f"OpenCL refuses the argument `{parameter}`: {error}") from None
            if isinstance(argument, bytes):
                self._values[index] = argument


class Variants(Protocol):
    """Those of one kernel. `first` is any that has been made."""

    first: Built

    @property
    def plain(self) -> Built:
        """As it was written."""

    @property
    def declares_locals(self) -> bool:
        """Whether it has local memory besides its arguments."""

    def guarded(self, band: int) -> Built | None:
        """None if its source cannot be given guards."""


class OpenCLProgram(Program):
    takes_offset = True

    def __init__(self, context: Context, name: str, builds: Variants) -> None:
        self._context, self._name, self._builds = context, name, builds
        self.parameters = builds.first.parameters
        self._most_local_bytes = context.device.local_mem_size
        if all(builds.first.demanded_group):
            self.local_size = tuple(builds.first.demanded_group)

    def run(self, launch: Launch) -> float | None:
        pairs = zip(self.parameters, launch.arguments, strict=True)
        sizes = {parameter.name: argument.nbytes for parameter, argument in pairs if isinstance(argument, Local)}
        event = self._run_guarded(launch, sizes) or self._run_plain(launch, sizes)
        _note_memory(launch.context.meter)
        return (event.profile.end - event.profile.start) * 1e-9 if launch.wants_device_time else None

    def _run_guarded(self, launch: Launch, sizes: dict[str, int]) -> cl.Event | None:
        """None unless it has run. The sanitizer needs no guards, and a kernel is timed as it was written."""
        has_locals = bool(sizes) or self._builds.declares_locals
        pairs = zip(self.parameters, launch.arguments, strict=True)
        written = [(parameter, it) for parameter, it in pairs if isinstance(it, Texels) and not parameter.read_only]
        if not (has_locals or written) or self._context.sanitizer or 0 in sizes.values():
            return None
        dirt = local_dirt_under(launch.context.stress) if has_locals else None
        if launch.context.settings.is_measuring and not dirt:
            return None
        if not all(can_be_guarded(self._context, *image) for image in written):
            return None
        group = launch.local_size or (1,) * len(launch.global_size)
        groups = list(map(operator.floordiv, launch.global_size, group))
        bands = (*BANDS, 0) if dirt or written else BANDS
        for built in filter(None, map(self._builds.guarded, bands if has_locals else BANDS[:1])):
            spare = len(sizes) * 2 * built.band + (len(built.variables) * _LOCAL_ALIGNMENT if built.band else 0)
            if built.local_bytes + sum(sizes.values()) + spare > self._most_local_bytes:
                continue
            notes = blank_notes(built.variables, sizes, dirt or 0, groups if built.variables else [0])
            passed = self._set_arguments(built, launch)
            try:
                buffer = cl.Buffer(self._context.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=notes)
                if built.variables:
                    built.kernel.set_arg(len(passed), buffer)
                event = self._enqueue(built, launch)
            except cl.Error:  # the guards take registers too
                continue
            self._finish(event, launch, passed)
            cl.enqueue_copy(self._context.queue, notes, buffer)
            self._fail(launch, stray_writes(built.variables, notes))
            if self._has_other_locals(built, declared_bytes(built.variables, notes)) or not built.band:
                self._remark_on_guards(launch)
            return event
        if dirt:
            launch.context.stress.cannot_meet(Condition.DIRTY, "kerncheck cannot fill this kernel's local memory")
        return None

    def _run_plain(self, launch: Launch, sizes: dict[str, int]) -> cl.Event:
        built, group = self._builds.plain, launch.local_size
        if built.local_bytes + sum(sizes.values()) > self._most_local_bytes:
            skip(f"The OpenCL device has {self._most_local_bytes:,} bytes of local memory.")
        passed = self._set_arguments(built, launch)
        try:
            event = self._enqueue(built, launch)
        except cl.Error:
            # Asked only now, because NVIDIA reports 256 for kernels that run well in groups of 1,024.
            if group and math.prod(group) > built.largest_group:
                skip(f"The OpenCL device runs this kernel in work groups of at most {built.largest_group}.")
            if group and any(map(operator.gt, group, limits := self._context.device.max_work_item_sizes)):
                skip(f"The OpenCL device has work groups of at most {tuple(limits)} in each dimension.")
            raise
        self._finish(event, launch, passed)
        if any(sizes.values()) or self._builds.declares_locals or self._has_other_locals(built, known_bytes=0):
            self._remark_on_guards(launch)
        return event

    def _has_other_locals(self, built: Built, known_bytes: int) -> bool:
        """Whether it declares more than its `variables`, which take `known_bytes`."""
        padding = RUNTIME_LOCAL_BYTES + len(built.variables) * _LOCAL_ALIGNMENT
        return built.local_bytes > known_bytes + (0 if self._context.counts_local_bytes_exactly else padding)

    def _remark_on_guards(self, launch: Launch) -> None:
        if not (self._context.sanitizer or launch.context.settings.is_measuring):
            text = (
                f"The kernel {self._name} has local memory that kerncheck cannot guard, so a write outside it may "
                "pass. --sanitize checks it."
            )
            launch.context.remark(Weakness.NOT_GUARDED, text, callers_place())

    def _set_arguments(self, built: Built, launch: Launch) -> list[Any]:
        passed = [self._passed(built, *pair) for pair in zip(self.parameters, launch.arguments, strict=True)]
        built.set_arguments(passed)
        return passed

    def _finish(self, event: cl.Event, launch: Launch, passed: Sequence[Any]) -> None:
        event.wait()
        images = [argument for argument in passed if isinstance(argument, DeviceImage)]
        for image in images:
            image.copy_back()
            self._fail(launch, image.stray_writes())
        if self._context.sanitizer:
            self._context.sanitizer.report(launch.context, bool(images))

    def _enqueue(self, built: Built, launch: Launch) -> cl.Event:
        queue = self._context.profiling_queue if launch.wants_device_time else self._context.queue
        group = launch.local_size
        if not group and self._context.sanitizer:  # it would take groups of one, in which nothing can race
            group = usual_group(launch.global_size)
        return cl.enqueue_nd_range_kernel(queue, built.kernel, launch.global_size, group, launch.global_offset)

    def _fail(self, launch: Launch, writes: Iterator[str]) -> None:
        """For the first of them."""
        if text := next(writes, None):
            launch.context.fail(Failure(FailureKind.OUT_OF_BOUNDS, f"The kernel {self._name} {text}", callers_place()))

    def _passed(self, built: Built, parameter: Parameter, argument: Any) -> Any:
        match argument:
            case View():
                assert isinstance(argument.memory, OpenCLMemory)
                if parameter.qualifiers == "__constant":
                    return argument.memory.constant(argument.start, argument.size)
                return argument.memory.tail(argument.start)
            case np.ndarray():  # a 3-vector has the size of 4
                return (np.resize(argument, 4) if argument.size == 3 else argument).tobytes()
            case Local():
                return argument
            case Texels():
                return DeviceImage(self._context, parameter, argument, built.has_image_guards)
            case Sampler():
                return device_sampler(self._context, argument)
        return None  # a null pointer


def _note_memory(meter: Meter) -> None:
    if meter.wants(DEVICE_MEMORY):
        sizes = (size for buffer, size in meter.buffers.items() if isinstance(buffer.memory, OpenCLMemory))
        meter.peak(DEVICE_MEMORY, "Max in use", sum(sizes))


# OpenCL's images and samplers, for the time of one launch.

# For each type of parameter: how many dimensions its arrays have besides the channels, and its kind of memory.
IMAGE_TYPES = {
    "image1d_buffer_t": (1, "IMAGE1D_BUFFER"),
    "image2d_t": (2, "IMAGE2D"),
    "image2d_array_t": (3, "IMAGE2D_ARRAY"),
    "image3d_t": (3, "IMAGE3D"),
}
_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}


class DeviceImage:
    """If the kernel `is_guarded` and may write it, it has the spare columns of image_guards.py."""

    def __init__(self, context: Context, parameter: Parameter, texels: Texels, is_guarded: bool) -> None:
        self._queue, self._texels, self._is_written = context.queue, texels, not parameter.read_only
        if texels.sampler != Sampler():
            raise UsageError("In OpenCL a sampler is an argument of its own, or a constant in the kernel.")
        if not context.device.image_support:
            skip("The OpenCL device has no images.")
        kind = getattr(cl.mem_object_type, IMAGE_TYPES[parameter.type_name][1])
        order, element = _ORDERS[texels.channels], _channel_type(texels)
        layout = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, element))
        access = getattr(cl.mem_flags, parameter.qualifiers.strip("_").upper())
        # To this query, READ_WRITE means that one kernel reads the image and another writes it.
        use = cl.mem_flags.KERNEL_READ_AND_WRITE if access == cl.mem_flags.READ_WRITE else access
        if layout not in cl.get_supported_image_formats(context.context, use, kind):
            skip(f"The OpenCL device has no {parameter.type_name} of {order} and {element}.")
        limits = _limits(context.device, parameter.type_name)  # NVIDIA would make a larger one
        if any(map(operator.gt, texels.extents, limits)):
            skip(f"The OpenCL device has {parameter.type_name} of at most {limits}.")
        is_array, is_buffer = parameter.type_name == "image2d_array_t", parameter.type_name == "image1d_buffer_t"
        if (
            is_buffer
            and self._is_written
            and context.is_pocl
            and context.device.driver_version.startswith(("3.", "4.", "5."))
        ):
            skip("PoCL 3 to 5 crash when a kernel writes an image1d_buffer_t.")
        data = texels.view.snapshot().reshape(*texels.extents[::-1], -1)
        shape = *data.shape[:-2], len(SIDES) if is_guarded and self._is_written else 0, data.shape[-1]
        self._spare = Filler(texels.dtype, seed=0).bytes_at(0, math.prod(shape)).reshape(shape)
        self._data = data = np.concatenate([data, self._spare], axis=-2)
        self._name, extents = parameter.name, data.shape[-2::-1]
        flags, self._buffer = access | cl.mem_flags.COPY_HOST_PTR, None
        if is_buffer:
            self._buffer = cl.Buffer(context.context, flags, hostbuf=data)
            self.handle = cl.create_image(context.context, access, layout, extents, buffer=self._buffer)
        else:
            self.handle = cl.create_image(context.context, flags, layout, extents, None, data, is_array)

    def copy_back(self) -> None:
        if not self._is_written:
            return
        data, extents = self._data, self._data.shape[-2::-1]
        if self._buffer:
            cl.enqueue_copy(self._queue, data, self._buffer)
        else:
            cl.enqueue_copy(self._queue, data, self.handle, origin=(0,) * len(extents), region=extents)
        self._texels.view.restore(data[..., : self._texels.extents[0], :].ravel())

    def stray_writes(self) -> Iterator[str]:
        """After `copy_back`. It goes on from "The kernel NAME"."""
        changed = np.nonzero(self._data[..., self._texels.extents[0] :, :] != self._spare)
        if sides := [SIDES[column] for column in np.unique(changed[-2])]:
            size = " x ".join(map(str, self._texels.extents))
            yield f"wrote outside the image `{self._name}`, of {size} texels: {', and '.join(sides)}."


def can_be_guarded(context: Context, parameter: Parameter, texels: Texels) -> bool:
    if context.is_pocl and parameter.type_name == "image1d_buffer_t":  # it cannot tell the width of one
        return False
    return texels.extents[0] + len(SIDES) <= _limits(context.device, parameter.type_name)[0]


def device_sampler(context: Context, sampler: Sampler) -> cl.Sampler:
    if not context.device.image_support:
        skip("The OpenCL device has no images.")
    if "repeat" in sampler.addressing and not sampler.normalized_coordinates:
        raise UsageError(f"OpenCL defines {sampler.addressing} only with normalized_coordinates=True.")
    addressing = getattr(cl.addressing_mode, sampler.addressing.upper())
    filtering = getattr(cl.filter_mode, sampler.filter.upper())
    return cl.Sampler(context.context, sampler.normalized_coordinates, addressing, filtering)


def _limits(device: cl.Device, type_name: str) -> tuple[int, ...]:
    if type_name == "image1d_buffer_t":
        return (device.image_max_buffer_size,)
    if type_name == "image3d_t":
        return device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth
    plane = device.image2d_max_width, device.image2d_max_height
    return (*plane, device.image_max_array_size) if type_name == "image2d_array_t" else plane


def _channel_type(texels: Texels) -> str:
    bits, is_signed = 8 * texels.dtype.itemsize, texels.dtype.kind == "i"
    if texels.dtype.kind == "f":
        return "FLOAT" if bits == 32 else "HALF_FLOAT"
    if texels.normalized:
        return f"{'SNORM' if is_signed else 'UNORM'}_INT{bits}"
    return f"{'SIGNED' if is_signed else 'UNSIGNED'}_INT{bits}"
