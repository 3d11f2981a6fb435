"""`kerncheck mutate`."""

import dataclasses
import json
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from ..enums import ExitCode
from ..errors import NothingToRun, UsageError
from ..mutation import KINDS
from .choice import choose_cases
from .command import Command
from .options import FILE, Number, execution_options, selection_options


@click.command(cls=Command)
@selection_options
@execution_options
@click.option(
    "--jobs", "workers", type=click.IntRange(1, 256), metavar="N", help="Mutants at a time.  [default: the cores]"
)
@click.option("--min-score", type=Number(0, 100), metavar="PERCENT", help="Exit with 1 below this score.")
@click.option("--json-file", "score_file", type=FILE, help="Also save the scores and every mutant.")
@click.option("--only", "places", metavar="FILE[:LINES]", multiple=True, help="Only mutants there, as in k.cl:3-9,12.")
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="Only mutants of this kind.")
def mutate(
    workers: int | None,
    min_score: float | None,
    score_file: Path | None,
    places: tuple[str, ...],
    kinds: tuple[str, ...],
    **options: Any,
) -> int:
    """Plant faults in kernels, and list those that no case catches.

    It takes the code that the selected cases launch, and never changes a file. --shard splits the mutants.
    """
    import tempfile

    from ..declare.overrides import check_overrides
    from ..files import check_writable, withdraw, writing
    from ..mutate.campaign import Campaign
    from ..mutate.equivalents import apply_excuses, apply_marks, excuses_in
    from ..mutate.mutants import Fate
    from ..mutate.only import narrowed
    from ..mutate.score import Score, print_scores, scores_as_json
    from ..reports.live import progress_bar
    from ..reports.screen import Screen
    from ..run.executor import InProcess
    from ..run.pool import MOST_WORKERS, usable_cores

    (settings, selection), *others = choose_cases(options)
    if others:
        raise UsageError("--last-failed: the failures are from several runs. Choose one, with --seed and --device.")
    check_writable({"--json-file": score_file} if score_file else {}, {})
    screen, jobs = Screen(sys.stdout, sys.stdout.isatty()), workers or min(usable_cores(), MOST_WORKERS)
    if score_file:
        withdraw(score_file, json.dumps(scores_as_json([], complete=False)))
    catalog = InProcess(settings).collect(settings)
    ids = selection.ids(catalog)
    check_overrides(catalog, ids, settings.overrides)
    excuses = excuses_in(catalog.test_of(case_id).declared_in for case_id in ids)
    campaign, judged = Campaign(catalog, settings), set()
    with tempfile.TemporaryDirectory(prefix="kerncheck-", ignore_cleanup_errors=True) as folder:
        os.environ["KERNCHECK_CACHE"] = f"{folder}/cache"  # thousands of builds, none of any later use
        mutants = campaign.prepare(ids, jobs, Path(folder))
        apply_marks(mutants)
        stale_excuses = apply_excuses(excuses, mutants, campaign.files)
        mutants = list(selection.share(narrowed(mutants, places, kinds)))
        tried = [mutant for mutant in mutants if mutant.builds]
        screen.line(f"Seed = {settings.seed}\nThe unchanged suite passes. Trying {len(tried)} mutant(s).", "blue")
        for reason in sorted(campaign.skipped):
            screen.line(f"Some cases are SKIPPED, and cannot catch any: {reason}", "yellow")
        screen.flush()
        try:
            with progress_bar(len(tried), "survived") if sys.stderr.isatty() else nullcontext(bool) as advance:
                for mutant in campaign.run(tried, jobs):
                    judged.add(id(mutant))
                    advance(mutant.fate is Fate.SURVIVED)
        except KeyboardInterrupt:
            screen.line(f"Interrupted after {len(judged)} of them.", "yellow")
    is_complete = len(judged) == len(tried)
    mutants = [mutant for mutant in mutants if id(mutant) in judged or not mutant.builds]
    print_scores(screen, mutants, stale_excuses)
    if score_file:
        facts = {"seed": settings.seed, "devices": campaign.devices, "selection": dataclasses.asdict(selection)}
        with writing(score_file) as file:
            json.dump(
                scores_as_json(mutants, complete=is_complete, stale_excuses=stale_excuses, **facts), file, indent=1
            )
    if not is_complete:
        return ExitCode.INTERRUPTED
    score = Score(mutants)
    if score.raw is None:
        raise NothingToRun("no mutant was both built and compiled.")
    if min_score is not None and score.adjusted is not None and score.adjusted < min_score:
        screen.line(f"That is below --min-score, {min_score:g}%.", "bold red")
        return ExitCode.FAILED
    return ExitCode.PASSED
