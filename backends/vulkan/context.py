"""Vulkan's devices, and one that is open: its queue, and the memory in which each launch finds its arrays.

The `vulkan` package keeps what a struct points to alive only as long as that very struct. So one that is copied into
another, or into an array, has to be kept in a variable.
"""

import functools
import itertools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import vulkan as vk

from kerncheck.framework.case.backend import Device
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.checks.expectations import skip
from kerncheck.framework.model.errors import UsageError

from ..device.launch import DeviceFault
from .abilities import Abilities, version_of

_ALIGNMENT = 256  # no device asks more of a buffer's offset
_SMALLEST_ARENA = 1 << 22
_COPIED = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_CPU = vk.VK_PHYSICAL_DEVICE_TYPE_CPU
_ONCE = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
ANY_ACCESS = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
_ALL_WRITES = vk.VkMemoryBarrier(srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT, dstAccessMask=ANY_ACCESS)


def new_instance(**settings: Any) -> Any:
    """None if no driver is installed."""
    application = vk.VkApplicationInfo(pApplicationName="kerncheck", apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    try:
        return vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application, **settings), None)
    except vk.VkErrorIncompatibleDriver:
        return None


_plain_instance = functools.cache(new_instance)


@functools.cache
def list_devices(instance: Any = None) -> list[Device]:
    """A broken one's handle is its error."""
    instance, devices = instance or _plain_instance(), []
    try:
        handles = vk.vkEnumeratePhysicalDevices(instance) if instance else []
    except vk.VkErrorInitializationFailed:  # there are drivers, and none of them finds its hardware
        return []
    for handle in handles:
        properties, (major, minor) = vk.vkGetPhysicalDeviceProperties(handle), version_of(handle)
        name, is_gpu = f"{properties.deviceName} (Vulkan {major}.{minor})", properties.deviceType != _CPU
        devices.append(Device(name, is_gpu, handle if (major, minor) >= (1, 2) else OSError("it lacks Vulkan 1.2")))
    return devices


class VulkanContext:
    """An open device."""

    def __init__(self, physical: Any) -> None:
        self.physical, self.abilities = physical, Abilities(physical)
        self.is_llvmpipe = self.abilities["driverID"] == vk.VK_DRIVER_ID_MESA_LLVMPIPE
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
        family = next(number for number, each in enumerate(families) if each.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        self._timestamp_bits = families[family].timestampValidBits
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        wishes = {"pNext": self.abilities.features, "ppEnabledExtensionNames": self.abilities.extensions}
        self.device = vk.vkCreateDevice(physical, vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue], **wishes), None)
        self._queue = vk.vkGetDeviceQueue(self.device, family, 0)

        resettable = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = self.create(self, "CommandPool", flags=resettable, queueFamilyIndex=family)
        one_buffer = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        (self._commands,) = vk.vkAllocateCommandBuffers(self.device, one_buffer)
        self._submission = vk.VkSubmitInfo(pCommandBuffers=[self._commands])
        self._timestamps = self.create(self, "QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        self._arena: Arena | None = None

    def create(self, owner: object, kind: str, **settings: Any) -> Any:
        """An object of Vulkan's, such as a "Buffer", which lasts as long as its owner."""
        info = getattr(vk, f"Vk{kind}CreateInfo")(**settings)
        handle = getattr(vk, f"vkCreate{kind}")(self.device, info, None)
        self.at_end_of(owner, getattr(vk, f"vkDestroy{kind}"), handle)
        return handle

    def at_end_of(self, owner: object, destroy: Any, handle: Any) -> None:
        weakref.finalize(owner, destroy, self.device, handle, None).atexit = False

    def allocate(self, owner: object, needs: Any, *wishes: int, flags: int = 0) -> Any:
        """Memory for a buffer or an image, with the first of these sets of properties that the device has for it."""
        self.abilities.require_room("maxMemoryAllocationSize", needs.size)
        kinds = vk.vkGetPhysicalDeviceMemoryProperties(self.physical)
        fitting = (
            number
            for wish, number in itertools.product(wishes, range(kinds.memoryTypeCount))
            if needs.memoryTypeBits >> number & 1 and kinds.memoryTypes[number].propertyFlags & wish == wish
        )
        more = vk.VkMemoryAllocateFlagsInfo(flags=flags)
        info = vk.VkMemoryAllocateInfo(pNext=more, allocationSize=needs.size, memoryTypeIndex=next(fitting))
        memory = vk.vkAllocateMemory(self.device, info, None)
        self.at_end_of(owner, vk.vkFreeMemory, memory)
        return memory

    def arena_for(self, blocks: Sequence[Array]) -> "Arena":
        """The last launch's, unless that is too small or far too large."""
        size = max(sum(_aligned(block.size) for block in blocks), _SMALLEST_ARENA)
        if not (self._arena and size <= self._arena.size <= 16 * size):
            self._arena = None  # first, so that the device need not hold both
            self._arena = Arena(self, size)
        return self._arena

    @contextmanager
    def commands(self) -> Iterator[Any]:
        """The block records commands. They have run when it ends, and all that they have written can be read."""
        vk.vkBeginCommandBuffer(self._commands, _ONCE)
        try:
            yield self._commands
            await_writes(self._commands)
        finally:
            vk.vkEndCommandBuffer(self._commands)
        vk.vkQueueSubmit(self._queue, 1, self._submission, None)
        vk.vkQueueWaitIdle(self._queue)

    @contextmanager
    def timed(self, commands: Any) -> Iterator[None]:
        """Around some of the commands. `timed_seconds` has the answer, once they have run."""
        vk.vkCmdResetQueryPool(commands, self._timestamps, 0, 2)
        self._write_timestamp(commands, 0)
        yield
        self._write_timestamp(commands, 1)

    def timed_seconds(self) -> float | None:
        if not self._timestamp_bits:
            return None
        ticks, flags = vk.ffi.new("uint64_t[2]"), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(self.device, self._timestamps, 0, 2, 16, ticks, 8, flags)
        return float((ticks[1] - ticks[0]) % 2**self._timestamp_bits * self.abilities["timestampPeriod"] * 1e-9)

    def _write_timestamp(self, commands: Any, number: int) -> None:
        if self._timestamp_bits:
            vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, self._timestamps, number)


