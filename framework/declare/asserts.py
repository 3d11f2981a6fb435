"""Make each `assert` in the user's code count as a check when it runs, and each use of an `assert*` function."""

import ast
import dis
import functools
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any, NoReturn, TypeVar, cast

from ..case import attempt
from ..checks.emptiness import weigh_foreign_comparison
from ..host.places import is_ours, is_users
from ..model.errors import UsageError

COUNTER = "__kerncheck_asserts__"  # the global that rewritten code reports to

_ASSERTING_NAME = re.compile(r"assert(?![a-z])")  # assert_equal and assertEqual, but not assertions_enabled
_ARRAY_ASSERTS = ("numpy.testing", "torch.testing")
_OPERANDS = ("actual", "desired", "expected", "x", "y")  # as those name them
_FAILING_CALLS = {"fail", "expect_fail", "exit"}  # which stand in a branch, like a `raise`

T = TypeVar("T")


class Counter(ModuleType):
    """A module with properties, because Numba can still compile a function that only reads those."""

    @property
    def ran(self) -> None:
        attempt.count_check()

    @property
    def always_true(self) -> NoReturn:
        raise UsageError("This assert is always true: it tests a collection or a method. Write all(...), or .all().")

    def named(self, value: T) -> T:
        """Something called `assert*` is about to be used. If it is an assertion function, each call will count."""
        function: Any = value
        while isinstance(function, functools.partial):
            function = function.func
        if not inspect.isroutine(function):
            if callable(function):  # such as a class, which has to stay itself
                attempt.count_check()
            return value
        if str(function.__module__).startswith(_ARRAY_ASSERTS):
            return cast(T, _watched(value, weigh_foreign_comparison))
        return cast(T, _watched(value, lambda operands: attempt.count_check())) if _fails_by_itself(function) else value

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Counter, (self.__name__,)  # for libraries that send a function along with its globals


counter = Counter("kerncheck_asserts")


def _fails_by_itself(function: Any) -> bool:
    """Not if it cannot fail, or only through asserts and checks, which count when they run."""
    reached = [inspect.unwrap(function)]
    for each in reached:
        if not (code := getattr(each, "__code__", None)):
            return True
        if is_ours(code.co_filename) or {COUNTER, "ran"} <= {*code.co_names}:
            continue
        if _can_raise(code):
            return True
        called = map(each.__globals__.get, code.co_names)
        reached += [other for other in called if inspect.isfunction(other) and other not in reached]
    return False


@functools.cache
def _can_raise(code: CodeType) -> bool:
    """A library's code is not followed into its calls, so there any call will do."""
    operations = ("RAISE",) if is_users(code.co_filename) else ("RAISE", "CALL")
    return any(
        _FAILING_CALLS.intersection(inner.co_names)
        or any(instruction.opname.startswith(operations) for instruction in dis.get_instructions(inner))
        for inner in _code_in(code)
    )


def _watched(function: Any, weigh: Callable[[list[Any]], None]) -> Callable[..., Any]:
    @functools.wraps(function)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        weigh([*arguments, *(keywords[name] for name in _OPERANDS if name in keywords)][:2])
        answer = function(*arguments, **keywords)
        attempt.active().foreign_operands = None  # they have passed
        return answer

    return watched


def with_counted_asserts(tree: ast.Module) -> ast.Module:
    rewritten: ast.Module = ast.fix_missing_locations(_Rewriter().visit(tree))
    return rewritten


def count_asserts_of(body: Callable[..., Any]) -> bool:
    """Rewrite a body that comes from an installed package. False if it has asserts, and no source, as after `exec`."""
    code = getattr(body, "__code__", None)
    if code is None or any(COUNTER in inner.co_names for inner in _code_in(code)) or not _holds_asserts(code):
        return True
    module = compile(
        with_counted_asserts(ast.parse("".join(linecache.getlines(code.co_filename)))), code.co_filename, "exec"
    )
    twins = [each for each in _code_in(module) if _signature_of(each) == _signature_of(code)]
    if len(twins) == 1:
        body.__code__, body.__globals__[COUNTER] = twins[0], counter
    return len(twins) == 1


def _code_in(code: CodeType) -> Iterator[CodeType]:
    """It, and the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)


def _signature_of(code: CodeType) -> object:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


def _holds_asserts(code: CodeType) -> bool:
    for instruction in (each for inner in _code_in(code) for each in dis.get_instructions(inner)):
        operation, operand = instruction.opname, instruction.argrepr
        if operation == "LOAD_ASSERTION_ERROR" or (operation, operand) == ("LOAD_COMMON_CONSTANT", "AssertionError"):
            return True
        loads_name = operation in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF", "IMPORT_FROM")
        if loads_name and _ASSERTING_NAME.match(instruction.argval):
            return True
    return False


class _Rewriter(ast.NodeTransformer):
    """Only inside functions: what runs when a module is imported is no check of the case that imports it."""

    def __init__(self) -> None:
        self._depth = 0
        self._aliases: set[str] = set()

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        self._depth += 1
        self.generic_visit(node)
        self._depth -= 1
        return node

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_alias(self, node: ast.alias) -> ast.AST:
        if node.asname and _ASSERTING_NAME.match(node.name):
            self._aliases.add(node.asname)
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        return self._after_reading("always_true" if _is_always_true(node.test) else "ran", node)

    def visit_If(self, node: ast.If | ast.Try) -> Any:
        """With `assert False` in a branch, the check is that the branch is not taken."""
        handlers = [step for handler in getattr(node, "handlers", []) for step in handler.body]
        if any(map(_is_assert_false, [*node.body, *node.orelse, *handlers])):
            return self._after_reading("ran", node)
        return self.generic_visit(node)

    visit_Try = visit_If

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        is_never_called = isinstance(node.value, ast.Name | ast.Attribute)
        return node if is_never_called else self.generic_visit(node)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        name = node.id if isinstance(node, ast.Name) else node.attr
        if self._depth and isinstance(node.ctx, ast.Load) and (_ASSERTING_NAME.match(name) or name in self._aliases):
            return ast.copy_location(ast.Call(_of_counter("named"), [node], []), node)
        return node

    visit_Attribute = visit_Name

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node  # a pattern cannot hold a call

    def _after_reading(self, attribute: str, node: ast.stmt) -> list[ast.stmt]:
        self.generic_visit(node)
        return [ast.copy_location(ast.Expr(_of_counter(attribute)), node), node] if self._depth else [node]


def _of_counter(attribute: str) -> ast.expr:
    return ast.Attribute(ast.Name(COUNTER, ast.Load()), attribute, ast.Load())


def _is_assert_false(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) and isinstance(node.test, ast.Constant) and not node.test.value


def _is_always_true(test: ast.expr) -> bool:
    match test:
        case ast.GeneratorExp() | ast.Lambda() | ast.Tuple([_, *_]) | ast.Call(ast.Name("map" | "filter")):
            return True
        case ast.ListComp(ast.Compare()) | ast.List([ast.Compare(), *_]):
            return True
        case ast.Attribute(ast.Compare() | ast.Call(), "all" | "any"):
            return True
    return False
