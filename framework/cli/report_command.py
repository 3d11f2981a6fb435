"""`kerncheck report`."""

import glob
import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ..errors import UsageError
from ..settings import DEFAULT_RESULTS
from .command import Command, from_options
from .options import FILE, Number, output_options

_AMBIGUOUS = (
    "--compare: it is unclear which files are the older ones. Name the new ones first, as in "
    "`kerncheck report new-*.jsonl --compare old-*.jsonl`."
)


class _Report(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A shell turns `--compare old-*` into several words, and all but one would pass for new results."""
        if "--compare" not in args:
            return super().parse_args(ctx, args)
        end = args.index("--compare") + 2
        following = list(itertools.takewhile(lambda word: not word.startswith("-"), args[end:]))
        rest = args[end + len(following) :]
        files_elsewhere = self.make_parser(ctx).parse_args([*args[:end], *rest])[0]["files"]
        if isinstance(files_elsewhere, tuple) and files_elsewhere:
            args = [*args[:end], *(f"--compare={word}" for word in following), *rest]
        else:
            ctx.meta["files_after_compare"] = len(following)
        return super().parse_args(ctx, args)


@click.command(cls=_Report)
@click.argument("files", metavar="[RESULTS]...", nargs=-1, type=FILE)
@output_options
@click.option("--write-baseline", type=FILE, help="Add the failures to this file of known failures.")
@click.option("--tolerances", is_flag=True, help="List the worst error beside each tolerance, and flag weak ones.")
@click.option("--history", is_flag=True, help="The files are many nights. Report the last, and each failure's past.")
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
    history: bool,
    compare: tuple[Path, ...],
    max_slowdown: float | None,
    **options: Any,
) -> int:
    """Merge results files, and write reports from them.

    It exits as the run would have. A missing shard or case is a failure. With no file, it reads the last run's.
    """
    from ..files import check_writable
    from ..measure.slowdowns import FEWEST_SAMPLES, compare_runs
    from ..outputs import Outputs
    from ..stored.absences import absences
    from ..stored.baseline import Baseline
    from ..stored.baseline_writer import extend_baseline
    from ..stored.nights import read_nights
    from ..stored.results import Results
    from ..stored.second_runs import unsettled_second_runs

    if max_slowdown is not None and not compare:
        raise UsageError("--max-slowdown needs older results to judge by. Name them with --compare.")
    default = click.get_current_context().lookup_default("results")
    paths = files or (Path(default) if isinstance(default, str) else DEFAULT_RESULTS,)
    outputs, compare = from_options(Outputs, options), _expanded(compare)
    inputs = {f"the results file {path}": path for path in (*paths, *compare)}
    check_writable({**outputs.files(), **({"--write-baseline": write_baseline} if write_baseline else {})}, inputs)
    check_writable(outputs.files(), {"--baseline": baseline} if baseline else {})
    if baseline and write_baseline and baseline.resolve() == write_baseline.resolve() and not baseline.exists():
        baseline = None  # a project's baseline, about to be written for the first time
    outputs.withdraw()
    known, nights = Baseline(baseline) if baseline else None, read_nights(paths) if history else None
    with ExitStack() as stack:
        results = stack.enter_context(nights.last(known) if nights else Results(paths, known, all_shards=True))
        if not files and paths == (DEFAULT_RESULTS,):
            results.gaps += unsettled_second_runs()
        differences = None
        if compare:
            older = stack.enter_context(Results(compare, all_shards=True))
            _check_sides(older_are_whole=not older.gaps)
            is_one_to_one = all(len({run.setup for run in side.headers}) == 1 for side in (results, older))
            results.gaps += [
                f"Incomplete: the older results have {what}, and the new ones do not. Add that job's results. "
                "If it is meant to be gone, leave its file out of --compare, or compare with a later run."
                for what in absences(results.cases_by_run(), older.cases_by_run(), across_setups=is_one_to_one)
            ]
            differences = compare_runs(results, older, results.headers, older.headers)
            differences.warnings += [f"In the older results: {gap}" for gap in older.gaps]
            differences.older = older.header.label or older.header.started
            differences.allowed = max_slowdown
        exit_code = outputs.write(results, differences=differences, nights=nights)
        if write_baseline:
            click.echo(f"Added {extend_baseline(write_baseline, results)} line(s) to {write_baseline}.", err=True)
    if differences and max_slowdown is not None and not differences.timings:
        raise UsageError(
            "--max-slowdown: no timing is in both runs. "
            f"Give each --instruments, and --iterations={FEWEST_SAMPLES} or more."
        )
    return exit_code


def _expanded(patterns: Sequence[Path]) -> tuple[Path, ...]:
    """A shell leaves `--compare=old-*` as it is."""
    paths: list[Path] = []
    for pattern in patterns:
        matches = [] if pattern.exists() else sorted(glob.glob(str(pattern)))  # noqa: PTH207
        paths += map(Path, matches) if matches else [pattern]
    return tuple(paths)


def _check_sides(older_are_whole: bool) -> None:
    """`--compare OLD NEW` is clear, unless NEW could be the rest of OLD."""
    following = click.get_current_context().meta.get("files_after_compare", 0)
    if following > 1 or (following and not older_are_whole):
        raise UsageError(_AMBIGUOUS)
