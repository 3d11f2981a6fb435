"""How the cases of a run are executed."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    paths: tuple[str, ...] = ()
    seed: int = 0
    devices: tuple[str, ...] = ()
    required_backends: tuple[str, ...] = ()
    iterations: int = 1
    threads: int = 1
    delay: float = 0.0
    throw_errors: bool = False

    def rerun_arguments(self) -> list[str]:
        """What a command needs to give one case the same data and the same conditions."""
        paths = [os.path.join(".", path) if path.startswith("-") else path for path in self.paths]  # noqa: PTH118
        arguments = [*paths, f"--seed={self.seed}", *(f"--device={text}" for text in self.devices)]
        if self.iterations > 1:
            arguments.append(f"--iterations={self.iterations}")
        if self.threads > 1:
            arguments.append(f"--threads={self.threads}")
        return arguments
