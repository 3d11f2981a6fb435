"""Import the user's modules: from their source, with asserts that count, and beside the right neighbours."""

import ast
import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, all_suffixes
from pathlib import Path
from types import CodeType, ModuleType

from ..errors import UsageError
from ..places import is_users
from ..provenance import digest_of, note_package, note_read
from ..watching import note_import
from .asserts import COUNTER, Counter, with_counted_asserts

_COUNTER = Counter("kerncheck_asserts")
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), os.path.join(sysconfig.get_path("stdlib"), "lib-dynload"))  # noqa: PTH118


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never from bytecode, which is trusted by size and time in seconds, and so could hide a quick edit."""
        source = self.get_data(self.path)
        if not note_package(self.path):
            note_read(self.path, digest_of(source))
        if b"assert" not in source:
            return compile(source, self.path, "exec", dont_inherit=True)
        tree = compile(source, self.path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)  # ast.parse shows in errors
        assert isinstance(tree, ast.Module)
        return compile(with_counted_asserts(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, COUNTER, _COUNTER)
        super().exec_module(module)


class _Neighbourhoods:
    """One suite folder at a time is on the path. Modules of other folders make way if they are called the same.

    As a finder, it also gives the user's modules our loader.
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
    """By its own name, so that it runs once even if a neighbour imports it; by another if that name is taken."""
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
    """After the standard library, which a suite called select.py or copy.py must not replace."""
    standard = [index for index, entry in enumerate(sys.path) if entry in _STANDARD_LIBRARY]
    sys.path.insert(max(standard, default=-1) + 1, folder)


def _removed_from_modules(root: str, name: str) -> dict[str, ModuleType]:
    """The module `name` and all inside it, if it came from `root`."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if not spec or not (spec.origin is None or spec.origin.startswith(os.path.join(root, name))):  # noqa: PTH118
        return {}
    is_package = spec.submodule_search_locations is not None
    inside = [other for other in sys.modules if other.startswith(f"{name}.")] if is_package else []
    return {other: sys.modules.pop(other) for other in [name, *inside]}
