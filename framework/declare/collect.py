"""Find and import suite files."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

from .. import relay
from ..errors import Skipped, UsageError
from ..floating_point import standard_floating_point
from ..places import is_users, shortened, working_folder_kept
from ..tracebacks import blamed_on
from .catalog import Catalog
from .importing import import_file, neighbourhoods, prepare_imports, root_of
from .suite import Declarations, Test, all_declarations, declarations_of, stand_in

_BUNDLED = "kerncheck.suites"
_NEVER_SUITES = ("setup.py", "conftest.py")


def collect(
    paths: Sequence[str], pythonpath: Sequence[str] = (), announce: Callable[[Path], object] = lambda file: None
) -> Catalog:
    """The cases that the files and folders declare, or the bundled ones if there is no path.

    `announce` hears of each file before its code runs.
    """
    relay.open_inbox()
    prepare_imports(pythonpath)
    if not paths:
        return _bundled()
    files = suite_files(paths)
    # Standard output may be a listing or JSON that a program reads.
    with redirect_stdout(sys.stderr), working_folder_kept(), standard_floating_point():
        collection = _Collection(files)
        for file in files:
            announce(file)
            collection.add(file)
        return collection.catalog()


def left_out_notice(file: Path, count: int) -> str:
    return f"Left out: {count} test(s) of {shortened(file)}, which is only imported. To run them, name it as a path."


def suite_files(paths: Sequence[str]) -> list[Path]:
    """Sorted, so that ids do not depend on the order of the arguments."""
    files: set[Path] = set()
    for path in map(Path, paths):
        if path.is_dir():
            files.update(_files_under(path))
        elif not path.exists():
            raise UsageError(f"There is no file or folder {path}.")
        elif path.suffix != ".py":
            raise UsageError(f"{path} is not a suite. Name a .py file, or a folder of them.")
        else:
            files.add(path)
    return sorted({file.resolve() for file in files})


def _files_under(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.name.startswith((".", "_")) or entry.name in _NEVER_SUITES:
            continue
        if entry.is_dir():
            if not (entry / "pyvenv.cfg").exists() and not folder.resolve().is_relative_to(entry.resolve()):
                yield from _files_under(entry)
        elif entry.suffix == ".py":
            yield entry


def _bundled() -> Catalog:
    folders = importlib.import_module(_BUNDLED).__path__
    names = sorted(module.name for module in pkgutil.walk_packages(folders, f"{_BUNDLED}."))
    tests = [test for name in names for test in declarations_of(importlib.import_module(name)).finished()]
    return Catalog(tests, Path(folders[0]))


class _Collection:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files = set(files)
        self._folder = Path(os.path.commonpath([file.parent for file in files] or [Path.cwd()]))
        self._tests: list[Test] = []
        self._private_tests: list[Test] = []  # they come last, and so move no other id
        self._left_out: dict[Path, int] = {}

    def add(self, file: Path) -> None:
        root, known = root_of(file), len(all_declarations)
        neighbourhoods.add(root)
        neighbourhoods.enter(root)
        own, skipped = None, None
        with blamed_on(str(file)):
            try:
                own = declarations_of(import_file(file, root))
            except Skipped as reason:
                skipped = str(reason) or f"{file.name} is skipped."
                own = next((new for new in all_declarations[known:] if new.file == file), None)

        def placed(tests: Sequence[Test]) -> list[Test]:
            return [replace(test, root=root, folder=str(Path.cwd()), skipped=skipped) for test in tests]

        tests = own.finished() if own else []
        if skipped and not tests:
            tests = [stand_in(file.relative_to(self._folder).with_suffix("").as_posix(), file)]
        self._tests += placed(tests)
        for imported in all_declarations[known:]:
            if imported.file in self._files:
                continue
            if _is_private(imported):
                self._private_tests += placed(imported.finished())
            elif imported.tests:
                self._left_out[imported.file] = len(imported.tests)
        for test in tests:
            with suppress(Exception):  # the catalogue reports it; here a filter that hangs is still this file's
                len(test.dataset)

    def catalog(self) -> Catalog:
        return Catalog([*self._tests, *self._private_tests], self._folder, self._left_out)


def _is_private(declarations: Declarations) -> bool:
    """No folder selects such a file, so its cases belong to the suite that imports it."""
    return declarations.file.name.startswith("_") and is_users(str(declarations.file))
