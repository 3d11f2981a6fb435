"""`kerncheck report`."""

from pathlib import Path
from typing import Any

import click

from ..enums import ExitCode
from ..errors import UsageError
from ..settings import DEFAULT_RESULTS
from .command import Command, from_options
from .options import FILE, Number, output_options


@click.command(cls=Command)
@click.argument("files", metavar="[RESULTS]...", nargs=-1, type=FILE)
@output_options
@click.option("--write-baseline", type=FILE, help="Add the failures to this file of known failures.")
@click.option("--tolerances", is_flag=True, help="List the worst error beside each tolerance, and flag weak ones.")
@click.option("--compare", type=FILE, multiple=True, help="Say what has changed since these older results.")
@click.option(
    "--max-slowdown",
    type=Number(min=0),
    metavar="PERCENT",
    help="With --compare: exit with 1 if a case is this much slower.",
)
def report(
    files: tuple[Path, ...],
    baseline: Path | None,
    write_baseline: Path | None,
    compare: tuple[Path, ...],
    max_slowdown: float | None,
    **options: Any,
) -> int:
    """Merge results files, and write reports from them.

    It exits as the run would have. A missing shard or case is a failure. With no file, it reads the last run's.
    """
    from ..files import check_writable
    from ..outputs import Outputs
    from ..stored.baseline import Baseline, extend_baseline
    from ..stored.results import Results

    if max_slowdown is not None and not compare:
        raise UsageError("--max-slowdown needs older results to judge by. Name them with --compare.")
    default = click.get_current_context().lookup_default("results")
    paths = files or (Path(default) if isinstance(default, str) else DEFAULT_RESULTS,)
    outputs = from_options(Outputs, options)
    inputs = {f"the results file {path}": path for path in (*paths, *compare)}
    check_writable({**outputs.files(), **({"--write-baseline": write_baseline} if write_baseline else {})}, inputs)
    check_writable(outputs.files(), {"--baseline": baseline} if baseline else {})
    if baseline and write_baseline and baseline.resolve() == write_baseline.resolve() and not baseline.exists():
        baseline = None  # a project's baseline, about to be written for the first time
    outputs.withdraw()
    with Results(paths, Baseline(baseline) if baseline else None, all_shards=True) as results:
        exit_code = outputs.write(results)
        if write_baseline:
            click.echo(f"Added {extend_baseline(write_baseline, results)} entries to {write_baseline}.", err=True)
        if compare:
            with Results(compare) as older:
                exit_code = ExitCode.FAILED if outputs.write_comparison(results, older, max_slowdown) else exit_code
    return exit_code
