"""From options to cases and their settings."""

import random
import sys
from typing import TYPE_CHECKING, Any

from ..model.errors import UsageError
from ..model.settings import DEFAULT_RESULTS, Settings
from .command import from_options

if TYPE_CHECKING:
    from ..declare.selection import Selection

Options = dict[str, Any]


def choose_cases(options: Options) -> list[tuple[Settings, "Selection"]]:
    from ..declare.selection import Selection

    return [(from_options(Settings, each), from_options(Selection, each)) for each in completed(options)]


def completed(options: Options) -> list[Options]:
    """With a seed, which `--resume` takes from the results file. Only `--last-failed` may give several."""
    from ..model.instruments import units_of
    from ..results.lines import seed_in
    from ..results.writer import latest_results
    from .last_failed import options_of_failures

    if sys.flags.optimize:
        raise UsageError("Python's -O flag removes every assert, so cases would pass unchecked. Unset PYTHONOPTIMIZE.")
    if options.get("overrides") and not options["cases"]:
        raise UsageError("--set changes one case. Name it with --case.")
    if not units_of(options.get("instruments", "none")):
        options = {**options, "instruments": "none"}
    path = latest_results(options["results"] or DEFAULT_RESULTS)
    if options["last_failed"]:
        return options_of_failures(options, path)
    if options.get("seed") is not None:
        return [options]
    earlier = seed_in(path) if options.get("resume") and path.is_file() else None
    return [{**options, "seed": random.getrandbits(32) if earlier is None else earlier, "is_seed_random": True}]
