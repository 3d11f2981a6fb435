"""Images and samplers, for the time of one launch."""

from typing import Any

import vulkan as vk

from kerncheck.framework.checks.expectations import skip

from ..device.images import Sampler, Texels
from ..glsl.parameters import check_image, format_of, reads_as_integers
from .context import ANY_ACCESS, VulkanContext, await_writes
from .interface import Descriptor, ImageParameter

_ADDRESSINGS = {
    "clamp_to_edge": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    "none": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    "clamp": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
    "repeat": vk.VK_SAMPLER_ADDRESS_MODE_REPEAT,
    "mirrored_repeat": vk.VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
}
_LAYOUT = vk.VK_IMAGE_LAYOUT_GENERAL
_COLOUR = vk.VK_IMAGE_ASPECT_COLOR_BIT


class DeviceSampler:
    def __init__(self, context: VulkanContext, sampler: Sampler, of_integers: bool = False) -> None:
        filter = vk.VK_FILTER_LINEAR if sampler.filter == "linear" else vk.VK_FILTER_NEAREST
        self.handle = context.create(
            self,
            "Sampler",
            magFilter=filter,
            minFilter=filter,
            borderColor=getattr(vk, f"VK_BORDER_COLOR_{'INT' if of_integers else 'FLOAT'}_TRANSPARENT_BLACK"),
            **{f"addressMode{axis}": _ADDRESSINGS[sampler.addressing] for axis in "UVW"},
        )
        self.description = vk.VkDescriptorImageInfo(sampler=self.handle)


class VulkanImage:
    """Its texels come from a buffer, and go back there. Raises UsageError if the shader cannot read them."""

    def __init__(
        self, context: VulkanContext, descriptor: Descriptor, parameter: ImageParameter, texels: Texels
    ) -> None:
        check_image(parameter, parameter.format, texels)
        use = "STORAGE" if descriptor is Descriptor.STORAGE_IMAGE else "SAMPLED"
        format, dimensions = _format_for(context, texels, use), parameter.lanes - parameter.has_layers
        layers, extents = texels.extents[-1] if parameter.has_layers else 1, texels.extents[:dimensions]
        context.abilities.require_room(f"maxImageDimension{dimensions}D", max(extents))
        context.abilities.require_room("maxImageArrayLayers", layers)
        self._extent = vk.VkExtent3D(*(*extents, 1, 1)[:3])
        self._layers = vk.VkImageSubresourceLayers(aspectMask=_COLOUR, layerCount=layers)
        self._whole = vk.VkImageSubresourceRange(aspectMask=_COLOUR, levelCount=1, layerCount=layers)

        copied = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
        self._image = context.create(
            self,
            "Image",
            imageType=getattr(vk, f"VK_IMAGE_TYPE_{dimensions}D"),
            format=format,
            extent=self._extent,
            mipLevels=1,
            arrayLayers=layers,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=copied | getattr(vk, f"VK_IMAGE_USAGE_{use}_BIT"),
        )
        needs = vk.vkGetImageMemoryRequirements(context.device, self._image)
        memory = context.allocate(self, needs, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0)
        vk.vkBindImageMemory(context.device, self._image, memory, 0)

        kind = getattr(vk, f"VK_IMAGE_VIEW_TYPE_{dimensions}D{'_ARRAY' if parameter.has_layers else ''}")
        view = context.create(
            self, "ImageView", image=self._image, viewType=kind, format=format, subresourceRange=self._whole
        )
        self._sampler = DeviceSampler(context, texels.sampler, reads_as_integers(texels))
        self.description = vk.VkDescriptorImageInfo(self._sampler.handle, view, _LAYOUT)

    def fill(self, commands: Any, buffer: Any, start: int) -> None:
        ignored = vk.VK_QUEUE_FAMILY_IGNORED % 2**32
        first_use = vk.VkImageMemoryBarrier(
            dstAccessMask=ANY_ACCESS,
            newLayout=_LAYOUT,
            srcQueueFamilyIndex=ignored,
            dstQueueFamilyIndex=ignored,
            image=self._image,
            subresourceRange=self._whole,
        )
        await_writes(commands, [first_use])
        vk.vkCmdCopyBufferToImage(commands, buffer, self._image, _LAYOUT, 1, self._region(start))

    def copy_back(self, commands: Any, buffer: Any, start: int) -> None:
        vk.vkCmdCopyImageToBuffer(commands, self._image, _LAYOUT, buffer, 1, self._region(start))

    def _region(self, start: int) -> Any:
        return vk.VkBufferImageCopy(bufferOffset=start, imageSubresource=self._layers, imageExtent=self._extent)


def _format_for(context: VulkanContext, texels: Texels, use: str) -> int:
    """Skips the case unless the device has it for that use."""
    kind, bits = texels.dtype.kind, 8 * texels.dtype.itemsize
    numbers = "SFLOAT" if kind == "f" else f"{'S' if kind == 'i' else 'U'}{'NORM' if texels.normalized else 'INT'}"
    channels = "".join(f"{channel}{bits}" for channel in "RGBA"[: texels.channels])
    format: int = getattr(vk, f"VK_FORMAT_{channels}_{numbers}")
    features = vk.vkGetPhysicalDeviceFormatProperties(context.physical, format).optimalTilingFeatures
    is_filtered = use == "SAMPLED" and texels.sampler.filter == "linear"
    feature = f"VK_FORMAT_FEATURE_{use}_IMAGE{'_FILTER_LINEAR' if is_filtered else ''}_BIT"
    if not features & getattr(vk, feature):
        skip(f"The Vulkan device lacks {feature} for images of {format_of(texels)}.")
    return format
