"""Which backends some tests use, found without running them.

A test uses a backend if its body, its fixture or its table leads to something of that backend's, such as a `Kernel`. A
function leads to the globals that it names, and any other object to what it holds. Libraries lead nowhere.

That is a guess, and a wrong one is safe: a case opens a backend that was left out when it first needs it. Only the
run's header then lacks the device's name.
"""

import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType

from ..case.backend import imported_backends
from ..host.places import is_users
from .suite import Test

_MOST_OBJECTS = 100_000  # a table can hold millions
_OURS_THAT_LAUNCH = ("kerncheck.suites", "kerncheck.fixtures", "kerncheck.backends")


def backends_of(selected: Sequence[Test], others: Sequence[Test]) -> frozenset[str]:
    """The imported ones, less those that only the other tests lead to."""
    imported = imported_backends()
    used = _reached(selected, imported if others else {})
    left_out = _reached(others, {module: name for module, name in imported.items() if name not in used})
    return frozenset(imported.values()) - left_out


def _reached(tests: Iterable[Test], backends: Mapping[str, str]) -> set[str]:
    """Some of the `backends`, which are names by their modules. All, if there is too much to look at."""
    # Breadth first, since a backend is mostly a few steps away, and a table may have many parts.
    waiting = deque[object](part for test in tests for part in (test.body, test.fixture, test.dataset))
    seen: dict[int, object] = {}
    found, wanted = set[str](), set(backends.values())
    while waiting and found != wanted:
        if id(thing := waiting.popleft()) in seen:
            continue
        if len(seen) > _MOST_OBJECTS:
            return wanted
        seen[id(thing)], home = thing, _home_of(thing)
        if owners := {name for module, name in backends.items() if f"{home}.".startswith(f"{module}.")}:
            found |= owners
        elif not issubclass(type(thing), FunctionType | ModuleType | type) or _may_launch(home):
            waiting += _parts_of(thing)
    return found


def _home_of(thing: object) -> str:
    """The module that defines it, or its class. This asks `type`, since a proxy may answer `isinstance` with work."""
    if issubclass(type(thing), ModuleType):
        return str(vars(thing).get("__name__"))
    return str((thing if issubclass(type(thing), FunctionType | type) else type(thing)).__module__)


def _may_launch(module: str) -> bool:
    if module.startswith("kerncheck."):
        return module.startswith(_OURS_THAT_LAUNCH)
    file = vars(sys.modules[module]).get("__file__") if module in sys.modules else "<put away>"
    return isinstance(file, str) and is_users(file)


def _parts_of(thing: object) -> list[object]:
    if type(thing) is FunctionType:
        names = list(_names_in(thing.__code__))
        named = [*map(thing.__globals__.get, names), *map(sys.modules.get, names)]
        return [*named, thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
    return [type(thing), *gc.get_referents(thing)]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
