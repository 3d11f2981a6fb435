"""One case of a contract."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kerncheck.framework import Fixture, UsageError, expect_equal, note, skip, tracked, validate
from kerncheck.framework.case import attempt
from kerncheck.framework.checks.elements import Array, is_float, is_integer, limits_of
from kerncheck.framework.checks.operands import as_array, is_array
from kerncheck.framework.checks.outputs import DeviceTensor
from kerncheck.framework.checks.tracking import Tracked, either
from kerncheck.framework.checks.validation import fail_on_type
from kerncheck.framework.declare.columns import bind, parameters_with_defaults
from kerncheck.framework.model.enums import FailureKind

from .options import Options


@dataclass(frozen=True)
class BoundFunction:
    """A function, and the names by which it takes its arguments."""

    function: Callable[..., Any]
    parameters: Collection[str]

    @classmethod
    def bound(cls, function: Callable[..., Any], role: str, offered: Sequence[str]) -> Self:
        return cls(function, bind(function, role, offered).keys())

    def unfed_parameters(self) -> list[str]:
        """Each may be a misspelling."""
        return [name for name in parameters_with_defaults(self.function) if name not in self.parameters]

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.function(**{name: values[name] for name in self.parameters})


class ContractFixture(Fixture):
    def __init__(
        self,
        kernel: BoundFunction,
        defaults: dict[str, Any],
        inputs: BoundFunction,
        formula: BoundFunction,
        options: Options,
    ) -> None:
        self._kernel, self._defaults, self._inputs, self._formula = kernel, defaults, inputs, formula
        self._options = options

    def setup(self, rng: np.random.Generator, **row: Any) -> None:
        taken, row["data_type"] = self._kernel.parameters, np.dtype(row["data_type"])
        if not isinstance(drawn := self._inputs({**row, "rng": rng, "taken": taken}), Mapping):
            raise UsageError(f'A contract\'s inputs give a dictionary, such as {{"x": x}}; got {type(drawn).__name__}.')
        values = {**self._defaults, **row, **drawn}
        if missing := [name for name in taken if name not in values]:
            raise UsageError(f"The contract's inputs give no `{missing[0]}`, and no column has that name.")
        self._data_type = row["data_type"]
        self._arguments = {name: values[name] for name in taken}
        # Copies, since the function may work in place. An argument with a column has its row's value in any case.
        self._operands = self._defaults | {name: self._operand(values[name]) for name in [*row, *taken]}
        # --dump-dir saves a fixture's arrays.
        vars(self).update({name: value.copy() for name, value in self._arguments.items() if is_array(value)})

    def run(self) -> Any:
        return self._kernel(self._arguments)

    def compute_reference(self) -> Any:
        with np.errstate(all="ignore"):
            result = self._formula(self._operands)
        return either(*result) if isinstance(result, list) and isinstance(result[0], Tracked) else _first(result)

    def check(self) -> None:
        if not (is_array(self.target) or isinstance(self.target, np.generic | DeviceTensor)):
            raise UsageError(f"The function should return its result, one array; got {type(self.target).__name__}.")
        found, reference = as_array(self.target, "result"), self.reference
        untaken = [name for name in self._defaults if name not in self._kernel.parameters]
        if untaken and (unfed := self._kernel.unfed_parameters()):
            note(f"`{unfed[0]}` has kept its default. Only these further names get values: {', '.join(untaken)}.")
        if not self._can_hold_result(found.dtype):
            wanted = "an integer type that holds it" if is_integer(reference.dtype) else f"{self._data_type}, or wider"
            fail_on_type(f"The result is {found.dtype}, and should be {wanted}.")
        elif not (found.size or reference.size):  # validate counts no check for that, unless a kernel was launched
            expect_equal(found.shape, reference.shape)
        elif isinstance(reference, Tracked):
            validate(self.target, reference, self._options.get("tolerance"))
            if FailureKind.BOUNDLESS in attempt.active().empty_checks.difference(self._options.get("allow", ())):
                skip("On such data, the kernel's precision and arithmetic allow so much that zeros would pass.")
        else:
            validate(self.target, reference.astype(found.dtype), self._options.get("tolerance"))

    def _operand(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            return value
        if not is_float(value.dtype):
            return np.array(value)
        return tracked(value, self._options.get("precision"), self._options.get("math"))

    def _can_hold_result(self, dtype: np.dtype[Any]) -> bool:
        """`validate` would round a tracked reference to any type, however narrow."""
        if not is_integer(self.reference.dtype):
            return is_float(dtype) and np.can_cast(self._data_type, dtype)
        values: Array = self.reference.values if isinstance(self.reference, Tracked) else self.reference
        lowest, highest = int(values.min(initial=0)), int(values.max(initial=0))
        return is_integer(dtype) and limits_of(dtype).min <= lowest and highest <= limits_of(dtype).max


def _first(result: Any) -> Any:
    """Formulas on integers are exact, so all agree."""
    return result[0] if isinstance(result, list) else result
