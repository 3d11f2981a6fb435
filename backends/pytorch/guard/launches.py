"""Stand between a project's code and its kernels: Triton's, custom operators, and the functions of extensions."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import BuiltinFunctionType, ModuleType
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from kerncheck.framework.case import attempt

_PYTORCHS_OWN = "aten", "prims", "prim", "profiler"  # namespaces of operators


class KernelCall(NamedTuple):
    """One launch, which has yet to be made."""

    name: str
    function: Callable[..., Any]
    arguments: Sequence[Any]
    named: Mapping[str, Any]
    parameters: Sequence[str] = ()  # the names of those by position, as far as they are known
    triton_kernel: Any = None

    def make(self) -> Any:
        return self.function(*self.arguments, **self.named)


class Launches:
    """Once it is made, it hears of all of them. `handle` makes each."""

    def __init__(self) -> None:
        self.handle: Callable[[KernelCall], Any] = KernelCall.make
        self._followed: set[str] = set()
        load = ExtensionFileLoader.exec_module

        def load_and_follow(loader: ExtensionFileLoader, module: ModuleType) -> None:
            load(loader, module)
            self._follow_extension(module, loader.path)  # now, before anything can take a function out of it

        ExtensionFileLoader.exec_module = load_and_follow  # type: ignore[assignment, method-assign]

    def follow_new_libraries(self) -> bool:
        """Whether one has been imported since the last call, so that launches may have gone unheard."""
        ways = {"torch": self._follow_operators, "triton": self._follow_triton}
        new = [name for name in ways if name in sys.modules and name not in self._followed]
        for name in new:
            self._followed.add(name)
            ways[name]()
        return bool(new)

    def launch(self, call: KernelCall) -> Any:
        """A case of kerncheck's has guards of its own, and while torch.compile traces there is no memory."""
        torch = sys.modules.get("torch")
        if not torch or torch.compiler.is_compiling() or attempt.is_in_case():
            return call.make()
        return self.handle(call)

    def _follow_triton(self) -> None:
        from triton.runtime.interpreter import InterpretedFunction
        from triton.runtime.jit import JITFunction

        def following(run: Callable[..., Any]) -> Callable[..., Any]:
            def launch(kernel: Any, /, *arguments: Any, **named: Any) -> Any:
                function = functools.partial(run, kernel)
                return self.launch(KernelCall(kernel.fn.__name__, function, arguments, named, kernel.arg_names, kernel))

            return launch

        for kind in JITFunction, InterpretedFunction:
            kind.run = following(kind.run)

    def _follow_operators(self) -> None:
        from torch._ops import OpOverload, OpOverloadPacket

        from ..arguments import parameters_of_operator

        def following(call: Callable[..., Any], name_of: Callable[[Any], str]) -> Callable[..., Any]:
            def launch(operator: Any, /, *arguments: Any, **named: Any) -> Any:
                if (name := name_of(operator)).partition("::")[0] in _PYTORCHS_OWN:
                    return call(operator, *arguments, **named)
                parameters = parameters_of_operator(operator)
                return self.launch(KernelCall(name, functools.partial(call, operator), arguments, named, parameters))

            return launch

        OpOverload.__call__ = following(OpOverload.__call__, lambda operator: operator._name)
        OpOverloadPacket.__call__ = following(OpOverloadPacket.__call__, lambda packet: packet._qualified_op_name)  # noqa: SLF001

    def _follow_extension(self, module: ModuleType, file: str) -> None:
        if "torch" not in sys.modules or module.__name__.partition(".")[0] == "torch" or not _links_pytorch(file):
            return
        for owner in module, *(each for each in vars(module).values() if _is_inside(each, module)):
            for name, member in list(vars(owner).items()):
                if isinstance(member, BuiltinFunctionType):
                    setattr(owner, name, _Followed(self, f"{owner.__name__}.{name}", member))


class _Followed:
    """A function of an extension. Like that, and unlike one in Python, it does not become a method in a class."""

    def __init__(self, launches: Launches, name: str, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._launches, self._name, self._function = launches, name, function

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self._launches.launch(KernelCall(self._name, self._function, arguments, named))


def _is_inside(member: object, module: ModuleType) -> bool:
    return isinstance(member, ModuleType) and member.__name__.startswith(f"{module.__name__}.")


def _links_pytorch(file: str) -> bool:
    with Path(file).open("rb") as stream:
        segments = ELFFile(stream).iter_segments("PT_DYNAMIC")
        needed = [tag.needed for segment in segments for tag in segment.iter_tags("DT_NEEDED")]  # type: ignore[attr-defined]
    return any(library.startswith(("libc10", "libtorch")) for library in needed)
