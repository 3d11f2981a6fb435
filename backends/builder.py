"""Keep the builds of one kernel up to date with its files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np

from kerncheck.framework import attempt
from kerncheck.framework.errors import UsageError
from kerncheck.framework.mutate.trace import key_of, save_trace

from .backend import BuildError, KernelBackend, Program
from .source import Fragment, Includer

Defines = tuple[tuple[str, str], ...]


@dataclass
class _Build:
    fragments: list[Fragment]  # as they were read
    circumstances: object
    outcome: Program | BuildError  # kept either way: a broken kernel is compiled once, not once a case


class Builder:
    def __init__(
        self, backend: KernelBackend, path: str, name: str, include_dirs: Sequence[Path], options: Sequence[str]
    ) -> None:
        if any(option.startswith(("-I", "-include")) for option in options):
            raise UsageError("Pass include_dirs=[folder] instead of -I, so that an edited header is noticed.")
        self.root: Fragment | str = path
        self._backend, self._name, self._include_dirs, self._options = backend, name, include_dirs, options
        self._builds: dict[Defines, _Build] = {}

    def program(self, values: Mapping[str, object]) -> Program:
        defines, state = tuple((name, _spelled(value)) for name, value in values.items()), attempt.active()
        build = self._builds.get(defines)
        if not (build and build.circumstances == self._circumstances() and self._is_current(build.fragments)):
            build = self._builds[defines] = self._build(defines, _mutated)
        if isinstance(build.outcome, BuildError):
            raise attempt.Skipped(build.outcome.lacking) if build.outcome.lacking else BuildError(*build.outcome.args)
        if state.settings.trace_dir:
            state.builds.add(self._trace(build.fragments, defines, state.settings.trace_dir))
        return build.outcome

    def _circumstances(self) -> object:
        return self._backend.device, attempt.active().settings.mutation

    def _is_current(self, fragments: list[Fragment]) -> bool:
        return all(fragment is self.root or fragment == Fragment.of_file(fragment.file) for fragment in fragments)

    def _build(self, defines: Defines, edit: Callable[[Fragment], Fragment]) -> _Build:
        fragments = []

        def read(origin: Fragment | str) -> Fragment:
            fragments.append(origin if isinstance(origin, Fragment) else Fragment.of_file(origin))
            return edit(fragments[-1])

        source = Includer(self._include_dirs, dict(defines), read).expand(read(self.root))
        try:
            return _Build(fragments, self._circumstances(), self._backend.build(source, self._name, self._options))
        except BuildError as error:
            flags = " ".join([*self._options, *(f"-D{name}={value}" for name, value in defines)]) or "none"
            error.args = (f"The kernel {self._name} does not build (options: {flags}).\n{error}",)
            return _Build(fragments, self._circumstances(), error.with_traceback(None))

    def _trace(self, fragments: list[Fragment], defines: Defines, folder: Path) -> str:
        from .regions import used_texts  # it brings a lexer, which only `mutate` is to pay for

        key = key_of(self._backend.name, fragments, defines, self._options)
        if not (folder / key).exists():
            save_trace(folder, key, used_texts(fragments, lambda edit: self._build(defines, edit).outcome))
        return key


def _mutated(fragment: Fragment) -> Fragment:
    mutation = attempt.active().settings.mutation
    if mutation and mutation[0] == key_of(fragment.file, fragment.line, fragment.text):
        return replace(fragment, text=mutation[1].planted_in(fragment.text))
    return fragment


def _spelled(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return value.name if isinstance(value, Enum) else str(value)
