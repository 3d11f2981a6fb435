"""What a backend that runs kernels has to supply: memory, and a compiler."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kerncheck.core import TensorInfo
from kerncheck.framework.backend import Backend
from kerncheck.framework.checks.elements import Array

from .parameters import Parameter
from .source import Source
from .tensor import Tensor


class Buffer(ABC):
    @abstractmethod
    def download(self) -> Array:
        """All its bytes, the guard bands included."""


@dataclass(frozen=True)
class Grid:
    global_size: tuple[int, ...] = (1,)
    local_size: tuple[int, ...] | None = None


class Program(ABC):
    """One kernel, built."""

    parameters: Sequence[Parameter]
    has_grid = True  # false for a plain function, which takes no `global_size`

    @abstractmethod
    def launch(self, arguments: Sequence[Any], grid: Grid) -> float | None:
        """Run to the end. An argument is a Buffer, a Local, or an array that holds one value.

        If the device has timed the launch, the answer is its seconds.
        """


class KernelBackend(Backend):
    guard_bytes = 4096
    probe_source: str
    """A kernel `probe`, whose one work item adds 1 to the int in its one buffer."""
    _probe: Program | None = None

    @abstractmethod
    def upload(self, image: Array) -> Buffer:
        """Copy bytes to the device. Kernels see them from `guard_bytes` on."""

    @abstractmethod
    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        """Raises BuildError."""

    def header_folders(self, options: Sequence[str]) -> list[Path]:
        """Where the compiler looks for headers, besides a kernel's `include_dirs`."""
        return []

    def tensor(self, info: TensorInfo | None = None) -> Tensor:
        return Tensor(self, info or TensorInfo())

    def probe(self) -> None:
        buffer = self.upload(np.full(self.guard_bytes // 2 + 1, 41, np.int32).view(np.uint8))
        if self._probe is None or self.device is None:  # an open device is probed after every failure
            self._probe = self.build(Source.of_text(self.probe_source), "probe", ())
        self._probe.launch([buffer], Grid())
        if (answer := buffer.download()[self.guard_bytes :].view(np.int32)[0]) != 42:
            raise RuntimeError(f"a kernel computed 41 + 1 = {answer}")
