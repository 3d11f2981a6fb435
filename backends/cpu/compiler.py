"""The system's C compiler."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kerncheck.framework.errors import BuildError, MachineError

# Without contraction a result is the same on every instruction set.
FLAGS = ("-O3", "-ffp-contract=off", "-Werror=implicit-function-declaration")
_NATIVE = "-march=native"
_INSTRUCTION_SETS = {
    "__AVX512VL__": "AVX-512VL",
    "__AVX2__": "AVX2",
    "__AVX__": "AVX",
    "__SSE2__": "SSE2",
    "__ARM_NEON": "NEON",
}


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    macros: dict[str, str]  # they tell the version and the processor, so a cache can be shared between machines

    @classmethod
    def find(cls) -> "Compiler | None":
        """`CC`, or else `cc`. Options in `CC` come last, so that they can choose another instruction set."""
        program, *options = shlex.split(os.environ.get("CC", "").strip() or "cc")
        if not (path := shutil.which(program)):
            return None
        native = [] if any(option.startswith("-march") for option in options) else [_NATIVE]
        command = (str(Path(path).absolute()), *FLAGS, *native, *options)
        try:
            listing = run_compiler(command, "-E", "-dM", "-x", "c", os.devnull)
        except (OSError, BuildError):
            listing = ""  # its probe will say why
        definitions = (line.removeprefix("#define ").partition(" ") for line in sorted(listing.splitlines()))
        return cls(command, {name: value for name, _, value in definitions})

    @property
    def description(self) -> str:
        instruction_set = next((name for macro, name in _INSTRUCTION_SETS.items() if macro in self.macros), "scalar")
        version = self.macros.get("__VERSION__", "").strip('"')
        return f"{instruction_set} ({Path(self.command[0]).name} {version})"

    @property
    def can_fill_locals(self) -> bool:
        """Whether it has -ftrivial-auto-var-init."""
        return int(self.macros.get("__clang_major__", 0)) >= 8 or int(self.macros.get("__GNUC__", 0)) >= 12


def run_compiler(command: Sequence[str], *arguments: str | Path) -> str:
    done = subprocess.run(
        [*command, *arguments], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode < 0:
        raise MachineError(f"The compiler {command[0]} was killed by signal {-done.returncode}. {done.stderr.strip()}")
    if done.returncode:
        raise BuildError(done.stderr.strip())
    return done.stdout
