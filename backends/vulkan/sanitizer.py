"""Khronos's validation layer, with its checks on the GPU: they watch a shader as it was written."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import vulkan as vk

from kerncheck.framework.case.backend import Device
from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.model.enums import FailureKind
from kerncheck.framework.model.errors import UsageError
from kerncheck.framework.model.records import Failure

from ..device.source import Source
from .compiler import built
from .context import VulkanContext, list_devices, new_instance
from .interface import Descriptor, DescriptorSlot
from .pipeline import BlockRange, Dispatch, Pipeline, PipelineLayout
from .spirv import Line

_LAYER = "VK_LAYER_KHRONOS_validation"
_ADVICE = "Install 1.4.313 or later, from the Vulkan SDK or as vulkan-validation-layers from conda-forge"
_SHOWN_FAULTS = 5
_STRAY_WRITE = "layout(binding = 0) buffer Numbers { int numbers[]; }; void main() { numbers[1] = 1; }"

_STRAY = re.compile(r"set = (\d+), binding = (\d+).*?(\d+) bytes were bound.*?access was at \[(\d+)\]")
_INVOCATION = re.compile(r"Global invocation ID \(x, y, z\) = (\(.*?\))")
_LINE = re.compile(r"error occurred at (.*?):(\d+)")


class ValidationLayer:
    """Its devices report to it."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @functools.cached_property
    def devices(self) -> list[Device]:
        if _LAYER not in (layer.layerName for layer in vk.vkEnumerateInstanceLayerProperties()):
            lack = UsageError(f"--sanitize needs Khronos's validation layer. {_ADVICE}.")
            return [Device(device.name, device.is_gpu, lack) for device in list_devices()]
        # By default it falls silent after ten messages of a kind, and later cases would pass.
        os.environ["VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT"] = "false"
        messenger = vk.VkDebugUtilsMessengerCreateInfoEXT(
            messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
            pfnUserCallback=self._hear,
        )
        on_the_gpu = [vk.VK_VALIDATION_FEATURE_ENABLE_GPU_ASSISTED_EXT]
        instance = new_instance(
            pNext=vk.VkValidationFeaturesEXT(pNext=messenger, pEnabledValidationFeatures=on_the_gpu),
            ppEnabledLayerNames=[_LAYER],
            ppEnabledExtensionNames=["VK_EXT_debug_utils"],
        )
        if not instance:
            return []
        vk.vkGetInstanceProcAddr(instance, "vkCreateDebugUtilsMessengerEXT")(instance, messenger, None)
        return list_devices(instance)

    def prove(self, context: VulkanContext) -> None:
        """Raise UsageError unless the layer names a stray write on this device. Older versions do not."""
        slot, block = DescriptorSlot(0, 0), np.zeros(8, np.uint8)
        code = built(Source.of_text(_STRAY_WRITE), "main", ()).module.assembled()
        pipeline = Pipeline(PipelineLayout(context, {slot: Descriptor.STORAGE_BUFFER}, 0), code, "main", ())
        pipeline.run(Dispatch({slot: BlockRange(block, 0, 4)}, block[:0], {}, (1, 1, 1)), is_timed=False)
        if not any(map(_STRAY.search, self._news())):
            raise UsageError(f"The validation layer has missed a fault that was planted for --sanitize. {_ADVICE}.")

    def report(
        self, context: LaunchContext, names: Mapping[DescriptorSlot, str], quoted: Callable[[Line], str]
    ) -> None:
        """Fail the case for what the layer has said since the last time: once for each line of the shader."""
        context.trail.was_sanitized = True
        by_lines = {tuple(_LINE.findall(message)) or message: message for message in reversed(self._news())}
        for message in list(by_lines.values())[:_SHOWN_FAULTS]:
            context.fail(Failure(FailureKind.SANITIZER, _explained(message, names, quoted), callers_place()))

    def _hear(self, severity: int, kind: int, data: Any, user_data: Any) -> bool:
        self._messages.append(vk.ffi.string(data.pMessage).decode(errors="replace"))
        return False  # the call is to go on

    def _news(self) -> list[str]:
        news, self._messages = self._messages, []
        return news


def _explained(message: str, names: Mapping[DescriptorSlot, str], quoted: Callable[[Line], str]) -> str:
    text = f"The sanitizer found a fault: {message.splitlines()[0]}"
    if stray := _STRAY.search(message):
        set, binding, size, byte = map(int, stray.groups())
        name = names[DescriptorSlot(set, binding)]
        text = f"The sanitizer found an access outside `{name}`: at byte {byte:,}, where it has {size:,}."
    if invocation := _INVOCATION.search(message):
        text += f" It is that of work item {invocation[1]}."
    return f"{text}\n{quoted(Line(line[1], int(line[2])))}" if (line := _LINE.search(message)) else text
