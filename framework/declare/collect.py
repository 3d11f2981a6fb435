"""Find the suite files, and import them.

Files are imported in sorted order, so the same files give the same ids in every process. A test belongs to the module
whose import declares it. One in a file that is only imported is left out, unless that is a file of the user's whose
name starts with `_`.

The user's modules are compiled from their source, with asserts that count. Two suite folders may each have a
`helpers.py`, so only one of those folders is on the path at a time.
"""

import ast
import importlib
import importlib.util
import linecache
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, all_suffixes
from pathlib import Path
from types import CodeType, ModuleType

from ..case import relay
from ..case.provenance import digest_of, digest_of_file, note_package, note_read
from ..case.watching import note_import
from ..host.places import blamed_on, is_users, shortened, working_folder_kept
from ..host.process import loading_kerncheck, standard_floating_point
from ..model.errors import Skipped, UsageError
from .asserts import COUNTER, Counter, with_counted_asserts
from .catalog import Catalog
from .seeding import IMPORT_SEED, seed_after_import, seed_generators
from .suite import Declarations, Test, all_declarations, declarations_of, stand_in

_BUNDLED = "kerncheck.suites"
_NEVER_SUITES = ("setup.py", "conftest.py")
_COUNTER = Counter("kerncheck_asserts")
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), os.path.join(sysconfig.get_path("stdlib"), "lib-dynload"))  # noqa: PTH118


def collect(
    paths: Sequence[str], pythonpath: Sequence[str] = (), announce: Callable[[Path], object] = lambda file: None
) -> Catalog:
    """The cases that the files and folders declare, or the bundled ones if there is no path.

    `announce` hears of each file before its code runs.
    """
    relay.open_inbox()
    prepare_imports(pythonpath)
    _forget_if_edited()
    if not paths:
        with loading_kerncheck():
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
    """The files that these paths name or hold. Sorted, so that ids do not depend on the order of the arguments."""
    return sorted({file.resolve() for path in paths for file in files_at(Path(path))})


def files_at(path: Path) -> list[Path]:
    """The Python files that one path names or holds, in order. Raises UsageError."""
    if path.is_dir():
        return sorted(_files_under(path))
    if not path.exists():
        raise UsageError(f"There is no file or folder {path}.")
    if path.suffix != ".py":
        raise UsageError(f"{path} is not a suite. Name a .py file, or a folder of them.")
    return [path]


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
    """The tests of the selected files, gathered as each is imported."""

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
        seed_generators(IMPORT_SEED)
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
    """Whether it is a user's file that no folder selects, so that its cases belong to the suite that imports it."""
    return declarations.file.name.startswith("_") and is_users(str(declarations.file))


# Importing the user's modules.


