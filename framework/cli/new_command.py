"""`kerncheck new`."""

import re
import shlex
from pathlib import Path

import click

from ..errors import UsageError
from .command import Command


@click.command(cls=Command)
@click.argument("folder", metavar="NAME", type=click.Path(path_type=Path))
@click.option("--backend", metavar="NAME", default="opencl", show_default=True, help="opencl, gles or cpu.")
def new(folder: Path, backend: str) -> int:
    """Write a small kernel and a suite for it, in the folder NAME."""
    from ..backend import backend_named
    from ..files import explained
    from ..reports.screen import printable

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,99}", folder.name):
        raise UsageError(f"{folder.name!r} also names the kernel. Use a letter, then letters, digits, _ or -.")
    files = {folder / name: text for name, text in backend_named(backend, "--backend").starter(folder.name).items()}
    if not files:
        raise UsageError(f"--backend: {backend} has no starter kernel. Choose another.")
    with explained(f"Cannot write in {folder}"):
        if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
            raise UsageError(f"Nothing was written, for there is already {' and '.join(taken)}. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    click.echo(
        printable(
            f"Wrote {' and '.join(map(str, files))}. Next:\n\n    kerncheck run {shlex.quote(str(folder))} --stress"
        )
    )
    return 0
