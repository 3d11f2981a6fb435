"""Keep the builds of one kernel up to date with all that went into them."""

import functools
import os
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.host.files import require_temporary_room
from kerncheck.framework.host.places import shortened
from kerncheck.framework.model.errors import BuildError, MachineError, Skipped, UsageError
from kerncheck.framework.model.mutation import TO_HALF, Mutation, Trace, key_of, key_of_text, load_trace, save_trace

from .backend import KernelBackend
from .launch import Program
from .source import Defines, Editor, Fragment, Site, Source, answer_in, spelled

_DEFINE_OPTION = re.compile(r"(?<!\S)-D\s*(\w+(?:\([^)]*\))?)=?(.*?)(?=\s+-|$)")


@dataclass
class _Build:
    source: Source
    outcome: Program | BuildError | Skipped  # kept in any case: a broken kernel is compiled once, not once a case


class Builds(Protocol):
    def program(self, values: Mapping[str, object], context: LaunchContext) -> Program:
        """The kernel with these macros. Raises BuildError."""


class Builder:
    def __init__(
        self,
        backend: KernelBackend,
        files: Sequence[str],
        name: str,
        include_dirs: Sequence[Path],
        options: Sequence[str],
    ) -> None:
        if any(option.startswith("-I") for option in options):
            raise UsageError("Pass include_dirs=[folder] instead of -I, so that an edited header is noticed.")
        if any(option.startswith("-include") for option in options):
            raise UsageError("Instead of -include, name the header first: Kernel([header, path], name).")
        self.root: Fragment | Sequence[str] = files
        self._backend, self._name, self._include_dirs, self._options = backend, name, include_dirs, options
        self._builds: dict[Defines, tuple[object, _Build]] = {}  # each with its circumstances

    def program(self, values: Mapping[str, object], context: LaunchContext) -> Program:
        defines, settings = spelled(values), context.settings
        options = (*self._options, *self._backend.quick_options) if settings.quick_builds else self._options
        circumstances = self._circumstances(settings.mutation), options
        built_under, build = self._builds.get(defines, (None, None))
        if not (build and built_under == circumstances and build.source.inputs.are_unchanged()):
            is_narrowed = settings.mutation and TO_HALF in settings.mutation.fault.replacement
            rounding = ((f"{TO_HALF}(x)", self._backend.to_half),) if is_narrowed else ()
            build = self._build((*defines, *rounding), options, functools.partial(_mutated, settings.mutation))
            if isinstance(build.outcome, BuildError) and settings.mutation and not _blames_text(build):
                self._check_tools(defines, options)
            self._builds[defines] = circumstances, build
        if isinstance(build.outcome, BuildError | Skipped):
            raise type(build.outcome)(*build.outcome.args)
        if settings.trace_dir:
            context.trail.builds.add(self._trace(build.source, settings.trace_dir))
        return build.outcome

    def _circumstances(self, mutation: Mutation | None) -> object:
        variables = list(map(os.environ.get, self._backend.build_variables))
        return self._backend.device, mutation, variables, os.getcwd()  # noqa: PTH109

    def _build(self, defines: Defines, options: Sequence[str], edit: Editor) -> _Build:
        folders = [*self._include_dirs, *self._backend.header_folders(self._options)]
        answers: dict[Site, str] = {}
        while True:
            source = Source(self.root, defines, folders, edit, answers)
            outcome = self._compiled(source, options)
            answer = answer_in(str(outcome), source) if isinstance(outcome, BuildError) else None
            if not answer or answer[0] in answers:
                return _Build(source, outcome)
            answers = {**answers, answer[0]: answer[1]}

    def _compiled(self, source: Source, options: Sequence[str]) -> Program | BuildError | Skipped:
        try:
            return self._backend.build(source, self._name, options)
        except Skipped as lack:
            return lack.with_traceback(None)
        except BuildError as error:
            require_temporary_room()
            flags = " ".join([*options, *(f"-D{name}={value}" for name, value in source.defines)]) or "none"
            return BuildError(f"The kernel {self._name} does not build (options: {flags}).\n{error}")
        except OSError as error:
            require_temporary_room()
            raise MachineError(f"The kernel {self._name} could not be built: {error}.") from None

    def _check_tools(self, defines: Defines, options: Sequence[str]) -> None:
        """A mutant is to blame for a failed build only if the unchanged kernel still builds, and not from a cache."""
        control = self._build((*defines, ("KERNCHECK_CONTROL", uuid.uuid4().hex)), options, replace).outcome
        if isinstance(control, BuildError):
            raise MachineError(f"The unchanged kernel no longer builds, so mutants cannot be judged. {control}")

    def _trace(self, source: Source, folder: Path) -> str:
        """The name of this build's trace. The kernels of one source share the work."""
        from .mutating import used_texts  # only `mutate` is to pay for that import

        shared = key_of(self._backend.name, source.originals, source.defines, self._options)
        own = key_of(shared, self._name)
        if not (folder / own).exists():
            if (folder / shared).exists():
                trace = load_trace(folder, shared)
            else:
                texts = used_texts(
                    source.originals, lambda edit: self._build(source.defines, self._options, edit).outcome
                )
                defines = [*_DEFINE_OPTION.findall(" ".join(self._options)), *source.defines]
                save_trace(folder, shared, trace := Trace(self._backend.name, "", defines, texts))
            save_trace(folder, own, trace._replace(kernel=self._backend.entry_point or self._name))
        return own


def _blames_text(build: _Build) -> bool:
    """A compiler that names a line of the kernel is itself in order."""
    return any(f"{shortened(fragment.file)}:" in str(build.outcome) for fragment in build.source.originals)


def _mutated(mutation: Mutation | None, fragment: Fragment) -> Fragment:
    if mutation and mutation.text_key == key_of_text(fragment.file, fragment.line, fragment.text):
        return replace(fragment, text=mutation.fault.planted_in(fragment.text))
    return fragment
