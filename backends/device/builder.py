"""Build a kernel, and keep its builds up to date with all that went into them."""

import functools
import os
from collections.abc import Mapping
from typing import Any, Protocol
from weakref import WeakValueDictionary

from kerncheck.framework.case.backend import backend_named
from kerncheck.framework.case.launch_context import LaunchContext
from kerncheck.framework.host.process import raw_environment
from kerncheck.framework.model.errors import BuildError, Skipped

from . import mutating
from .backend import KernelBackend
from .launch import Program
from .memory import stock_of
from .recipe import Build, Recipe
from .source import Defines, spelled


class Builds(Protocol):
    def program(self, values: Mapping[str, object], context: LaunchContext) -> Program:
        """The kernel with these macros. Raises BuildError."""


class Builder:
    """The latest build of a recipe for each set of macros."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._builds: dict[Defines, tuple[object, Build]] = {}  # each with its circumstances

    def __reduce__(self) -> tuple[Any, ...]:
        """A recorded launch finds its backend by name, in another process."""
        return _unpickled, (self.recipe.backend.name, *self.recipe[1:])

    def program(self, values: Mapping[str, object], context: LaunchContext) -> Program:
        defines, settings = spelled(values), context.settings
        circumstances = self._surroundings(), settings.mutation, settings.quick_builds
        built_under, build = self._builds.get(defines, (None, None))
        if not (build and built_under == circumstances and build.source.inputs.are_unchanged()):
            recipe = mutating.quickened(self.recipe) if settings.quick_builds else self.recipe
            build = mutating.mutant(recipe, defines, settings.mutation) if settings.mutation else recipe.build(defines)
            self._builds[defines] = circumstances, build
        if isinstance(build.outcome, BuildError | Skipped):
            raise type(build.outcome)(*build.outcome.args)
        if settings.trace_dir:
            context.trail.builds.add(mutating.trace(self.recipe, build.source, settings.trace_dir))
        return build.outcome

    def _surroundings(self) -> object:
        """A backend gets a new stock whenever it opens a device, be that the same one again."""
        backend, variables = self.recipe.backend, raw_environment()
        return stock_of(backend), [variables.get(name.encode()) for name in backend.build_variables], os.getcwd()  # noqa: PTH109


_builders: WeakValueDictionary[object, Builder] = WeakValueDictionary()


def builder_of(recipe: Recipe) -> Builder:
    """Kernels that are alike share their builds, and so does a recorded launch with the suite that it came from."""
    return _builders.setdefault((id(recipe.backend), *recipe[1:]), Builder(recipe))


@functools.cache  # which also keeps its builds, between the cases of one mutant
def _unpickled(backend_name: str, *ingredients: Any) -> Builder:
    backend = backend_named(backend_name, "A replay")
    assert isinstance(backend, KernelBackend)
    return builder_of(Recipe(backend, *ingredients))
