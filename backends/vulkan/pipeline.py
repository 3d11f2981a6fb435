"""A shader's pipelines, and one dispatch of a pipeline with its arguments."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import vulkan as vk

from kerncheck.framework.checks.elements import Array

from ..device.images import Sampler, Texels
from .constants import Values
from .context import VulkanContext
from .images import DeviceSampler, VulkanImage
from .interface import Descriptor, DescriptorSlot, ImageParameter

_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_KEPT_PIPELINES = 32  # some shaders take their shapes as specialisation constants
_LIMITS = {
    "maxPerStageDescriptorSamplers": (Descriptor.SAMPLER, Descriptor.COMBINED_IMAGE_SAMPLER),
    "maxPerStageDescriptorSampledImages": (Descriptor.SAMPLED_IMAGE, Descriptor.COMBINED_IMAGE_SAMPLER),
    "maxPerStageDescriptorStorageImages": (Descriptor.STORAGE_IMAGE,),
    "maxPerStageDescriptorUniformBuffers": (Descriptor.UNIFORM_BUFFER,),
    "maxPerStageDescriptorStorageBuffers": (Descriptor.STORAGE_BUFFER,),
}


class BlockRange(NamedTuple):
    """`size` bytes from `start` on, in a block of the host's memory that goes to the device whole."""

    block: Array
    start: int
    size: int


class BoundImage(NamedTuple):
    parameter: ImageParameter
    texels: Texels
    region: BlockRange


class Dispatch(NamedTuple):
    """All that a pipeline is given. `references` are buffers whose addresses go into `pushed`, at these offsets."""

    resources: Mapping[DescriptorSlot, BlockRange | BoundImage | Sampler]
    pushed: Array
    references: Mapping[int, BlockRange]
    groups: Sequence[int]

    @property
    def blocks(self) -> list[Array]:
        """Those of all its regions, each once."""
        given = [each.region if isinstance(each, BoundImage) else each for each in self.resources.values()]
        regions = [each for each in [*given, *self.references.values()] if isinstance(each, BlockRange)]
        return list({id(region.block): region.block for region in regions}.values())


class DispatchTimes(NamedTuple):
    wall: float
    device: float | None


class PipelineLayout:
    """The descriptor sets and the push constants that all pipelines of a shader share."""

    def __init__(
        self, context: VulkanContext, descriptors: Mapping[DescriptorSlot, Descriptor], pushed_size: int
    ) -> None:
        self.context, self.descriptors = context, descriptors
        counts, set_count = Counter(descriptors.values()), max(slot.set for slot in descriptors) + 1
        context.abilities.require_room("maxPushConstantsSize", pushed_size)
        context.abilities.require_room("maxBoundDescriptorSets", set_count)
        for limit, kinds in _LIMITS.items():
            context.abilities.require_room(limit, sum(counts[kind] for kind in kinds))

        set_layouts = [self._set_layout(number) for number in range(set_count)]
        pushed = [vk.VkPushConstantRange(_COMPUTE, 0, pushed_size)] if pushed_size else None
        self.handle = context.create(self, "PipelineLayout", pSetLayouts=set_layouts, pPushConstantRanges=pushed)
        sizes = [vk.VkDescriptorPoolSize(kind, count) for kind, count in counts.items()]
        pool = context.create(self, "DescriptorPool", maxSets=set_count, pPoolSizes=sizes)
        wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=set_layouts)
        self.sets = vk.vkAllocateDescriptorSets(context.device, wanted)

    def _set_layout(self, number: int) -> Any:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(slot.binding, descriptor, descriptorCount=1, stageFlags=_COMPUTE)
            for slot, descriptor in self.descriptors.items()
            if slot.set == number
        ]
        return self.context.create(self, "DescriptorSetLayout", pBindings=bindings)


