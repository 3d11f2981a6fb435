"""The builds that `mutate` needs: one with a fault planted, and the trace of which text a build has used."""

import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from kerncheck.framework.host.places import shortened
from kerncheck.framework.model.errors import BuildError, MachineError
from kerncheck.framework.model.mutation import (
    TO_HALF,
    Mutation,
    Trace,
    UsedText,
    key_of,
    key_of_text,
    load_trace,
    save_trace,
)

from .recipe import Build, Recipe
from .source import Defines, Editor, Fragment, Source

_DEFINE_OPTION = re.compile(r"(?<!\S)-D\s*(\w+(?:\([^)]*\))?)=?(.*?)(?=\s+-|$)")
_END = "KERNCHECK_END"  # an error that is always there, so that no build goes on to the optimiser


def quickened(recipe: Recipe) -> Recipe:
    """Without optimisation, which takes most of a build's time."""
    return recipe._replace(options=(*recipe.options, *recipe.backend.quick_options))


def mutant(recipe: Recipe, defines: Defines, mutation: Mutation) -> Build:
    """Raises MachineError if it does not build, and is not to blame for that."""

    def planted(fragment: Fragment) -> Fragment:
        if mutation.text_key != key_of_text(fragment.file, fragment.line, fragment.text):
            return fragment
        return replace(fragment, text=mutation.fault.planted_in(fragment.text))

    rounding = ((f"{TO_HALF}(x)", recipe.backend.to_half),) if TO_HALF in mutation.fault.replacement else ()
    build = recipe.build((*defines, *rounding), planted)
    if isinstance(build.outcome, BuildError) and not _blames_text(build):
        never_cached = "KERNCHECK_CONTROL", uuid.uuid4().hex
        if isinstance(control := recipe.build((*defines, never_cached)).outcome, BuildError):
            raise MachineError(f"The unchanged kernel no longer builds, so mutants cannot be judged. {control}")
    return build


def trace(recipe: Recipe, source: Source, folder: Path) -> str:
    """Save the trace of this build, and give its name. The kernels of one source share the work."""
    backend = recipe.backend
    shared = key_of(backend.name, source.originals, source.defines, recipe.options)
    own = key_of(shared, recipe.name)
    if (folder / own).exists():
        return own
    if (folder / shared).exists():
        found = load_trace(folder, shared)
    else:
        texts = used_texts(source.originals, lambda edit: recipe.build(source.defines, edit).outcome)
        defines = [*_DEFINE_OPTION.findall(" ".join(recipe.options)), *source.defines]
        save_trace(folder, shared, found := Trace(backend.name, "", defines, texts, bool(backend.quick_options)))
    save_trace(folder, own, found._replace(kernel=backend.entry_point or recipe.name))
    return own


def _blames_text(build: Build) -> bool:
    """A compiler that names a line of the kernel is itself in order."""
    return any(f"{shortened(fragment.file)}:" in str(build.outcome) for fragment in build.source.originals)


def used_texts(fragments: Sequence[Fragment], build: Callable[[Editor], object]) -> list[UsedText]:
    """Ask the compiler which branches of the #ifs it keeps, since only it knows its own macros.

    Every branch gets an #error of its own. A log lists only so many errors, so this goes on until none is left.
    """
    from kerncheck.framework.host.preprocessing import text_map_of  # only `mutate` is to pay for that import

    places = [
        (fragment, region) for fragment in fragments for region in {r for _, r in text_map_of(fragment.text).regions}
    ]
    unseen = dict(enumerate(dict.fromkeys(places)))
    kept: list[tuple[Fragment, int]] = []

    def with_errors(fragment: Fragment) -> Fragment:
        text = fragment.text
        for offset, number in sorted(((r, n) for n, (f, r) in unseen.items() if f == fragment), reverse=True):
            text = f"{text[:offset]}\n#error KERNCHECK_REGION_{number}_\n{text[offset:]}"
        return replace(fragment, text=f"{text}\n#error {_END}\n" if fragment == fragments[0] else text)

    while unseen:
        outcome = build(with_errors)
        log = str(outcome) if isinstance(outcome, BuildError) else ""
        if not (reached := set(map(int, re.findall(r"KERNCHECK_REGION_(\d+)_", log))) & unseen.keys()):
            if log and _END not in log:  # the kernel has built before, so no marker that is left out can be the cause
                raise MachineError(f"The compiler cannot tell which lines it builds. {log}")
            break
        kept += map(unseen.pop, reached)
    return [
        UsedText(fragment.file, fragment.line, fragment.text, [region for owner, region in kept if owner == fragment])
        for fragment in dict.fromkeys(fragments)
    ]
