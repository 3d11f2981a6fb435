"""`kerncheck list`."""

import itertools
import sys
from dataclasses import replace
from typing import Any

import click

from ..enums import ExitCode
from .choice import choose_cases
from .command import Command
from .options import log_format_option, selection_options


@click.command("list", cls=Command)
@selection_options
@log_format_option
def list_cases(**options: Any) -> int:
    """List the selected cases, as [ID, MODE, STATUS] NAME."""
    return print_listing(options)


def print_listing(options: dict[str, Any]) -> int:
    from ..declare.collect import left_out_notice
    from ..reports.listing import write_listing
    from ..reports.screen import printable
    from ..run.executor import InProcess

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
