"""Show the user's frames, not ours."""

import contextlib
import functools
import importlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from .errors import UsageError

_INSTALLATION = Path(__file__).parent.parent
_OUR_FOLDERS = tuple(f"{_INSTALLATION / folder}/" for folder in ("core", "framework", "backends"))
_OUR_PLUMBING = {module.__file__ for module in (contextlib, functools, importlib)}


def is_ours(file: str) -> bool:
    return file.startswith((*_OUR_FOLDERS, "<frozen ", "<string>")) or file in _OUR_PLUMBING


def shortened(file: str | Path) -> str:
    """A path as the user would type it here."""
    path = Path(file)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def located(file: str, line: int | None) -> str:
    return f"{shortened(file)}:{line}" if line else shortened(file)


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not is_ours(frame.filename)]


def format_error(error: BaseException) -> str:
    """Python's own traceback, with its chain of causes, less our frames."""
    summary = link = traceback.TracebackException.from_exception(error)
    while link:
        link.stack[:] = [frame for frame in link.stack if not is_ours(frame.filename)]
        link = link.__cause__ or link.__context__  # type: ignore[assignment]
    return "".join(summary.format()).rstrip()


@contextlib.contextmanager
def blamed_on(file: str, line: int | None = None) -> Iterator[None]:
    """Turn whatever goes wrong in a user's declarations into a UsageError with file and line."""
    try:
        yield
    except UsageError as error:
        if frames := user_frames(error):
            file, line = frames[-1].filename, frames[-1].lineno
        raise UsageError(f"{located(file, line)}: {error}") from None
    except (Exception, SystemExit) as error:
        raise UsageError(f"{located(file, line)} could not be loaded.\n{format_error(error)}") from None
