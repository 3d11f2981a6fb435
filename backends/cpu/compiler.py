"""The system's C compiler."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..backend import BuildError
from ..cache import cache_entry, publish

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
        program, *options = shlex.split(os.environ.get("CC") or "cc")
        command = (program, *FLAGS, *([] if any(o.startswith("-march") for o in options) else [_NATIVE]), *options)
        try:
            listing = run_compiler(command, "", "-E", "-dM")
        except (OSError, BuildError):
            return None
        definitions = (line.removeprefix("#define ").partition(" ") for line in sorted(listing.splitlines()))
        return cls(command, {name: value for name, _, value in definitions})

    @property
    def description(self) -> str:
        instruction_set = next((name for macro, name in _INSTRUCTION_SETS.items() if macro in self.macros), "scalar")
        version = self.macros.get("__VERSION__", "").strip('"')
        return f"{instruction_set} ({Path(self.command[0]).name} {version})"

    def build(self, text: str, options: Sequence[str]) -> tuple[Path, str]:
        """A shared library, and the source after preprocessing."""
        entry = cache_entry("cpu", text, self.command, options, self.macros)
        library, preprocessed = entry.with_suffix(".so"), entry.with_suffix(".i")
        if not (library.exists() and preprocessed.exists()):
            with tempfile.TemporaryDirectory() as folder:
                built = Path(folder) / "kernel.so"
                run_compiler(self.command, text, "-shared", "-fPIC", "-o", str(built), *options, "-lm")
                publish(preprocessed, run_compiler(self.command, text, "-E", "-P", *options).encode())
                publish(library, built.read_bytes())
        return library, preprocessed.read_text(encoding="utf-8")


def run_compiler(command: Sequence[str], text: str, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as folder:  # where no header can be found behind the cache's back
        source = Path(folder) / "kernel.c"
        source.write_text(text, encoding="utf-8")
        done = subprocess.run([*command, source, *arguments], capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise BuildError(done.stderr.strip())
    return done.stdout