class _Loader(SourceFileLoader):
    """Loads a module of the user's: notes its source, and makes its asserts count."""

    digest = ""  # of the source, once it is compiled

    def get_code(self, fullname: str) -> CodeType:
        """Compile the source. Bytecode is trusted by size and time in seconds, and so could hide a quick edit."""
        source = self.get_data(self.path)
        self.digest = digest_of(source)
        if not note_package(self.path):
            note_read(self.path, self.digest)
        if b"assert" not in source:
            return compile(source, self.path, "exec", dont_inherit=True)
        tree = compile(source, self.path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)  # ast.parse shows in errors
        assert isinstance(tree, ast.Module)
        return compile(with_counted_asserts(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, COUNTER, _COUNTER)
        super().exec_module(module)


def _forget_if_edited() -> None:
    """Have all the user's modules imported anew, if one has changed: any other may hold something of it."""
    specs = {name: getattr(module, "__dict__", {}).get("__spec__") for name, module in list(sys.modules.items())}
    loaders = {name: spec.loader for name, spec in specs.items() if spec and isinstance(spec.loader, _Loader)}
    if any(loader.digest not in ("", digest_of_file(loader.path)) for loader in loaders.values()):
        for name in loaders:
            del sys.modules[name]
        neighbourhoods.forget_modules()
        linecache.checkcache()


class _Neighbourhoods:
    """The suites' folders, of which one at a time is on the path.

    Modules of other folders make way if they are called the same. As a finder, it also gives the user's modules our
    loader.
    """

    def __init__(self) -> None:
        self._active: str | None = None
        self._names: dict[str, set[str]] = {}  # what each folder could supply
        self._supplier: dict[str, str] = {}  # of each name: the folder that was active last
        self._put_away: dict[tuple[str, str], dict[str, ModuleType]] = {}

    def add(self, root: str) -> None:
        entries = (entry for entry in os.scandir(root) if entry.is_dir() or entry.name.endswith(tuple(all_suffixes())))
        self._names[root] = {entry.name.partition(".")[0] for entry in entries}
        self._leave()

    def enter(self, root: str) -> None:
        if root == self._active:
            return
        self._leave()
        self._active = root
        _put_on_path(root)
        for name in self._names[root]:
            if (other := self._supplier.get(name, root)) != root:
                self._put_away[other, name] = _removed_from_modules(other, name)
                sys.modules.update(self._put_away.pop((root, name), {}))
            self._supplier[name] = root

    def forget_modules(self) -> None:
        self._put_away.clear()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] == "kerncheck":
            return None
        later = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None and name in self._supplier:
            spec = PathFinder.find_spec(name, [self._supplier[name]])
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_users(spec.origin):
            spec.loader = _Loader(name, spec.origin)
        elif spec and spec.origin:
            note_import(spec.origin)
            seed_after_import(spec)
        return spec

    def _leave(self) -> None:
        if self._active in sys.path:
            sys.path.remove(self._active)
        self._active = None


neighbourhoods = _Neighbourhoods()


def prepare_imports(pythonpath: Sequence[str]) -> None:
    if neighbourhoods not in sys.meta_path:
        sys.meta_path.insert(0, neighbourhoods)
    for folder in map(Path, reversed(pythonpath)):
        if not folder.is_dir():
            raise UsageError(f"pythonpath: there is no folder {folder}. Name the folder that holds your package.")
        if str(folder.resolve()) not in sys.path:
            _put_on_path(str(folder.resolve()))
    importlib.invalidate_caches()


def root_of(file: Path) -> str:
    """The folder from which a file and its neighbours are imported: the first one that is no package."""
    return str(next(folder for folder in file.parents if not (folder / "__init__.py").exists()))


def import_file(file: Path, root: str) -> ModuleType:
    """Import it by its own name, so that it runs once even if a neighbour imports it; by another if that is taken."""
    *packages, stem = parts = file.relative_to(root).with_suffix("").parts
    name = f"kerncheck_suite_{stem.replace('.', '_')}"
    if all("." not in part for part in parts) and parts[0] != "__main__":
        top = importlib.util.find_spec(parts[0])
        if top and top.origin == str(Path(root, parts[0], "__init__.py") if packages else file):
            own = importlib.util.find_spec(".".join(parts))
            if own and (isinstance(own.loader, _Loader) or not is_users(str(file))):
                return importlib.import_module(own.name)
            name = ".".join([*packages, name])  # pytest has claimed it, and its asserts would not count
    spec = importlib.util.spec_from_file_location(name, file, loader=_Loader(name, str(file)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _put_on_path(folder: str) -> None:
    """Insert it after the standard library, which a suite called select.py or copy.py must not replace."""
    standard = [index for index, entry in enumerate(sys.path) if entry in _STANDARD_LIBRARY]
    sys.path.insert(max(standard, default=-1) + 1, folder)


def _removed_from_modules(root: str, name: str) -> dict[str, ModuleType]:
    """Take the module `name` and all inside it out of `sys.modules`, if it came from `root`."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if not spec or not (spec.origin is None or spec.origin.startswith(os.path.join(root, name))):  # noqa: PTH118
        return {}
    is_package = spec.submodule_search_locations is not None
    inside = [other for other in sys.modules if other.startswith(f"{name}.")] if is_package else []
    return {other: sys.modules.pop(other) for other in [name, *inside]}
