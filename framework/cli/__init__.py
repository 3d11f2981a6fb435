"""The command line. Commands import their work when they run, so that `--help` is quick."""

import click

from .devices import devices
from .listing import list_cases
from .mutate import mutate
from .new import new
from .report import report
from .run import run
from .shrink import shrink


@click.group(
    commands=[run, list_cases, devices, report, shrink, mutate, new],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": str.lower,
        "max_content_width": 110,
    },
)
@click.version_option(package_name="kerncheck", prog_name="kerncheck")
def main() -> None:
    """Validate compute kernels against NumPy references."""
