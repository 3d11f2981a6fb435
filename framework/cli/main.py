"""The commands and their flags. Each imports its work when it runs, so that `--help` is quick."""

import io
import itertools
import os
import shlex
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import click

from ..host.process import loading_kerncheck
from ..model.enums import ExitCode
from ..model.errors import NothingToRun, UsageError
from ..model.mutation import KINDS
from ..model.settings import COMPARING_BACKEND, DEFAULT_RESULTS, Settings
from .choice import choose_cases, completed
from .command import Command, from_options
from .options import (
    FILE,
    Number,
    OptionWithoutRange,
    execution_options,
    log_format_option,
    output_options,
    selection_options,
    toggle,
)


class _RunCommand(Command):
    def refuse(self, options: dict[str, Any]) -> None:
        _withdraw_reports(options)


@click.command(cls=_RunCommand)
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
@click.option("--watch", is_flag=True, help="Run again whenever a suite, a module or a kernel is saved.")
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
def run(**options: Any) -> int:
    """Run suites.

    A PATH is a suite file or a folder of them. With none, the `paths` of [tool.kerncheck] in pyproject.toml
    run, or else the bundled suites.

    \b
    Exit codes: 0 all is well, 1 a case failed, 2 bad input, 5 nothing ran, 130 interrupted.
    """
    return _start(options)


class _Compare(_RunCommand):
    def _take_defaults(self, ctx: click.Context, arguments: list[str]) -> None:
        """A project's `paths` are its suites."""
        super()._take_defaults(ctx, arguments)
        ctx.default_map = {name: value for name, value in (ctx.default_map or {}).items() if name != "paths"}


@click.command(cls=_Compare, params=[option for option in run.params if isinstance(option, click.Option)])
@click.argument("paths", metavar="PROBLEM CANDIDATE", nargs=-1)
@click.option(
    "--precision",
    metavar="TYPE",
    default="",
    help="What the candidates compute in, if that is narrower than their tensors, such as tf32 or float16.",
)
@click.option(
    "--math", metavar="KIND", default="", help="How exact the candidates' functions are: strict, fast or glsl."
)
def compare(**options: Any) -> int:
    """Check candidates against problems in KernelBench's format.

    PROBLEM is a file with Model, get_inputs and get_init_inputs, and CANDIDATE one with ModelNew. Either can be a
    folder, whose files are paired by their names. They run with your rights: this is no sandbox.

    \b
    Exit codes: 0 all is well, 1 a case failed, 2 bad input, 5 nothing ran, 130 interrupted.
    """
    return _start(
        {**options, "compares": True, "required_backends": (*options["required_backends"], COMPARING_BACKEND)}
    )


def _start(options: dict[str, Any]) -> int:
    from ..workers.spawning import one_started_ahead

    if options["list_tests"]:
        return print_listing(options)
    if turn := click.get_current_context().obj:
        seed = turn.seed if options["seed"] is None else options["seed"]
        options = {**options, **turn._asdict(), "seed": seed}
    elif options["watch"]:
        _watch(options)
    needs_worker = options["jobs"] != 0 or options["paths"]  # one tries the user's imports in any case
    with one_started_ahead() if needs_worker else nullcontext():
        return _run(options)


def _watch(options: dict[str, Any]) -> NoReturn:
    from ..commands.watch import watch
    from .project import Project

    refused = {
        f"--{name.replace('_', '-')}": options[name] for name in ("resume", "last_failed", "throw_errors", "scheduler")
    }
    for flag, is_given in {**refused, "--jobs=0": options["jobs"] == 0}.items():
        if is_given:
            raise UsageError(f"--watch cannot go with {flag}. It runs the last failures first, in workers of its own.")
    project = Project.find()
    watch(options["paths"], [file for file in (project.file if project else None, options["baseline"]) if file])


def _run(options: dict[str, Any]) -> int:
    with loading_kerncheck():
        from ..commands.matrix import Request
        from ..commands.session import Session
        from ..declare.selection import Selection
        from ..reports.outputs import Outputs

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
    from ..commands.session import Session
    from ..reports.outputs import Outputs

    if not options.get("list_tests"):
        from_options(Session, options).withdraw(from_options(Outputs, options))


