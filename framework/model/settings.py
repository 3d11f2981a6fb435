"""How the cases of a run are executed."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .mutation import Mutation

DEFAULT_RESULTS = Path(".kerncheck/last.jsonl")
DEFAULT_TIMEOUT = 300.0

Bars = tuple[tuple[str, str], ...]  # backends, each with the reason why a case is kept away from its device


@dataclass(frozen=True)
class Settings:
    paths: tuple[str, ...] = ()
    pythonpath: tuple[str, ...] = ()
    seed: int = 0
    devices: tuple[str, ...] = ()
    takes_turns: bool = False  # several devices of one backend are allowed, and this takes the first
    required_backends: tuple[str, ...] = ()
    sanitize: bool = False
    stress: bool = False
    under: tuple[str, ...] = ()
    iterations: int = 1
    instruments: str = "none"
    configure_only: bool = False
    threads: int = 1
    delay: float = 0.0
    throw_errors: bool = False
    stop_on_error: bool = False
    timeout: float = DEFAULT_TIMEOUT
    timeout_cap: float = math.inf  # binds even a test that has a timeout of its own
    retries: int = 0
    overrides: tuple[str, ...] = ()
    dump_dir: Path | None = None
    dump_suffix: str = ""  # keeps the files of several runs apart
    trace_dir: Path | None = None
    mutation: Mutation | None = None
    quick_builds: bool = False  # without optimisation, which takes most of a build's time
    replays: bool = True  # until one has cost a worker; trials then take their place
    only_backends: frozenset[str] | None = None  # the others are opened only if a case asks
    barred_backends: Bars = ()  # a case that asks for one is skipped
    wrapper: tuple[str, ...] = ()  # the tool that starts each worker

    @property
    def is_measuring(self) -> bool:
        return self.instruments != "none"

    def rerun_arguments(self) -> list[str]:
        """What a command needs to give one case the same data and the same conditions."""
        paths = [os.path.join(".", path) if path.startswith("-") else path for path in self.paths]  # noqa: PTH118
        arguments = [*paths, f"--seed={self.seed}", *(f"--device={text}" for text in self.devices)]
        arguments += [f"--pythonpath={folder}" for folder in self.pythonpath]
        arguments += [f"--set={override}" for override in self.overrides]
        if self.sanitize:
            arguments.append("--sanitize")
        if self.stress:
            arguments.append("--stress")
        arguments += [f"--under={name}" for name in self.under]
        if self.iterations > 1:
            arguments.append(f"--iterations={self.iterations}")
        if self.is_measuring:
            arguments.append(f"--instruments={self.instruments}")
        if self.configure_only:
            arguments.append("--configure-only")
        if self.threads > 1:
            arguments.append(f"--threads={self.threads}")
        if self.timeout != DEFAULT_TIMEOUT:
            arguments.append(f"--timeout={self.timeout:g}")
        return arguments

    def recorded(self) -> dict[str, Any]:
        """Those that change what a result means."""
        return {
            "iterations": self.iterations,
            "threads": self.threads,
            "sanitize": self.sanitize,
            "stress": self.stress,
            "under": sorted(set(self.under)),
            "overrides": list(self.overrides),
            "instruments": self.instruments,
            "configure_only": self.configure_only,
        }
