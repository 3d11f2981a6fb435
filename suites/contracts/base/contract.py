"""From a contract's tables and the user's function to declared tests."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Protocol, TypeVar, Unpack

from numpy.typing import DTypeLike

from kerncheck.fixtures.data_kinds import Data, Mask
from kerncheck.framework import Dataset, DatasetMode, UsageError, make, test_case, test_suite
from kerncheck.framework.case import attempt
from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.checks.validation import fail_with
from kerncheck.framework.declare.columns import bind, parameter_name, parameters_with_defaults
from kerncheck.framework.declare.suite import awaited_body
from kerncheck.framework.model.conditions import OF_DATA
from kerncheck.framework.model.enums import FailureKind, Weakness
from kerncheck.framework.model.excuses import checked_allowances

from .binding import BoundFunction
from .fixture import BackwardFixture, CaseRecipe, ContractFixture
from .options import FLOATS, Options, check_options, data_types_of
from .search import numbers_in
from .sizes import Space, Stuck, without_columns

Function = TypeVar("Function", bound=Callable[..., Any])

_OWN_DATA: dict[str, str] = dict.fromkeys(sorted(OF_DATA), "a contract chooses its data, in the column Data")
_SKIPPED_INSTEAD: dict[str, str] = {FailureKind.BOUNDLESS: "the user has not chosen the data, so the case is skipped"}
_IF_LOST = "Give sizes that it accepts in shapes=, or if that is meant, give it the parameter `data`."
# On the others, correct backward passes overflow or cancel, each in its own way.
GRADIENT_DATA = frozenset(Data) - {
    *(Data.LARGE_MEAN, Data.LARGE, Data.HUGE, Data.TINY, Data.LOWEST, Data.ALL_MINUS_INFINITY, Data.NAN)
}


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


@dataclass(frozen=True, kw_only=True)
class Contract:
    """A suite that lacks only the function under test. Call it with a name and options to get the decorator.

    That function has the parameters `takes`, and any of `may_take`, which gives their defaults. `small` has the rows of
    every run, and `large` those that nightly adds. Each is run for each of the `data_types`, or of the `integer_types`
    that the user names, unless `fits`, a function of columns, refuses it.

    `sizes` names the columns that hold extents, and `adjustable` other columns of integers, such as strides. In a row
    that `where=` refuses they are changed, as far as `fits` allows.

    `inputs` gives the arguments of a case as a dictionary. It can take columns, `rng`, and the names in `taken`.
    A column of an argument's name is passed as it is. A function without that parameter gets only the rows that hold
    its default, or if none does, the table without that column. `domain=` binds the arguments in `ranged`, by default
    those of `takes`.

    `reference` can take columns and arguments, with floats tracked. It gives the result, or a list of formulas for it,
    of which any passes; or a tuple of those, for several results. `gradients` can also take `incoming`, the gradient of
    the result, and gives such formulas by the names of the arguments. They are tested on the `gradient_data`. Where
    several answers are right, both can take the function's own `result`, which is None before it has run.
    """

    takes: Sequence[str]
    may_take: Mapping[str, Any] = field(default_factory=dict)
    inputs: Callable[..., Mapping[str, Any]]
    reference: Callable[..., Any]
    small: Dataset
    large: Dataset | None = None
    sizes: Sequence[str] = ()
    adjustable: Sequence[str] = ()
    data_types: Sequence[DTypeLike] = FLOATS
    integer_types: Sequence[DTypeLike] = ()
    fits: Callable[..., object] | None = None
    ranged: Sequence[str] | None = None
    gradients: Callable[..., Mapping[str, Any]] | None = None
    gradient_data: Collection[Data] = GRADIENT_DATA

    def __post_init__(self) -> None:
        for option, columns in ("sizes", self.sizes), ("adjustable", self.adjustable):
            if isinstance(columns, str) or not {*map(parameter_name, columns)} <= {*_names_in(self.small)}:
                raise UsageError(f"{option} is a list of columns, of {', '.join(self.small.columns)}; got {columns!r}.")
            for column in columns:
                _check_holds_integers(option, column, self.small)
        for option, function in ("inputs", self.inputs), ("reference", self.reference):
            _check_callable(option, function)
        for option, optional in ("fits", self.fits), ("gradients", self.gradients):
            if optional is not None:
                _check_callable(option, optional)
        if not set(self.ranged or ()) <= {*self.takes, *self.may_take}:
            raise UsageError(f"ranged is a list of names from takes and may_take; got {self.ranged!r}.")

    def __call__(self, name: str, **options: Unpack[Options]) -> Decorator:
        """Declares `name/RunSmall`, `name/RunLarge` and their kin. Raises UsageError for a bad option or parameter."""
        if not isinstance(name, str):
            raise UsageError(f'A contract takes a name first, as in @contracts.softmax("Mine"); got {name!r}.')
        test_suite(name)  # which checks the name
        check_options(options)
        types = make("DataType", data_types_of(options, self.data_types, self.integer_types))
        has_body = awaited_body("contract", sys._getframe(1))

        def declare(function: Function) -> Function:
            has_body()
            for suites, call, is_backward in self._ways_to_call(function, name, options.get("gradients", False)):
                with ExitStack() as stack:
                    for suite in name, *suites:
                        stack.enter_context(test_suite(suite))
                    _Tests(self, types, call, options, is_backward).declare()
            return function

        return declare

    def _ways_to_call(
        self, function: Callable[..., Any], name: str, with_gradients: bool
    ) -> Iterator[tuple[list[str], BoundFunction, bool]]:
        """Each has the names of its suites, and whether it is the backward pass."""
        whole = BoundFunction(function, self._parameters_of(function, name))
        if with_gradients and not self.gradients:
            raise UsageError(f"gradients=True: the operator of {name} has none. Take the option out.")
        if with_gradients and not hasattr(function, "with_gradients"):
            raise UsageError(f"gradients=True needs PyTorch's autograd, so give {name} a pytorch.Function(f).")
        defaults = parameters_with_defaults(function)
        optional = tuple(
            parameter
            for parameter, default in self.may_take.items()
            if (default is None or default is Mask.KEEP_ALL) and defaults.get(parameter, ...) is None
        )
        for absent in dict.fromkeys([(), *((parameter,) for parameter in optional), optional]):
            call = replace(whole, parameters=[each for each in whole.parameters if each not in absent])
            suites = [f"Without{'And'.join(each.title().replace('_', '') for each in absent)}"] if absent else []
            yield suites, call, False
            if with_gradients:
                yield [*suites, "Gradients"], call, True

    def _parameters_of(self, function: Callable[..., Any], name: str) -> Collection[str]:
        try:
            taken = bind(function, f"the function of {name}", [*self.takes, *self.may_take])
        except (TypeError, ValueError):  # a built-in has no signature to go by
            example = f"lambda {', '.join(self.takes)}: ..."
            raise UsageError(f"{name} needs a Python function, such as `{example}`; got {function!r}.") from None
        if missing := [parameter for parameter in self.takes if parameter not in taken]:
            raise UsageError(f"The function of {name} lacks the parameter `{missing[0]}`. Parameters bind by name.")
        return taken.keys()


@dataclass(frozen=True)
class _Tests:
    """`RunSmall` and `RunLarge`, for one way of calling the function."""

    contract: Contract
    types: Dataset
    call: BoundFunction
    options: Options
    is_backward: bool

    def declare(self) -> None:
        own_sizes, space = self.options.get("shapes", ()), self._space_of(self.contract.small)
        rows = space.dataset(own_sizes)
        try:
            if not own_sizes:
                space.check_is_enough(rows)
        except Stuck as stuck:
            self._declare_failure(str(stuck))
            return
        if not len(rows):
            cause = (
                "Only floats have gradients." if self.is_backward else "Its `fits` refuses all, or its table is empty."
            )
            raise UsageError(f"The contract has no row for this function and these types. {cause}")
        self._declare("RunSmall", DatasetMode.ALL, space, rows, [] if own_sizes else space.lost_data(rows))
        if self.contract.large is not None and len(rows := (space := self._space_of(self.contract.large)).dataset()):
            self._declare("RunLarge", DatasetMode.NIGHTLY, space, rows, [])

    def _space_of(self, table: Dataset) -> Space:
        contract, names = self.contract, _names_in(table)
        untaken = {
            name: default
            for name, default in contract.may_take.items()
            if name in names and name not in self.call.parameters
        }
        absent = {
            name: default
            for name, default in untaken.items()
            if not any(values[names.index(name)] == default for values in table)
        }
        offered, where = ["data_type", *names], self.options.get("where")
        makes_sense = [self._suits_type, *([contract.fits] if contract.fits else [])]
        return Space(
            self.types,
            without_columns(table, absent),
            sizes=[name for name in map(parameter_name, contract.sizes) if name not in absent],
            adjustable=[name for name in map(parameter_name, contract.adjustable) if name not in absent],
            fixed={name: default for name, default in untaken.items() if name not in absent},
            absent=absent,
            makes_sense=[BoundFunction.bound(each, "the contract's fits", offered) for each in makes_sense],
            where=BoundFunction.bound(where, "where", offered) if where else None,
        )

    def _suits_type(self, data_type: Any, data: object = None) -> bool:
        is_integer = data_type.kind in "iu"
        if not isinstance(data, Data):
            return not (self.is_backward and is_integer)
        if self.is_backward:
            return not is_integer and data in self.contract.gradient_data
        return not is_integer or data.suits(f"{data_type.kind}1")  # only the sign counts, and int4 is slow to import

    def _declare(self, name: str, mode: DatasetMode, space: Space, rows: Dataset, lost: Sequence[str]) -> None:
        columns, options = [*_names_in(rows), *space.absent], self.options
        excused = options.get("not_under", {})
        if "data" in columns and isinstance(excused, Mapping):  # test_case refuses anything else
            excused = {**_OWN_DATA, **excused}

        @test_case(
            name,
            mode,
            rows,
            fixture=self._fixture(columns),
            timeout=options.get("timeout"),
            under=options.get("under", ()),
            not_under=excused,
            allow=_SKIPPED_INSTEAD | checked_allowances(options.get("allow", {})),
        )
        def _(fixture: ContractFixture) -> None:
            fixture.check()
            if lost:
                text = f"where= leaves no row with {', '.join(lost)} data. {_IF_LOST}"
                attempt.remark(Weakness.LOST_DATA, text, callers_place())

    def _declare_failure(self, text: str) -> None:
        @test_case("RunSmall")
        def _() -> None:
            fail_with(FailureKind.USAGE, text)

    def _fixture(self, columns: Sequence[str]) -> ContractFixture:
        contract = self.contract
        operands = list(dict.fromkeys([*columns, *contract.takes, *contract.may_take, "result"]))
        recipe = CaseRecipe(
            defaults=dict(contract.may_take),
            ranged=contract.takes if contract.ranged is None else contract.ranged,
            inputs=BoundFunction.bound(contract.inputs, "the contract's inputs", [*columns, "rng", "taken"]),
            reference=BoundFunction.bound(contract.reference, "the contract's reference", operands),
        )
        if not (self.is_backward and contract.gradients):
            return ContractFixture(self.call, recipe, self.options)
        gradients = BoundFunction.bound(contract.gradients, "the contract's gradients", [*operands, "incoming"])
        return BackwardFixture(self.call, recipe, self.options, gradients)


def _check_holds_integers(option: str, column: str, table: Dataset) -> None:
    position = _names_in(table).index(parameter_name(column))
    if not all(isinstance(number, Integral) for row in table for number in numbers_in(row[position])):
        raise UsageError(f"{option} names columns of integers, or of tuples of them. {column} is none.")


def _check_callable(option: str, function: object) -> None:
    if not callable(function):
        raise UsageError(f"A contract's {option} is a function; got {function!r}.")


def _names_in(table: Dataset) -> list[str]:
    return list(map(parameter_name, table.columns))
