"""`kerncheck run`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from ..errors import NothingToRun, UsageError
from ..settings import Settings
from ..start_up import loading_kerncheck
from .choice import completed
from .command import Command, from_options
from .list_command import print_listing
from .options import Number, OptionWithoutRange, execution_options, output_options, selection_options, toggle


class _Run(Command):
    def refuse(self, options: dict[str, Any]) -> None:
        _withdraw_reports(options)


@click.command(cls=_Run)
@selection_options
@toggle("list-tests", "List the selected cases instead of running them.")
@execution_options
@click.option(
    "--jobs",
    type=click.IntRange(0, 256),
    metavar="N",
    help="Worker processes; 0 runs in this one.  [default: by the cores, the device and the run's size]",
)
@click.option(
    "--seeds", type=click.IntRange(1, 1000), metavar="N", default=1, help="Run under N seeds, which follow from --seed."
)
@click.option("--label", metavar="TEXT", default="", help="Keep this with the results, such as a commit.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--retries",
    type=click.IntRange(min=0),
    metavar="N",
    default=0,
    help="Repeat a failed case up to N times. If it then passes, it is FLAKY.",
)
@click.option("--resume", is_flag=True, help="Run only the cases that the results file lacks.")
@click.option("--iterations", type=click.IntRange(min=1), metavar="N", default=1, help="Run each case this many times.")
@click.option(
    "--instruments",
    metavar="NAMES",
    default="none",
    help="Measure each case's time or memory, one case at a time: wall_clock_timer, device_timer, "
    "opencl_memory_usage or all.",
)
@toggle("configure-only", "Stop each fixture after its configure step.")
@click.option(
    "--delay",
    cls=OptionWithoutRange,
    type=Number(min=-1),  # ACL's value for no delay
    metavar="SECONDS",
    default=0.0,
    help="Sleep after each case.",
)
@toggle("stop-on-error", "Stop at the first failure.")
@toggle("throw-errors", "Let an exception or a hard failure escape, for a debugger.")
@click.option("--dump-dir", type=click.Path(file_okay=False, path_type=Path), help="Save failing cases' arrays here.")
@output_options
def run(list_tests: bool, **options: Any) -> int:
    """Run suites.

    A PATH is a suite file or a folder of them. With none, the `paths` of [tool.kerncheck] in pyproject.toml
    run, or else the bundled suites.

    \b
    Exit codes: 0 all is well, 1 a case failed, 2 bad input, 5 nothing ran, 130 interrupted.
    """
    from ..run.spawning import one_started_ahead

    if list_tests:
        return print_listing(options)
    needs_worker = options["jobs"] != 0 or options["paths"]  # one tries the user's imports in any case
    with one_started_ahead() if needs_worker else nullcontext():
        return _run(options)


def _run(options: dict[str, Any]) -> int:
    with loading_kerncheck():
        from ..declare.selection import Selection
        from ..matrix import Request
        from ..outputs import Outputs
        from ..session import Session

    try:
        asked = completed(options)
        requests = [
            from_options(
                Request, {**each, "settings": from_options(Settings, each), "selection": from_options(Selection, each)}
            )
            for each in asked
        ]
    except (UsageError, NothingToRun):
        _withdraw_reports(options)
        raise
    return from_options(Session, asked[0]).run(requests, from_options(Outputs, asked[0]))


def _withdraw_reports(options: dict[str, Any]) -> None:
    from ..outputs import Outputs
    from ..session import Session

    if not options.get("list_tests"):
        from_options(Session, options).withdraw(from_options(Outputs, options))
