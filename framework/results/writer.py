"""Write a results file, a record at a time, so that a killed run loses none."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Self

from ..host.files import explained
from ..model.errors import UsageError
from ..model.records import FORMAT_VERSION, Header, Result
from ..model.settings import DEFAULT_RESULTS
from .formats import migrated
from .reader import Results


class InUse(UsageError):
    pass


class ResultsWriter:
    """It locks the file until it is closed, and loses nothing in it until `start`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_id = -1
        self._current: Header | None = None  # the header that further records would follow
        self._is_tidy = True  # in order, and with no sources on records
        self._action = f"--results: cannot write {path}"
        with explained(self._action):
            self._file = _locked(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def set_aside(self) -> None:
        """Earlier results must not pass for this run's. They are kept until it has started."""
        target = self.path.resolve()
        with explained(self._action):
            with target.open("rb") as file:
                is_results = b'"format_version"' in file.read(32)
            if is_results:
                self._moved(target, _aside(target))

    def bring_back(self) -> None:
        """Undo the `set_aside` of a run that never started."""
        if (latest := latest_results(self.path)) != self.path:
            with explained(self._action):
                self._moved(latest, self.path.resolve())

    def start(self, headers: Sequence[Header]) -> None:
        """All runs are listed at once, so that one that never starts is missed."""
        self._replace(header.to_line() for header in headers)
        self._current, self._is_tidy = headers[-1], len(headers) == 1
        _aside(self.path).unlink(missing_ok=True)

    def resume(self, earlier: Results) -> None:
        self._rewrite(earlier)  # which drops a torn line
        self._current, self._is_tidy = earlier.headers[-1], False

    def add(self, result: Result) -> None:
        self._is_tidy &= result.id > self._last_id and not result.sources
        self._last_id = result.id
        line = result.to_line()
        if result.header and result.header is not self._current:
            self._current, line = result.header, _up_to_date(result.header, {}) + line
        try:
            while line:  # a disk that fills up takes a part, and reports the error for the rest
                line = line[self._file.write(line) :]
        except OSError:
            with explained(self._action):
                raise

    def finish(self, results: Results) -> None:
        """Put its `results` in the order of their ids, and their sources into the header, whatever the workers."""
        if not self._is_tidy:
            self._rewrite(results)
        with explained(self._action):
            os.fsync(self._file.fileno())

    def _rewrite(self, results: Results) -> None:
        sources = dict(sorted(results.sources.digests.items()))
        self._replace(_tidy_lines(results, sources))

    def _moved(self, source: Path, destination: Path) -> None:
        source.replace(destination)
        self._file.close()
        self._file = _locked(self.path)

    def _replace(self, lines: Iterable[bytes]) -> None:
        """All at once, so that a reader, or a kill, finds the old file or the new one."""
        target = self.path.resolve()
        with explained(self._action):
            descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.writelines(lines)
                    file.flush()
                    os.fsync(descriptor)
                shutil.copymode(target, name)
                replacement = _locked(Path(name))
                Path(name).replace(target)
            finally:
                Path(name).unlink(missing_ok=True)
        self._file.close()
        self._file = replacement


def latest_results(path: Path) -> Path:
    """`path`, unless its last run never started and has left the results before it aside."""
    is_empty = path.is_file() and not path.stat().st_size
    return _aside(path) if is_empty and _aside(path).is_file() else path


def _aside(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f"{target.name}.previous")


def _tidy_lines(results: Results, sources: dict[str, str]) -> Iterator[bytes]:
    """Each run in today's format. The first header gets the sources of all.

    Several runs are listed at the top, so that a file that is cut short still tells which it lacks.
    """
    for run, header in enumerate(results.headers):
        yield _up_to_date(header, {} if run else sources)
    for run, header in enumerate(results.headers):
        if len(results.headers) > 1:
            yield _up_to_date(header, {})
        for line in results.lines_of(run):
            if b'"sources"' in line or header.format_version != FORMAT_VERSION:
                yield replace(migrated(Result.from_line(line), header.format_version), sources={}).to_line()
            else:
                yield line.rstrip() + b"\n"


def _up_to_date(header: Header, sources: dict[str, str]) -> bytes:
    return replace(header, sources=sources, format_version=FORMAT_VERSION).to_line()


def _locked(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():
        raise UsageError(f"--results: {path} is not a regular file. Reports are read back from it, so name one.")
    while True:
        file = path.open("ab", buffering=0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise InUse(f"--results: another run is writing {path}. Wait for it, or name another file.") from None
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
        file.close()  # its last owner has replaced it


# Runs that found the default results file locked, and wrote their own. They count until it is started anew.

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
