"""What stands behind every contract: from its tables and the user's function to declared cases."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, Unpack

from numpy.typing import DTypeLike

from kerncheck.fixtures.data_kinds import Data
from kerncheck.framework import Dataset, DatasetMode, UsageError, make, test_case, test_suite
from kerncheck.framework.case import attempt
from kerncheck.framework.checks.call_site import callers_place
from kerncheck.framework.declare.columns import bind, parameter_name
from kerncheck.framework.declare.suite import awaited_body
from kerncheck.framework.model.conditions import OF_DATA
from kerncheck.framework.model.enums import FailureKind, Weakness
from kerncheck.framework.model.excuses import checked_allowances

from .fixture import BoundFunction, ContractFixture
from .options import Options, check_options, data_types_of

Function = TypeVar("Function", bound=Callable[..., Any])

_OWN_DATA: dict[str, str] = dict.fromkeys(sorted(OF_DATA), "a contract chooses its data, in the column Data")
_SKIPPED_INSTEAD: dict[str, str] = {FailureKind.BOUNDLESS: "the user has not chosen the data, so the case is skipped"}
_IF_MEANT = "If that is meant, give it the parameter `data`."


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


@dataclass(frozen=True, kw_only=True)
class Contract:
    """A suite that lacks only the function under test. Call it with a name and options to get the decorator.

    That function has the parameters `takes`, and any of `may_take`, which gives their defaults. `small` has the rows of
    every run, and `large` those that nightly adds. Each is run for each `DataType`, of the floats or `integer_types`,
    unless `fits`, a function of columns, refuses the two together.

    `inputs` gives the arguments of a case as a dictionary. It can take columns, `rng`, and the names in `taken`.
    A column of an argument's name is passed as it is, and a function without that parameter gets only the rows that
    hold its default. `reference` can take columns and arguments, with floats tracked. It gives the result, or a list
    of formulas for it, of which any passes.
    """

    takes: Sequence[str]
    may_take: Mapping[str, Any] = field(default_factory=dict)
    inputs: Callable[..., Mapping[str, Any]]
    reference: Callable[..., Any]
    small: Dataset
    large: Dataset | None = None
    integer_types: Sequence[DTypeLike] = ()
    fits: Callable[..., object] | None = None

    def __call__(self, name: str, **options: Unpack[Options]) -> Decorator:
        """Declares `name/RunSmall` and `name/RunLarge`. Raises UsageError for a bad option or parameter."""
        if not isinstance(name, str):
            raise UsageError(f'A contract takes a name first, as in @contracts.softmax("Mine"); got {name!r}.')
        suite = test_suite(name)
        check_options(options)
        types = make("DataType", data_types_of(options, self.integer_types))
        has_body = awaited_body("contract", sys._getframe(1))

        def declare(function: Function) -> Function:
            has_body()
            call = BoundFunction(function, self._parameters_of(function, name))
            with suite:
                if not self._declare("RunSmall", DatasetMode.ALL, types * self.small, call, options):
                    raise UsageError(f"where= leaves {name} no row of {', '.join((types * self.small).columns)}.")
                if self.large is not None:
                    self._declare("RunLarge", DatasetMode.NIGHTLY, types * self.large, call, options)
            return function

        return declare

    def _parameters_of(self, function: Callable[..., Any], name: str) -> Collection[str]:
        try:
            taken = bind(function, f"the function of {name}", [*self.takes, *self.may_take])
        except (TypeError, ValueError):  # a built-in has no signature to go by
            example = f"lambda {', '.join(self.takes)}: ..."
            raise UsageError(f"{name} needs a Python function, such as `{example}`; got {function!r}.") from None
        if missing := [parameter for parameter in self.takes if parameter not in taken]:
            raise UsageError(f"The function of {name} lacks the parameter `{missing[0]}`. Parameters bind by name.")
        return taken.keys()

    def _declare(self, name: str, mode: DatasetMode, rows: Dataset, call: BoundFunction, options: Options) -> bool:
        """False if no row is left."""
        columns = list(map(parameter_name, rows.columns))
        fixed = {key: value for key, value in self.may_take.items() if key in columns and key not in call.parameters}
        rows = rows.filter(lambda **row: _can_run(row, fixed))
        offered = rows.filter(self.fits) if self.fits else rows
        rows = offered.filter(where) if (where := options.get("where")) else offered
        if not len(rows):
            return False
        fixture = ContractFixture(
            call,
            dict(self.may_take),
            BoundFunction.bound(self.inputs, "the contract's inputs", [*columns, "rng", "taken"]),
            BoundFunction.bound(
                self.reference, "the contract's reference", list({*columns, *self.takes, *self.may_take})
            ),
            options,
        )
        under, excused = options.get("under", ()), options.get("not_under", {})
        if "data" in columns and isinstance(excused, Mapping):  # test_case refuses anything else
            excused = {**_OWN_DATA, **excused}
        allow = _SKIPPED_INSTEAD | checked_allowances(options.get("allow", {}))
        timeout = options.get("timeout")
        declare = test_case(
            name, mode, rows, fixture=fixture, timeout=timeout, under=under, not_under=excused, allow=allow
        )
        lost = _lost_data(offered, rows, where) if where and mode is DatasetMode.ALL else []

        @declare
        def _(fixture: ContractFixture) -> None:
            fixture.check()
            if lost:
                text = f"where= leaves no row with {', '.join(lost)} data. {_IF_MEANT}"
                attempt.remark(Weakness.LOST_DATA, text, callers_place())

        return True


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} should be one of {', '.join(choices)}; got {value!r}.")


def _lost_data(offered: Dataset, kept: Dataset, where: Callable[..., object]) -> list[str]:
    """The kinds that `where` has dropped, unless it chooses among them on purpose."""
    if "Data" not in offered.columns or "data" in bind(where, "where", offered.columns):
        return []
    position = offered.columns.index("Data")
    return sorted({str(row[position]) for row in offered} - {str(row[position]) for row in kept})


def _can_run(row: Mapping[str, Any], fixed: Mapping[str, Any]) -> bool:
    data: object = row.get("data")
    if isinstance(data, Data) and row["data_type"].kind in "iu" and not data.suits(row["data_type"]):
        return False
    return all(row[column] == default for column, default in fixed.items())
