"""From options to cases and their settings. Some options take those from an earlier run."""

import contextlib
import random
import sys
from typing import TYPE_CHECKING, Any

from ..enums import FAILING
from ..errors import NothingToRun, UsageError
from ..settings import DEFAULT_RESULTS, Settings
from .command import from_options

if TYPE_CHECKING:
    from ..records import Header
    from ..run.selection import Selection


def choose_cases(options: dict[str, Any]) -> tuple[Settings, "Selection"]:
    from ..measure.instruments import units_of
    from ..run.selection import Selection
    from ..stored.results import NoHeader, Results

    if sys.flags.optimize:
        raise UsageError("Python's -O flag removes every assert, so cases would pass unchecked. Unset PYTHONOPTIMIZE.")
    if options["overrides"] and not options["cases"]:
        raise UsageError("--set changes one case. Name it with --case.")
    if not units_of(options.get("instruments", "none")):
        options = {**options, "instruments": "none"}
    path, seed = options["results"] or DEFAULT_RESULTS, random.getrandbits(32)
    if options["last_failed"]:
        if options.get("resume"):
            raise UsageError("--last-failed replaces the results that it reads, so it cannot go with --resume.")
        if not path.exists():
            raise UsageError(f"--last-failed: there is no {path}. Run the suites first, or name a file with --results.")
        with Results([path]) as earlier:
            failed = [result.name for result in earlier if result.status in FAILING]
        if not (cases := tuple(name for name in failed if name in options["cases"] or not options["cases"])):
            raise NothingToRun(f"no case failed in {path}.")
        seed, options = earlier.header.seed, {**_as_before(options, earlier.header), "cases": cases}
    elif options.get("resume") and path.exists():
        with contextlib.suppress(NoHeader), Results([path]) as earlier:
            seed = earlier.header.seed
    if options.get("seed") is None:
        options = {**options, "seed": seed}
    return from_options(Settings, options), from_options(Selection, options)


def _as_before(options: dict[str, Any], header: "Header") -> dict[str, Any]:
    """A failure may need its device to show again. Its shard has already been split off."""
    devices = tuple(argument.removeprefix("--device=") for argument in header.rerun if argument.startswith("--device="))
    return {
        **options,
        "paths": options["paths"] or tuple(header.selection["paths"]),
        "devices": options.get("devices") or devices,
        "sanitize": options.get("sanitize") or header.settings["sanitize"],
        "overrides": options["overrides"] or tuple(header.settings["overrides"]),
        "shard": None if options["shard"] == header.selection["shard"] else options["shard"],
    }
