"""Go on with the runs of a results file, if nothing that they rest on has changed."""

import os
import sys
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .errors import UsageError
from .matrix import Run
from .places import shortened
from .provenance import GENERATED, digest_of_file, digest_of_surrounding, is_surrounding
from .records import Header
from .stored.results import Results

_START_ANEW = "leave out --resume to start anew."


def take_up(earlier: Results, runs: Sequence[Run], path: Path) -> None:
    """Give each run its earlier header, and leave it the ids that have no result. Raises UsageError."""
    _check_same_suites(earlier.header, runs[0].header, path)
    _check_same_sources(earlier, runs[0], path)
    if len(earlier.headers) != len(runs):
        raise _another(
            earlier.header, path, f"it has {len(earlier.headers)} round(s) of devices and seeds, not {len(runs)}"
        )
    for position, (header, run) in enumerate(zip(earlier.headers, runs, strict=True)):
        _check_same_run(header, run.header, path)
        header.rerun = run.header.rerun  # which names today's baseline
        run.header = header
        run.ids = array("q", np.setdiff1d(run.ids, earlier.ids_in([position])).astype(np.int64).tobytes())
    if missing := sum(len(run.ids) for run in runs):
        print(f"--resume: running the {missing:,} case(s) that {path} lacks.", file=sys.stderr)
    else:
        print(f"--resume: {path} is complete, so no case runs. Its results are reported again.", file=sys.stderr)


def _check_same_suites(earlier: Header, now: Header, path: Path) -> None:
    """Sources are named from their suites' folder, so beside other suites all would seem to have changed."""
    if earlier.paths != now.paths and earlier.selection["suites"] != now.selection["suites"]:
        raise _another(earlier, path, f"it ran {earlier.paths}, not {now.paths}")


def _check_same_sources(earlier: Results, now: Run, path: Path) -> None:
    if earlier.header.format_version == 1:
        print(f"{path} is from an older release, and cannot tell whether a kernel was edited since.", file=sys.stderr)
    for source, digest in earlier.sources.digests.items():
        if is_surrounding(source):
            name, today = source, digest_of_surrounding(source)
        else:
            file = os.path.normpath(now.catalog.folder / source)
            name, today = shortened(file), now.header.sources.get(source) or digest_of_file(file)
        if today != digest and GENERATED not in (today, digest):
            raise UsageError(
                f"--resume: {name} has changed since the results in {path} were made. " + _START_ANEW.capitalize()
            )


def _check_same_run(earlier: Header, now: Header, path: Path) -> None:
    changed = sorted(name for name, _ in earlier.environment.items() ^ now.environment.items())
    if changed and earlier.format_version > 1:
        raise UsageError(
            f"--resume: the variable {changed[0]} has changed since the results in {path} were made. "
            f"Set it back, or {_START_ANEW}"
        )
    before, after = ({"seed": h.seed, **h.settings, **h.identity, "devices": h.devices} for h in (earlier, now))
    for key, value in after.items():
        if before.get(key) != value:
            change = "its suite files differ" if key == "suites" else f"it has {key} {before.get(key)}, not {value}"
            raise _another(earlier, path, change)
    if now.label and now.label != earlier.label:
        raise _another(earlier, path, f"it has the label {earlier.label!r}, not {now.label!r}")


def _another(earlier: Header, path: Path, change: str) -> UsageError:
    return UsageError(
        f"--resume: {path} is from another selection: {change}. It was made by `{earlier.command_line}`. "
        f"Repeat that command, or {_START_ANEW}"
    )