context_of = functools.cache(VulkanContext)


class Arena:
    """One `buffer` in the device's own memory for all arrays of a launch, and its twin, which the host can reach."""

    def __init__(self, context: VulkanContext, size: int) -> None:
        self._context, self.size = context, size
        has_addresses = context.abilities["bufferDeviceAddress"]
        usage = _COPIED | vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        usage |= vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT if has_addresses else 0
        flags = vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT if has_addresses else 0
        self.buffer, _ = self._new_buffer(usage, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0, flags=flags)
        self._twin, memory = self._new_buffer(_COPIED, _MAPPABLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, _MAPPABLE)
        self._mapped = np.frombuffer(vk.vkMapMemory(context.device, memory, 0, size, 0), np.uint8)
        self._used = 0

    @functools.cached_property
    def address(self) -> int:
        """Of the buffer, on the device."""
        info = vk.VkBufferDeviceAddressInfo(buffer=self.buffer)
        return int(vk.lib.vkGetBufferDeviceAddress(self._context.device, vk.ffi.addressof(info)))

    def upload(self, blocks: Sequence[Array]) -> list[int]:
        """Copy these bytes to the device, and say where each block starts."""
        *starts, self._used = itertools.accumulate((_aligned(block.size) for block in blocks), initial=0)
        for start, block in zip(starts, blocks, strict=True):
            self._mapped[start : start + block.size] = block
        self._copy(self._twin, self.buffer)
        return starts

    def download(self) -> Array:
        """The buffer's bytes, which last until the next upload."""
        self._copy(self.buffer, self._twin)
        return self._mapped

    def _copy(self, source: Any, target: Any) -> None:
        with self._context.commands() as commands:
            vk.vkCmdCopyBuffer(commands, source, target, 1, vk.VkBufferCopy(size=self._used))

    def _new_buffer(self, usage: int, *wishes: int, flags: int = 0) -> tuple[Any, Any]:
        context = self._context
        context.abilities.require_room("maxMemoryAllocationSize", self.size)
        buffer = context.create(self, "Buffer", size=self.size, usage=usage)
        memory = context.allocate(self, vk.vkGetBufferMemoryRequirements(context.device, buffer), *wishes, flags=flags)
        vk.vkBindBufferMemory(context.device, buffer, memory, 0)
        return buffer, memory


def await_writes(commands: Any, image_barriers: Sequence[Any] = ()) -> None:
    """Record that later commands, and the host, see all that earlier ones have written."""
    before, after = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
    vk.vkCmdPipelineBarrier(
        commands, before, before | after, 0, 1, _ALL_WRITES, 0, None, len(image_barriers), image_barriers or None
    )


@contextmanager
def driver_errors() -> Iterator[None]:
    """What the driver answers in the block becomes a lost device, a skip or a UsageError."""
    try:
        yield
    except vk.VkErrorDeviceLost:
        raise DeviceFault(
            "has stopped the Vulkan device: by a stray buffer reference, or by running too long."
        ) from None
    except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory):
        skip("The Vulkan device has too little memory.")
    except vk.VkError as error:
        raise UsageError(f"The Vulkan driver refuses the shader: {type(error).__name__}. Try --sanitize.") from None


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
