"""The PyTorch backend: the CPU, or an NVIDIA GPU."""

import functools
import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from string import Template
from typing import Any

from kerncheck.framework.case.backend import Device, connect
from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.checks.elements import Array
from kerncheck.framework.model.errors import UsageError

from ..device.memory import HostMemory, Memory, renew_stock
from ..nvidia.backend import OnGpu

_CPU = Device("CPU, with Triton's interpreter")
_WRAPPER = Template("""import torch
import triton
import triton.language as tl


@triton.jit
def ${function}_kernel(x, y, factor, size, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + at, mask=at < size)
    tl.store(y + at, factor * values + 1, mask=at < size)


def scale(x, factor):
    x = x.contiguous()
    y = torch.empty_like(x)
    ${function}_kernel[(triton.cdiv(x.numel(), 256),)](x, y, factor, x.numel(), block=256)
    return y
""")
_SUITE = Template("""import numpy as np
from ${function}_triton import scale

from kerncheck.backends.pytorch import Function
from kerncheck.datasets import work_group_sizes
from kerncheck.fixtures import uniform
from kerncheck.framework import DatasetMode, make, test_case, tracked, validate


@test_case("$name", DatasetMode.ALL, work_group_sizes * make("Factor", [2.0, -0.3]))
def _(size, factor, rng):
    x = uniform(rng, size, np.float32)
    y = Function(scale)(x, factor)
    validate(y, factor * tracked(x) + 1)  # tracked works out how far a correct kernel may be from this
""")


class PyTorchBackend(OnGpu):
    """PyTorch on an NVIDIA GPU, or on the CPU, where Triton runs in its interpreter."""

    name = "pytorch"
    advice = (
        "It needs the extra: pip install '.[pytorch]' in kerncheck's checkout. "
        "For --sanitize it also needs an NVIDIA GPU."
    )

    torch_device: Any
    has_triton = False

    def starter(self, name: str) -> dict[str, str]:
        function = name.replace("-", "_")
        return {
            f"{function}_triton.py": _WRAPPER.substitute(function=function),
            f"{name}_suite.py": _SUITE.substitute(function=function, name=name),
        }

    def list_devices(self) -> list[Device]:
        if not importlib.util.find_spec("torch"):
            return []
        try:
            import torch
        except (ImportError, OSError):
            return [Device("A broken install of PyTorch")]  # opening it will say why

        # The interpreter would work on copies of a GPU's tensors, which have no guards.
        is_interpreted = os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "y", "yes", "on", "true")
        count = torch.cuda.device_count() if torch.version.cuda and not is_interpreted else 0
        gpus = self.list_gpus(lambda: [torch.cuda.get_device_name(index) for index in range(count)])
        return gpus if self.is_sanitizing else [*gpus, _CPU]

    def open(self, device: Device) -> None:
        import torch

        self.has_triton = bool(importlib.util.find_spec("triton"))
        if device.is_gpu:
            self.open_gpu(device.handle)
            self.torch_device = torch.device("cuda", device.handle)
            torch.cuda.set_device(self.torch_device)
        else:
            renew_stock(self)
            self.gpu, self.has_fences = None, False
            self.torch_device = torch.device("cpu")

    def probe(self) -> None:
        import torch

        if (answer := (torch.tensor(41, device=self.torch_device) + 1).item()) != 42:
            raise RuntimeError(f"PyTorch computed 41 + 1 = {answer}")

    def adopt(self, host: Array) -> Memory | None:
        return None if self.gpu else HostMemory(host)

    def release_cached_memory(self) -> None:
        """Guarded memory does not come from PyTorch's allocator, which may hold most of the GPU's for later."""
        import torch

        if self.gpu and torch.cuda.memory_reserved(self.torch_device) > torch.cuda.mem_get_info(self.torch_device)[0]:
            torch.cuda.empty_cache()

    @contextmanager
    def finishing(self, context: LaunchContext) -> Iterator[None]:
        """Wait for all streams. A fault on the GPU also takes the place of the error that PyTorch makes of it."""
        try:
            yield
        finally:
            self.finish(context)


backend = PyTorchBackend()


def backend_for(device: Any) -> PyTorchBackend:
    """The backend for tensors that stay where they are. Raises UsageError for a device that none can open."""
    found = backend if backend.device and backend.torch_device == device else _opened_on(device)
    found.require_device()
    return found


@functools.cache
def _opened_on(device: Any) -> PyTorchBackend:
    other = PyTorchBackend()
    gpus = (each for each in other.list_devices() if each.is_gpu and each.handle == device.index)
    chosen = _CPU if device.type == "cpu" else next(gpus, None) if device.type == "cuda" else None
    if not chosen:
        raise UsageError(
            f"kerncheck cannot guard tensors on {device}. It takes the CPU, and an NVIDIA GPU unless TRITON_INTERPRET "
            "is set."
        )
    connect(other, [chosen])
    return other
