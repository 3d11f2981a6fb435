"""From options to cases and their settings. Some options take those from an earlier run."""

import random
import sys
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ..enums import FAILING
from ..errors import NothingToRun, UsageError
from ..settings import DEFAULT_RESULTS, Settings
from .command import from_options

if TYPE_CHECKING:
    from ..declare.selection import Selection
    from ..records import Header
    from ..stored.results import Results

_RESTORED = (
    "paths",
    "pythonpath",
    "seed",
    "devices",
    "sanitize",
    "stress",
    "under",
    "overrides",
    "iterations",
    "threads",
    "timeout",
)


def choose_cases(options: dict[str, Any]) -> tuple[Settings, "Selection"]:
    from ..declare.selection import Selection

    options = completed(options)
    return from_options(Settings, options), from_options(Selection, options)


def completed(options: dict[str, Any]) -> dict[str, Any]:
    """With a seed, and with all that `--last-failed` and `--resume` take from the results file."""
    from ..instruments import units_of
    from ..stored.results import Results, seed_in
    from ..stored.writer import latest_results

    if sys.flags.optimize:
        raise UsageError("Python's -O flag removes every assert, so cases would pass unchecked. Unset PYTHONOPTIMIZE.")
    if options.get("overrides") and not options["cases"]:
        raise UsageError("--set changes one case. Name it with --case.")
    if not units_of(options.get("instruments", "none")):
        options = {**options, "instruments": "none"}
    path, seed = latest_results(options["results"] or DEFAULT_RESULTS), random.getrandbits(32)
    if options["last_failed"]:
        if options.get("resume"):
            raise UsageError("--last-failed replaces the results that it reads, so it cannot go with --resume.")
        if not path.exists():
            raise UsageError(f"--last-failed: there is no {path}. Run the suites first, or name a file with --results.")
        with Results([path]) as earlier:
            failed = _still_failing(earlier)
        if not (cases := tuple(name for name in failed if name in options["cases"] or not options["cases"])):
            raise NothingToRun(" ".join([f"no case failed in {path}.", *earlier.gaps]))
        # Cases that a run of failures has missed are among `failed`. Those of any other run are unknown.
        notices = [] if earlier.header.unsettled else [f"The run before this one: {gap}" for gap in earlier.gaps]
        options = {**_as_before(options, earlier.header), "cases": cases, "unsettled": failed, "notices": notices}
    elif options.get("resume") and path.is_file() and (earlier_seed := seed_in(path)) is not None:
        seed = earlier_seed
    return options if options.get("seed") is not None else {**options, "seed": seed}


def _still_failing(results: "Results") -> list[str]:
    """A failure stands until its case has run again. A stop, a filter or a skip does not settle it."""
    failing = dict.fromkeys(results.header.unsettled)
    for result in results:
        if result.status in FAILING or (result.weak and results.header.strict):
            failing[result.name] = None
        elif result.has_verdict:
            failing.pop(result.name, None)
    return list(failing)


def _as_before(options: dict[str, Any], header: "Header") -> dict[str, Any]:
    """A failure may need its device or its timeout to show again, so only a flag that is typed now changes them."""
    context = click.get_current_context()
    earlier = context.find_root().command.commands["run"].make_context("run", list(header.rerun))  # type: ignore[attr-defined]
    restored = {
        name: value
        for name, value in earlier.params.items()
        if name in _RESTORED and context.get_parameter_source(name) is not ParameterSource.COMMANDLINE
    }
    if not options.get("baseline") and earlier.params["baseline"] and earlier.params["baseline"].exists():
        restored["baseline"] = earlier.params["baseline"]
    if options.get("strict") is None:
        restored["strict"] = header.strict
    is_same_shard = options["shard"] == header.selection["shard"]  # which has been split off already
    return {**options, **restored, "shard": None if is_same_shard else options["shard"]}
