"""Keep the builds of one kernel up to date with all that went into them."""

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kerncheck.framework import attempt
from kerncheck.framework.errors import BuildError, MachineError, Skipped, UsageError
from kerncheck.framework.files import require_temporary_room
from kerncheck.framework.mutation import key_of, save_trace

from .backend import KernelBackend, Program
from .defines import spelled
from .source import Defines, Editor, Fragment, Site, Source
from .staging import answer_in


@dataclass
class _Build:
    source: Source
    circumstances: object
    outcome: Program | BuildError | Skipped  # kept in any case: a broken kernel is compiled once, not once a case


class Builder:
    def __init__(
        self, backend: KernelBackend, path: str, name: str, include_dirs: Sequence[Path], options: Sequence[str]
    ) -> None:
        if any(option.startswith("-I") for option in options):
            raise UsageError("Pass include_dirs=[folder] instead of -I, so that an edited header is noticed.")
        if any(option.startswith("-include") for option in options):
            raise UsageError("Instead of -include, give Kernel.from_source an #include of the header and the kernel.")
        self.root: Fragment | str = path
        self._backend, self._name, self._include_dirs, self._options = backend, name, include_dirs, options
        self._builds: dict[Defines, _Build] = {}

    def program(self, values: Mapping[str, object]) -> Program:
        defines, state = spelled(values), attempt.active()
        build = self._builds.get(defines)
        if not (build and build.circumstances == self._circumstances() and build.source.inputs.are_unchanged()):
            build = self._build(defines, _mutated)
            if isinstance(build.outcome, BuildError) and state.settings.mutation:
                self._check_tools(defines)
            self._builds[defines] = build
        if isinstance(build.outcome, BuildError | Skipped):
            raise type(build.outcome)(*build.outcome.args)
        if state.settings.trace_dir:
            state.builds.add(self._trace(build.source, state.settings.trace_dir))
        return build.outcome

    def _circumstances(self) -> object:
        variables = list(map(os.environ.get, self._backend.build_variables))
        return self._backend.device, attempt.active().settings.mutation, variables, os.getcwd()  # noqa: PTH109

    def _build(self, defines: Defines, edit: Editor) -> _Build:
        folders = [*self._include_dirs, *self._backend.header_folders(self._options)]
        answers: dict[Site, str] = {}
        while True:
            source = Source(self.root, defines, folders, edit, answers)
            outcome = self._compiled(source)
            answer = answer_in(str(outcome), source) if isinstance(outcome, BuildError) else None
            if not answer or answer[0] in answers:
                return _Build(source, self._circumstances(), outcome)
            answers = {**answers, answer[0]: answer[1]}

    def _compiled(self, source: Source) -> Program | BuildError | Skipped:
        try:
            return self._backend.build(source, self._name, self._options)
        except Skipped as lack:
            return lack.with_traceback(None)
        except BuildError as error:
            require_temporary_room()
            flags = " ".join([*self._options, *(f"-D{name}={value}" for name, value in source.defines)]) or "none"
            return BuildError(f"The kernel {self._name} does not build (options: {flags}).\n{error}")
        except OSError as error:
            require_temporary_room()
            raise MachineError(f"The kernel {self._name} could not be built: {error}.") from None

    def _check_tools(self, defines: Defines) -> None:
        """A mutant is to blame for a failed build only if the unchanged kernel still builds, and not from a cache."""
        control = self._build((*defines, ("KERNCHECK_CONTROL", uuid.uuid4().hex)), replace).outcome
        if isinstance(control, BuildError):
            raise MachineError(f"The unchanged kernel no longer builds, so mutants cannot be judged. {control}")

    def _trace(self, source: Source, folder: Path) -> str:
        from .regions import used_texts  # it brings a lexer, which only `mutate` is to pay for

        key = key_of(self._backend.name, source.originals, source.defines, self._options)
        if not (folder / key).exists():
            save_trace(
                folder, key, used_texts(source.originals, lambda edit: self._build(source.defines, edit).outcome)
            )
        return key


def _mutated(fragment: Fragment) -> Fragment:
    mutation = attempt.active().settings.mutation
    if mutation and mutation[0] == key_of(fragment.file, fragment.line, fragment.text):
        return replace(fragment, text=mutation[1].planted_in(fragment.text))
    return fragment
