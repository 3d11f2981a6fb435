"""OpenCL's images and samplers, for the time of one launch."""

import operator

import numpy as np
import pyopencl as cl

from kerncheck.framework import UsageError, skip

from ..device.images import Sampler, Texels
from ..device.signatures import Parameter
from .platforms import Context

# For each type of parameter: how many dimensions its arrays have besides the channels, and its kind of memory.
IMAGE_TYPES = {
    "image1d_buffer_t": (1, "IMAGE1D_BUFFER"),
    "image2d_t": (2, "IMAGE2D"),
    "image2d_array_t": (3, "IMAGE2D_ARRAY"),
    "image3d_t": (3, "IMAGE3D"),
}
_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}


class DeviceImage:
    def __init__(self, context: Context, parameter: Parameter, texels: Texels) -> None:
        self._queue, self._texels, self._is_written = context.queue, texels, not parameter.read_only
        if texels.sampler != Sampler():
            raise UsageError("In OpenCL a sampler is an argument of its own, or a constant in the kernel.")
        if not context.device.image_support:
            skip("The OpenCL device has no images.")
        kind = getattr(cl.mem_object_type, IMAGE_TYPES[parameter.type_name][1])
        order, element = _ORDERS[texels.channels], _channel_type(texels)
        layout = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, element))
        access = getattr(cl.mem_flags, parameter.qualifiers.strip("_").upper())
        if layout not in cl.get_supported_image_formats(context.context, access, kind):
            skip(f"The OpenCL device has no {parameter.type_name} of {order} and {element}.")
        limits = _limits(context.device, parameter.type_name)  # NVIDIA would make a larger one
        if any(map(operator.gt, texels.extents, limits)):
            skip(f"The OpenCL device has {parameter.type_name} of at most {limits}.")
        is_array, data = parameter.type_name == "image2d_array_t", texels.view.snapshot()
        flags, self._buffer = access | cl.mem_flags.COPY_HOST_PTR, None
        if parameter.type_name == "image1d_buffer_t":
            self._buffer = cl.Buffer(context.context, flags, hostbuf=data)
            self.handle = cl.create_image(context.context, access, layout, texels.extents, buffer=self._buffer)
        else:
            self.handle = cl.create_image(context.context, flags, layout, texels.extents, None, data, is_array)

    def copy_back(self) -> None:
        if not self._is_written:
            return
        data, extents = np.empty(self._texels.view.size, np.uint8), self._texels.extents
        if self._buffer:
            cl.enqueue_copy(self._queue, data, self._buffer)
        else:
            cl.enqueue_copy(self._queue, data, self.handle, origin=(0,) * len(extents), region=extents)
        self._texels.view.restore(data)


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
