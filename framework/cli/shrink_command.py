"""`kerncheck shrink`."""

import sys
import time
from typing import TYPE_CHECKING, Any

import click

from ..enums import ExitCode
from ..errors import NothingToRun
from ..settings import Settings
from .choice import choose_cases
from .command import Command
from .options import Number, execution_options, selection_options

if TYPE_CHECKING:
    from ..declare.selection import Selection


@click.command(cls=Command)
@selection_options
@execution_options
@click.option(
    "--max-time",
    type=Number(min=0, min_open=True),
    metavar="SECONDS",
    default=120,
    help="Stop with what is found by then.  [default: 120]",
)
def shrink(max_time: float, **options: Any) -> int:
    """Find the smallest case that still fails, for each failing test.

    It searches the test's table, and then lowers integers and shapes further. It exits with 1 if a case fails.
    """
    deadline = time.monotonic() + max_time
    chosen = [
        (settings, selection)
        for settings, selection in choose_cases(options)
        if selection.cases or not selection.last_failed
    ]
    exit_codes = []
    for settings, selection in chosen:  # under --last-failed, each device and seed that has failed
        exit_codes.append(_shrink(settings, selection, max_time))
        if time.monotonic() > deadline and len(exit_codes) < len(chosen):
            click.echo(f"Stopped after {max_time:g} s, before {len(chosen) - len(exit_codes)} more run(s).")
            exit_codes.append(ExitCode.NOTHING_RAN)
            break
    return ExitCode.FAILED if ExitCode.FAILED in exit_codes else max(exit_codes)


def _shrink(settings: Settings, selection: "Selection", max_time: float) -> int:
    from ..declare.overrides import check_overrides
    from ..reports.console import print_failure
    from ..reports.screen import Screen
    from ..run.pool import Pool
    from ..shrink.search import Shrinker

    screen, exit_code = Screen(sys.stdout, sys.stdout.isatty()), ExitCode.PASSED
    with Pool(settings, jobs=1) as pool:
        catalog = pool.collect(settings)
        if not (ids := selection.share(selection.ids(catalog))):
            raise NothingToRun("no case is selected (see --mode and the filters).")
        check_overrides(catalog, ids, settings.overrides)
        pool.connect(catalog)
        screen.line(f"Seed = {settings.seed}", "blue")
        shrinker = Shrinker(pool, catalog, settings, max_time)
        for shrunk in shrinker.shrink_each_test(ids):
            exit_code, result = ExitCode.FAILED, shrunk.result
            row = " ".join(f"{column}={label}" for column, label in result.row.items())
            screen.line(f"\nSmallest failure of {result.test}{'' if shrunk.is_complete else ' so far'}: {row}", "bold")
            print_failure(screen, result, rerun=False)
            if shrunk.settings.overrides != settings.overrides:
                screen.line(f"Smallest declared row that fails: {result.name}")
            screen.line(f"Rerun: {result.command_from(shrunk.settings.rerun_arguments())}", "cyan")
            screen.flush()
        if shrinker.is_out_of_time:
            screen.line(f"Stopped after {max_time:g} s. Narrow the selection, or raise --max-time.", "yellow")
            return exit_code or ExitCode.NOTHING_RAN
    if not shrinker.has_run_a_case:
        raise NothingToRun("every case was skipped or disabled.")
    if exit_code == ExitCode.PASSED:
        screen.line("No selected case fails with this seed, so there is nothing to shrink.")
    return exit_code
