"""`test_suite` and `test_case`. They only record declarations, in the module that is being imported."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, TypeVar

from ..case import attempt
from ..host.places import is_contract, is_users, located
from ..model.conditions import Condition, conditions_named
from ..model.enums import DatasetMode, FailureKind
from ..model.errors import UsageError
from ..model.excuses import checked_allowances, checked_exemptions
from .asserts import count_asserts_of
from .columns import RESERVED, bind, parameter_name
from .dataset import Dataset, Listed

Body = TypeVar("Body", bound=Callable[..., Any])

_DECLARATIONS = "__kerncheck__"
_ONE_ROW = Listed([], [()])


class Fixture:
    """Work that many cases share. Subclass it, and define the steps that you need.

    They are called in the order below, then the body. The instance given to `test_case` is a template: each case works
    on a shallow copy.
    """

    target: Any = None
    reference: Any = None

    def _set_up_nothing(self) -> None:
        """`setup(self, <columns>, rng)` makes the inputs. Its parameters bind to the columns by name."""

    setup: Callable[..., None] = _set_up_nothing

    def configure(self) -> None:
        """Prepare the operator and its memory."""

    def run(self) -> Any:
        """Run the operator, and nothing else. The result becomes `target`."""
        return self.target

    def compute_reference(self) -> Any:
        """Work out what the target should be. The result becomes `reference`."""
        return self.reference

    def teardown(self) -> None:
        """Clean up after the body, and also if an earlier step has raised."""


@dataclass(frozen=True)
class Test:
    """One use of `test_case`. Each row of its dataset is a case."""

    name: str
    mode: DatasetMode
    dataset: Dataset
    body: Callable[..., Any]
    file: str
    line: int
    declared_in: Path  # the suite's file, which may have called on a function of another
    fixture: Fixture | None = None
    expected_failure: str | None = None
    disabled: str | None = None
    timeout: float | None = None
    under: frozenset[Condition] = frozenset()
    not_under: dict[Condition, str] = field(default_factory=dict)
    allow: dict[str, str] = field(default_factory=dict)  # the reason for each kind of empty check that it means
    body_parameters: dict[str, int] = field(default_factory=dict)  # positions in [*columns, *RESERVED]
    setup_parameters: dict[str, int] = field(default_factory=dict)
    has_uncounted_asserts: bool = False
    # What the import of its file has left:
    root: str | None = None  # the folder of its neighbours
    folder: str | None = None  # the working folder
    skipped: str | None = None  # the reason of a `skip`


@dataclass
class Declarations:
    """The tests that one module has declared so far."""

    file: Path
    open_suites: list[str] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)
    bodiless: set[tuple[str, str]] = field(default_factory=set)  # decorators that are not yet applied: where, and which

    def finished(self) -> list[Test]:
        """The tests, once the module has run. Raises UsageError for a decorator that has no body."""
        if self.bodiless:
            place, decorator = min(self.bodiless)
            raise UsageError(f"{place}: this {decorator} has no body. Write @ before it, above a function.")
        return self.tests


all_declarations: list[Declarations] = []  # of every module that has declared something, in that order


def test_suite(name: str) -> AbstractContextManager[None]:
    """Within the `with` block, the names of cases start with `name/`."""
    _check_name("test_suite", name)
    return _opened(name, _importing_module().open_suites)


def test_case(
    name: str,
    mode: DatasetMode = DatasetMode.ALL,
    dataset: Dataset | None = None,
    *,
    fixture: Fixture | None = None,
    expected_failure: str | None = None,
    disabled: str | None = None,
    timeout: float | None = None,
    under: Collection[str] = (),
    not_under: Mapping[str, str] | None = None,
    allow: Mapping[str, str] | None = None,
) -> Callable[[Body], Body]:
    """Decorate a body, to declare a case for each row of `dataset`, or one case if there is none.

    `mode` says which runs take it. Columns bind by name to the parameters of the body and of `fixture.setup`.
    `expected_failure` and `disabled` take the reason, and `timeout` the seconds for each case. `under` lists conditions
    that its cases always run under, and `not_under` gives the reason for each that they never do. `allow` gives the
    reason for each kind of empty check that the test means, such as "nan_reference". Raises UsageError if a parameter
    has no column, or a column no parameter.
    """
    _check_name("test_case", name)
    _check_options(mode, dataset, fixture, timeout, expected_failure=expected_failure, disabled=disabled)
    always, never = _checked_conditions(under, {} if not_under is None else not_under)
    allowed = checked_allowances({} if allow is None else allow)
    rows = _ONE_ROW if dataset is None else dataset
    file, line = _declaring_place(sys._getframe(1))
    has_body = awaited_body("test_case", sys._getframe(1))

    def declare(body: Body) -> Body:
        if inspect.iscoroutinefunction(body) or inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise UsageError(f"The body of {name} would never run. Make it a plain function, without async or yield.")
        body_parameters = bind(body, f"the body of {name}", rows.columns, RESERVED if fixture else ["rng"])
        setup_parameters = (
            bind(fixture.setup, f"{type(fixture).__name__}.setup", rows.columns, ["rng"]) if fixture else {}
        )
        for column in rows.columns:
            if parameter_name(column) not in body_parameters | setup_parameters:
                raise UsageError(
                    f"Nothing in {name} takes the column {column}, so its rows would repeat one case. "
                    f"Add the parameter `{parameter_name(column)}`, or drop the column."
                )
        declarations = _importing_module()
        has_body()
        if attempt.is_in_case():
            _refuse_late_declaration(name, declarations, located(file, line))
        declarations.tests.append(
            Test(
                name="/".join([*declarations.open_suites, name]),
                mode=mode,
                dataset=rows,
                body=body,
                fixture=fixture,
                expected_failure=expected_failure,
                disabled=disabled,
                timeout=timeout,
                under=always,
                not_under=never,
                allow=allowed,
                file=file,
                line=line,
                declared_in=declarations.file,
                body_parameters=body_parameters,
                setup_parameters=setup_parameters,
                has_uncounted_asserts=not count_asserts_of(inspect.unwrap(body)),
            )
        )
        return body

    return declare


# Their names would make pytest collect them from every module that imports them.
test_suite.__test__ = test_case.__test__ = False  # type: ignore[attr-defined]


def awaited_body(decorator: str, caller: FrameType) -> Callable[[], None]:
    """A function to call once `decorator` has its body.

    The module is refused unless it is called, since a decorator that lacks its @ declares nothing.
    """
    bodiless, entry = _importing_module().bodiless, (located(*_declaring_place(caller)), decorator)
    bodiless.add(entry)
    return lambda: bodiless.discard(entry)


def declarations_of(module: ModuleType) -> Declarations:
    declarations: Declarations = vars(module).get(_DECLARATIONS) or Declarations(Path(module.__file__ or ""))
    return declarations


def stand_in(name: str, file: Path) -> Test:
    """A test for a file that was skipped before it had declared anything, so that the skip is still reported."""
    name = "".join(character if character.isprintable() and character != "@" else "_" for character in name)
    return Test(name, DatasetMode.ALL, _ONE_ROW, lambda: None, str(file), 1, file)


@contextmanager
def _opened(name: str, suites: list[str]) -> Iterator[None]:
    suites.append(name)
    try:
        yield
    finally:
        suites.pop()


def _declaring_place(frame: FrameType) -> tuple[str, int]:
    while is_contract(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _importing_module() -> Declarations:
    """The declarations of the nearest module-level code, since a shared function declares into its caller's module."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    if _DECLARATIONS not in frame.f_globals:
        all_declarations.append(Declarations(Path(frame.f_code.co_filename).resolve()))
        frame.f_globals[_DECLARATIONS] = all_declarations[-1]
    declarations: Declarations = frame.f_globals[_DECLARATIONS]
    return declarations


