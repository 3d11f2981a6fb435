"""The command line. Commands import their work when they run, so that `--help` is quick."""

import io
import os
import sys

import click

from .devices_command import devices
from .list_command import list_cases
from .mutate_command import mutate
from .new_command import new
from .report_command import report
from .run_command import run
from .shrink_command import shrink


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
