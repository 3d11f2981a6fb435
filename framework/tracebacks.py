"""Show the user's frames, not ours."""

import contextlib
import traceback
from collections.abc import Iterator

from .errors import UsageError
from .places import is_ours, located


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
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also SystemExit: sys.exit(0) is no pass
        raise UsageError(f"{located(file, line)} could not be loaded.\n{format_error(error)}") from None
