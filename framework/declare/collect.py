"""Find and import suite files."""

import importlib
import importlib.util
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from ..errors import UsageError
from ..tracebacks import blamed_on
from .catalog import Catalog
from .suite import declared_in

_BUNDLED = "kerncheck.suites"
_NEVER_SUITES = ("setup.py", "conftest.py")
_folder_of_module: dict[str, Path] = {}


def collect(paths: Sequence[str]) -> Catalog:
    """The cases that the files and folders declare, or the bundled ones if there is no path."""
    with redirect_stdout(sys.stderr):  # standard output may be a listing or JSON that a program reads
        modules = _import_files(suite_files(paths)) if paths else _import_bundled()
    return Catalog([test for module in modules for test in declared_in(module)])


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


def _import_bundled() -> list[ModuleType]:
    found = pkgutil.walk_packages(importlib.import_module(_BUNDLED).__path__, f"{_BUNDLED}.")
    return [importlib.import_module(name) for name in sorted(module.name for module in found)]


def _import_files(files: Sequence[Path]) -> list[ModuleType]:
    by_root: dict[Path, list[Path]] = {}
    for file in files:
        root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
        by_root.setdefault(root, []).append(file)
    modules: dict[Path, ModuleType] = {}
    for root, group in by_root.items():
        with _importing_from(root):
            for file in group:
                with blamed_on(str(file)):
                    modules[file] = _import_file(file, root)
    return [modules[file] for file in files]


@contextmanager
def _importing_from(root: Path) -> Iterator[None]:
    """Let files import their neighbours. Those of other folders make way if they are called the same."""
    local_names = {module.name for module in pkgutil.iter_modules([str(root)])}
    for name, folder in list(_folder_of_module.items()):
        if folder != root and name.partition(".")[0] in local_names:
            del _folder_of_module[name]
            sys.modules.pop(name, None)
    # After the standard library, which a suite called select.py or copy.py must not replace.
    standard = [index for index, entry in enumerate(sys.path) if _is_standard_library(entry)]
    sys.path.insert(max(standard, default=-1) + 1, str(root))
    importlib.invalidate_caches()
    before = set(sys.modules)
    # Bytecode is trusted by size and time in seconds, so it could hide a quick edit.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        _folder_of_module.update(
            (name, root) for name in set(sys.modules) - before if name.split(".")[0] in local_names
        )


def _is_standard_library(entry: str) -> bool:
    library = sysconfig.get_path("stdlib")
    return entry in (library, f"{library}{os.sep}lib-dynload")


def _import_file(file: Path, root: Path) -> ModuleType:
    """By its own name, so that it runs once even if a neighbour imports it; by another if that name is taken."""
    parts = file.relative_to(root).with_suffix("").parts
    if all("." not in part for part in parts):
        top = importlib.util.find_spec(parts[0]) if parts[0] != "__main__" else None
        expected = root / parts[0] / "__init__.py" if len(parts) > 1 else file
        if top and top.origin == str(expected):
            return importlib.import_module(".".join(parts))
    spec = importlib.util.spec_from_file_location(f"kerncheck_suite_{file.stem.replace('.', '_')}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
