"""Runs that found the default results file locked, and wrote their own. They count until it is started anew."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..errors import UsageError
from ..settings import DEFAULT_RESULTS
from .results import Results
from .writer import InUse, ResultsWriter

_MARK = ".current"  # an empty file beside the results, which stay when they no longer count


def second_writer() -> ResultsWriter:
    writer = ResultsWriter(DEFAULT_RESULTS.with_stem(f"run-{os.getpid()}"))
    writer.path.with_suffix(_MARK).touch()
    return writer


def forget_second_runs() -> None:
    """Those that have ended."""
    for path in _second_runs():
        try:
            with ResultsWriter(path):
                path.with_suffix(_MARK).unlink(missing_ok=True)
        except InUse:
            continue


def unsettled_second_runs() -> list[str]:
    return [
        f"Incomplete: a second run in this folder wrote {path}, and has not passed. "
        f"See `kerncheck report {path}`, or repeat its failures with `--last-failed --results={path}`."
        for path in _second_runs()
        if not _has_passed(path)
    ]


def _second_runs() -> Iterator[Path]:
    marks = sorted(DEFAULT_RESULTS.parent.glob(f"run-*{_MARK}"))
    return filter(Path.is_file, (mark.with_suffix(DEFAULT_RESULTS.suffix) for mark in marks))


def _has_passed(path: Path) -> bool:
    try:
        with Results([path]) as results:
            return not (results.gaps or results.still_failing())
    except UsageError:
        return False
