"""What a backend that runs kernels has to supply."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kerncheck.core import TensorInfo
from kerncheck.framework.backend import Backend
from kerncheck.framework.launch_context import LaunchContext

from .buffer import Buffer
from .launch import Launch, Program
from .layout import Layout
from .memory import Allocator, renew_pool
from .placing import Need
from .source import Source
from .tensor import Tensor


class KernelBackend(Backend, Allocator):
    """A `Backend` that gets `Kernel`, guards, tensors and mutation.

    A subclass supplies `name`, `advice`, `probe_source`, `list_devices`, `open` and `build`. If its device has memory
    of its own, it also supplies `allocate`.
    """

    probe_source: str
    """A kernel `probe`, whose one work item adds 1 to the int in its one buffer."""

    to_half = "((float)(_Float16)(x))"
    """An expression that rounds the float `x` to the digits of F16. `mutate` plants it."""

    quick_options: Sequence[str] = ()
    """Options that turn optimisation off. `mutate` uses them if the suite then still passes."""

    entry_point: str | None = None
    """The function that runs, if that does not depend on the kernel's name."""

    __probe_program: Program

    @abstractmethod
    def build(self, source: Source, name: str, options: Sequence[str]) -> Program:
        """Compile the kernel `name`. Raises BuildError with the compiler's log."""

    def header_folders(self, options: Sequence[str]) -> list[Path]:
        """Where the compiler looks for headers by itself, so that edits there are noticed too."""
        return []

    def tensor(self, info: TensorInfo | None = None) -> Tensor:
        """An operator's tensor on this backend. Without `info` it is empty, for `configure` to fill in."""
        return Tensor(self, info)

    def probe(self) -> None:
        if self.device is None:  # one has just been opened; an open one is probed again after every failure
            renew_pool(self)
            self.__probe_program = self.build(Source.of_text(self.probe_source), "probe", ())
        number = np.array([41], np.int32)
        layout = Layout.dense(number)
        view = Buffer(self, Need.of("number", layout), LaunchContext()).view(layout)
        view.write(number)
        self.__probe_program.run(Launch([view]))
        if (answer := view.read()[0]) != 42:
            raise RuntimeError(f"a kernel computed 41 + 1 = {answer}")
