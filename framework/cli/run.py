"""`kerncheck run`."""

from pathlib import Path
from typing import Any

import click

from .command import Command, from_options
from .listing import print_listing
from .options import FILE, execution_options, output_options, selection_options, toggle


@click.command(cls=Command)
@selection_options
@toggle("list-tests", "List the selected cases instead of running them.")
@execution_options
@click.option("--iterations", type=click.IntRange(min=1), metavar="N", default=1, help="Run each case this many times.")
@click.option("--delay", type=float, metavar="SECONDS", default=0.0, help="Sleep after each case.")
@toggle("stop-on-error", "Stop at the first failure.")
@toggle("throw-errors", "Let an exception or a hard failure escape, for a debugger.")
@click.option("--results", type=FILE, default=".kerncheck/last.jsonl", show_default=True, help="The results file.")
@output_options
def run(list_tests: bool, stop_on_error: bool, results: Path, **options: Any) -> int:
    """Run suites.

    A PATH is a suite file or a folder of them. With none, the bundled suites run.

    \b
    Exit codes: 0 all is well, 1 a case failed, 2 bad input, 5 nothing ran, 130 interrupted.
    """
    from ..reports.outputs import Outputs
    from ..run.selection import Selection
    from ..run.session import run_session
    from ..settings import Settings

    if list_tests:
        return print_listing(options)
    settings, selection = from_options(Settings, options), from_options(Selection, options)
    return run_session(settings, selection, from_options(Outputs, options), results, stop_on_error)
