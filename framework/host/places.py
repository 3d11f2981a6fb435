"""Whose a file is, and how a message names it. A traceback shows the user's frames, and not ours."""

import contextlib
import functools
import importlib
import os
import site
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path

from ..model.errors import UsageError

_INSTALLATION = Path(__file__).parents[2]
_CONTRACTS = f"{_INSTALLATION / 'suites' / 'contracts'}/"
_PAIRS = str(_INSTALLATION / "framework" / "declare" / "pairs.py")  # in effect, the contract of `kerncheck compare`
_OUR_FOLDERS = (*(f"{_INSTALLATION / folder}/" for folder in ("core", "framework", "backends")), _CONTRACTS)
_OUR_PLUMBING = {module.__file__ for module in (contextlib, functools, importlib)}
_SYSTEM_FOLDERS = ("/usr/include", "/usr/lib", "/usr/lib64", "/lib", "/lib64")

_run_folder: str | None = None


@functools.cache  # each check asks for every frame above it
def is_ours(file: str) -> bool:
    return file.startswith((*_OUR_FOLDERS, "<frozen ", "<string>")) or file in _OUR_PLUMBING


@functools.cache
def is_contract(file: str) -> bool:
    """Whether it is a contract, which acts on the user's behalf, so that messages name the line that called on it."""
    return file.startswith((_CONTRACTS, _PAIRS))


def is_installed(file: str) -> bool:
    """Whether it belongs to Python, to an installed package or to the system, so that nobody edits it."""
    return file.startswith(_installed_folders())


def is_users(file: str) -> bool:
    return not (is_ours(file) or is_installed(file))


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *_SYSTEM_FOLDERS]
    return tuple({f"{spelling}/" for folder in folders for spelling in (folder, os.path.realpath(folder))})


@contextlib.contextmanager
def working_folder_kept() -> Iterator[str]:
    """Give the working folder, and return to it after the user's code. Messages still name files from there."""
    global _run_folder
    outer, here = _run_folder, os.getcwd()  # noqa: PTH109 - once for each case, and a Path costs ten times as much
    _run_folder = outer or here
    try:
        yield here
    finally:
        _run_folder = outer
        os.chdir(here)


def shortened(file: str | Path) -> str:
    """A path as the user would type it here."""
    return _seen_from(_run_folder or Path.cwd(), file)


@functools.lru_cache(maxsize=256)
def _seen_from(folder: str | Path, file: str | Path) -> str:
    path = Path(file)
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def located(file: str, line: int | None) -> str:
    return f"{shortened(file)}:{line}" if line else shortened(file)


def source_line(file: str, line: int) -> str:
    lines = Path(file).read_text(encoding="utf-8", errors="replace").split("\n") if Path(file).is_file() else []
    return "".join(lines[line - 1 : line]).strip()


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