@click.command("list", cls=Command)
@selection_options
@log_format_option
def list_cases(**options: Any) -> int:
    """List the selected cases, as [ID, MODE, STATUS] NAME."""
    return print_listing(options)


def print_listing(options: dict[str, Any]) -> int:
    from ..declare.collect import left_out_notice
    from ..reports.json import write_listing
    from ..reports.screen import printable
    from ..workers.executor import InProcess

    (settings, selection), *others = choose_cases(options)
    # Under --last-failed, the failures of all runs.
    selection = replace(selection, cases=sum((other.cases for _, other in others), selection.cases))
    catalog = InProcess(settings).collect(settings)
    for file, count in catalog.left_out.items():
        click.echo(printable(left_out_notice(file, count)), err=True)
    ids = selection.stream(catalog)
    if (first := next(ids, None)) is None:
        click.echo("No case is selected (see --mode and the filters).", err=True)
        return ExitCode.NOTHING_RAN
    write_listing(sys.stdout, map(catalog.case, itertools.chain([first], ids)), options["log_format"] == "json")
    return ExitCode.PASSED


@click.command(cls=Command)
def devices() -> int:
    """Build and run a small kernel on each device, and say which work.

    Exits with 2 if none does.
    """
    from ..commands.devices import try_devices
    from .project import project_targets

    return try_devices(project_targets())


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
def report(**options: Any) -> int:
    """Merge results files, and write reports from them.

    It exits as the run would have. A missing shard or case is a failure. With no file, it reads the last run's.
    """
    from ..commands.report import Report
    from ..reports.outputs import Outputs

    default = click.get_current_context().lookup_default("results")
    last_runs = Path(default) if isinstance(default, str) else DEFAULT_RESULTS
    following = click.get_current_context().meta.get("files_after_compare", 0)
    asked = from_options(Report, {**options, "last_runs": last_runs, "files_after_compare": following})
    return asked.write(from_options(Outputs, options))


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
    from ..commands.shrink import shrink_failures

    return shrink_failures(choose_cases(options), max_time)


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
    from ..commands.mutate.campaign import mutate_kernels

    (settings, selection), *others = choose_cases(options)
    if others:
        raise UsageError("--last-failed: the failures are from several runs. Choose one, with --seed and --device.")
    return mutate_kernels(settings, selection, workers, places, kinds, score_file, min_score)


class _New(Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from ..commands.new import contracts_for

        with formatter.section("Contracts"):
            formatter.write_dl([(backend, ", ".join(contracts_for(backend))) for backend in ("opencl", "pytorch")])


@click.command(cls=_New)
@click.argument("folder", metavar="NAME", type=click.Path(path_type=Path))
@click.option(
    "--backend", metavar="NAME", default="opencl", show_default=True, help="opencl, cuda, pytorch, vulkan, gles or cpu."
)
@click.option(
    "--contract",
    metavar="OPERATOR",
    help="Write a kernel for one of the operators below, and a suite that checks it against that contract.",
)
def new(folder: Path, backend: str, contract: str | None) -> int:
    """Write a small kernel and a suite for it, in the folder NAME.

    The kernel is in OpenCL C, unless --backend names another backend.
    """
    from ..commands.new import write_starter
    from ..reports.screen import printable

    written = ", ".join(map(str, write_starter(folder, backend, contract)))
    click.echo(printable(f"Wrote {written}. Next:\n\n    kerncheck run {shlex.quote(str(folder))}"))
    return ExitCode.PASSED


@click.group(
    commands=[run, compare, list_cases, devices, report, shrink, mutate, new],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": str.lower,
        "max_content_width": 110,
    },
)
@click.version_option(package_name="kerncheck", prog_name="kerncheck")
def main() -> None:
    """Validate compute kernels against NumPy references."""
    _mend_standard_streams()


def _mend_standard_streams() -> None:
    """One may be closed, or take only a few characters."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:  # or one of our files would get its number
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
