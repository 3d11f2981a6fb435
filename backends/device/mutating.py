"""Ask the compiler which branches of a kernel's #ifs it keeps. Only it knows its own macros."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from kerncheck.framework.host.preprocessing import outline_of
from kerncheck.framework.model.errors import BuildError, MachineError
from kerncheck.framework.model.mutation import UsedText

from .source import Editor, Fragment

_END = "KERNCHECK_END"  # an error that is always there, so that no build goes on to the optimiser


def used_texts(fragments: Sequence[Fragment], build: Callable[[Editor], object]) -> list[UsedText]:
    """Every branch gets an #error of its own. A log lists only so many errors, so this goes on until none is left."""
    places = [
        (fragment, region) for fragment in fragments for region in {r for _, r in outline_of(fragment.text).regions}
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