class Pipeline:
    """A module, compiled by the driver with these values of its constants."""

    def __init__(self, layout: PipelineLayout, code: bytes, entry_name: str, values: Values) -> None:
        self._layout, self._context = layout, layout.context
        context, content = layout.context, b"".join(value.ljust(8, b"\0") for _, value in values)
        entries = [vk.VkSpecializationMapEntry(id, 8 * n, len(value)) for n, (id, value) in enumerate(values)]
        constants = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=len(content), pData=_pointer(content))
        module = context.create(self, "ShaderModule", codeSize=len(code), pCode=code)
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=_COMPUTE, module=module, pName=entry_name, pSpecializationInfo=constants
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout.handle)
        (self._handle,) = vk.vkCreateComputePipelines(context.device, None, 1, info, None)
        context.at_end_of(self, vk.vkDestroyPipeline, self._handle)

    def run(self, dispatch: Dispatch, is_timed: bool) -> DispatchTimes:
        """The host's blocks go to the device before it, and come back after. Neither counts for its times."""
        context, trip = self._context, _Trip(self._layout, dispatch)
        started = time.perf_counter()
        with context.commands() as commands:
            point, layout, pushed = vk.VK_PIPELINE_BIND_POINT_COMPUTE, self._layout, dispatch.pushed
            vk.vkCmdBindPipeline(commands, point, self._handle)
            vk.vkCmdBindDescriptorSets(commands, point, layout.handle, 0, len(layout.sets), layout.sets, 0, None)
            if pushed.size:
                vk.vkCmdPushConstants(commands, layout.handle, _COMPUTE, 0, pushed.size, _pointer(pushed))
            with context.timed(commands) if is_timed else nullcontext():
                vk.vkCmdDispatch(commands, *dispatch.groups)
        times = DispatchTimes(time.perf_counter() - started, context.timed_seconds() if is_timed else None)
        trip.come_back()
        return times


def pipelines_of(layout: PipelineLayout, code: bytes, entry_name: str) -> Callable[[Values], Pipeline]:
    return functools.lru_cache(_KEPT_PIPELINES)(functools.partial(Pipeline, layout, code, entry_name))


class _Trip:
    """The arguments of a dispatch on the device, with the descriptors pointed at them."""

    def __init__(self, layout: PipelineLayout, dispatch: Dispatch) -> None:
        self._layout, self._context = layout, layout.context
        pictured = {slot: each for slot, each in dispatch.resources.items() if isinstance(each, BoundImage)}
        buffers = {slot: each for slot, each in dispatch.resources.items() if isinstance(each, BlockRange)}
        self._blocks = dispatch.blocks
        self._arena = arena = self._context.arena_for(self._blocks)
        self._starts = dict(zip(map(id, self._blocks), arena.upload(self._blocks), strict=True))

        for offset, region in dispatch.references.items():
            dispatch.pushed[offset : offset + 8] = np.array([arena.address + self._start_of(region)]).view(np.uint8)
        for slot, region in buffers.items():
            self._describe(
                slot, pBufferInfo=[vk.VkDescriptorBufferInfo(arena.buffer, self._start_of(region), region.size)]
            )
        self._images = [(self._image(slot, each), each) for slot, each in pictured.items()]
        self._samplers = [
            self._sampler(slot, each) for slot, each in dispatch.resources.items() if isinstance(each, Sampler)
        ]

    def come_back(self) -> None:
        for image, bound in self._images:
            if not bound.parameter.read_only:
                with self._context.commands() as commands:
                    image.copy_back(commands, self._arena.buffer, self._start_of(bound.region))
        content = self._arena.download()
        for block in self._blocks:
            start = self._starts[id(block)]
            block[:] = content[start : start + block.size]

    def _image(self, slot: DescriptorSlot, bound: BoundImage) -> VulkanImage:
        image = VulkanImage(self._context, self._layout.descriptors[slot], bound.parameter, bound.texels)
        with self._context.commands() as commands:
            image.fill(commands, self._arena.buffer, self._start_of(bound.region))
        self._describe(slot, pImageInfo=[image.description])
        return image

    def _sampler(self, slot: DescriptorSlot, sampler: Sampler) -> DeviceSampler:
        made = DeviceSampler(self._context, sampler)
        self._describe(slot, pImageInfo=[made.description])
        return made

    def _describe(self, slot: DescriptorSlot, **resource: Any) -> None:
        layout = self._layout
        where = {
            "dstSet": layout.sets[slot.set],
            "dstBinding": slot.binding,
            "descriptorType": layout.descriptors[slot],
        }
        write = vk.VkWriteDescriptorSet(descriptorCount=1, **where, **resource)
        vk.vkUpdateDescriptorSets(self._context.device, 1, write, 0, None)

    def _start_of(self, region: BlockRange) -> int:
        return self._starts[id(region.block)] + region.start


def _pointer(content: Any) -> Any:
    return vk.ffi.from_buffer(content)