def _refuse_late_declaration(name: str, declarations: Declarations, where: str) -> None:
    text = f"{name} is declared while a case runs, which is too late for it to run."
    if not is_users(str(declarations.file)):
        raise UsageError(f"{text} Move it out of the function.")
    # The case has imported a module, perhaps only for a helper.
    attempt.fail_empty_check(FailureKind.LATE_DECLARATION, f"{text} Import its file at the top of the suite.", where)


def _check_name(function: str, name: str) -> None:
    if not (isinstance(name, str) and name and name.isprintable() and "@" not in name):
        raise UsageError(f'{function} takes a name on one line, without "@", as in {function}("Small"); got {name!r}.')


def _check_options(mode: object, dataset: object, fixture: object, timeout: object, **reasons: object) -> None:
    if not isinstance(mode, DatasetMode):
        raise UsageError(f"The mode comes second, as in test_case(name, DatasetMode.ALL, dataset); got {mode!r}.")
    if not isinstance(dataset, Dataset | None):
        raise UsageError(f'dataset should be a dataset, such as make("Size", [1, 2]); got {dataset!r}.')
    if not isinstance(fixture, Fixture | None):
        raise UsageError(f"fixture should be an instance of a Fixture, as in fixture=MyFixture(); got {fixture!r}.")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError(f"timeout should be a number of seconds above 0; got {timeout!r}.")
    for option, reason in reasons.items():
        if reason is not None and not (isinstance(reason, str) and reason):
            raise UsageError(f'{option} takes the reason, as in {option}="overflows in F16"; got {reason!r}.')


def _checked_conditions(under: object, not_under: object) -> tuple[frozenset[Condition], dict[Condition, str]]:
    if not isinstance(under, list | tuple | set | frozenset):
        raise UsageError(f'under takes a list of conditions, as in under=["in_place"]; got {under!r}.')
    always, never = conditions_named(under, "under"), checked_exemptions(not_under)
    if in_both := always & never.keys():
        raise UsageError(f"{min(in_both)} is both in under and in not_under. Take it out of one.")
    return always, never
