"""One case of a contract."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerncheck.fixtures.data_kinds import Data
from kerncheck.framework import Fixture, UsageError, expect_equal, note, skip, tracked
from kerncheck.framework.case import attempt
from kerncheck.framework.checks.elements import Array, is_float, is_integer, limits_of
from kerncheck.framework.checks.operands import as_array, is_array
from kerncheck.framework.checks.outputs import DeviceTensor
from kerncheck.framework.checks.tracking import Tracked, either
from kerncheck.framework.checks.validation import fail_with, validate_named
from kerncheck.framework.model.enums import FailureKind

from .binding import BoundFunction
from .domain import within
from .options import Options


@dataclass(frozen=True)
class CaseRecipe:
    """What a case needs of its contract."""

    defaults: dict[str, Any]
    ranged: Collection[str]
    inputs: BoundFunction
    reference: BoundFunction


class ContractFixture(Fixture):
    """The forward pass."""

    def __init__(self, kernel: BoundFunction, recipe: CaseRecipe, options: Options) -> None:
        self._kernel, self._recipe, self._options = kernel, recipe, options

    def setup(self, rng: np.random.Generator, **row: Any) -> None:
        taken, defaults, row["data_type"] = self._kernel.parameters, self._recipe.defaults, np.dtype(row["data_type"])
        if not isinstance(drawn := self._recipe.inputs({**defaults, **row, "rng": rng, "taken": taken}), Mapping):
            raise UsageError(f'A contract\'s inputs give a dictionary, such as {{"x": x}}; got {type(drawn).__name__}.')
        values = {**defaults, **row, **drawn}
        if missing := [name for name in taken if name not in values]:
            raise UsageError(f"The contract's inputs give no `{missing[0]}`, and no column has that name.")
        if domain := self._options.get("domain"):
            values |= {name: within(domain, values[name]) for name in self._recipe.ranged if is_array(values[name])}
        if row.get("data") is Data.NAN:  # at some sizes it spreads to every element of the result, and so it should
            attempt.active().allowed = {*attempt.active().allowed, FailureKind.NAN_REFERENCE}
        self._data_type = row["data_type"]
        self._arguments = {name: values[name] for name in taken}
        # Copies, since the function may work in place. An argument with a column has its row's value in any case.
        self._operands = defaults | {name: self._operand(values[name]) for name in [*row, *taken]}
        # --dump-dir saves a fixture's arrays.
        vars(self).update({name: value.copy() for name, value in self._arguments.items() if is_array(value)})

    def run(self) -> Any:
        return self._kernel(self._arguments)

    def compute_reference(self) -> Any:
        result = self._evaluated(self._recipe.reference)
        return tuple(map(_joined, result)) if isinstance(result, tuple) else _joined(result)

    def check(self) -> None:
        untaken = [name for name in self._recipe.defaults if name not in self._kernel.parameters]
        if untaken and (unfed := [name for name in self._kernel.unfed_parameters() if name not in untaken]):
            note(f"`{unfed[0]}` has kept its default. Only these further names get values: {', '.join(untaken)}.")
        self._judge(self._results())

    def _results(self) -> dict[str, tuple[Any, Any]]:
        """Each with its reference, by the words that name it in a message. A single one needs none."""
        several = isinstance(self.reference, tuple)
        targets, references = (self.target, self.reference) if several else ([self.target], [self.reference])
        if not (
            isinstance(targets, list | tuple) and len(targets) == len(references) and all(map(_is_result, targets))
        ):
            wanted = f"its {len(references)} results, a tuple of arrays" if several else "its result, one array"
            raise UsageError(f"The function should return {wanted}; got {_described(self.target)}.")
        names = [f"Result {number}" for number in range(1, len(references) + 1)] if several else [""]
        return dict(zip(names, zip(targets, references, strict=True), strict=True))

    def _judge(self, pairs: Mapping[str, tuple[Any, Any]], *, may_skip: bool = True) -> bool:
        """Whether all pass. The case is skipped if zeros would have passed for each."""
        empty_checks, verdicts, are_boundless = attempt.active().empty_checks, [], []
        for name, (target, reference) in pairs.items():
            empty_checks.discard(FailureKind.BOUNDLESS)
            verdicts.append(self._passes(name, target, reference))
            are_boundless.append(FailureKind.BOUNDLESS in empty_checks)
        if may_skip and all(are_boundless) and FailureKind.BOUNDLESS not in self._options.get("allow", ()):
            skip("On such data, the kernel's precision and arithmetic allow so much that zeros would pass.")
        return all(verdicts)

    def _passes(self, name: str, target: Any, reference: Any) -> bool:
        found = as_array(target, "result")
        if not self._can_hold(found.dtype, reference):
            wanted = "an integer type that holds it" if is_integer(reference.dtype) else self._narrowest_float
            fail_with(FailureKind.TYPE, f"{name or 'The result'} is {found.dtype}, and should be {wanted}.")
            return False
        if not (found.size or reference.size):  # validate counts no check for that, unless a kernel was launched
            return expect_equal(found.shape, reference.shape)
        expected = reference if isinstance(reference, Tracked) else reference.astype(found.dtype)
        return validate_named(name, target, expected, self._options.get("tolerance"))

    def _evaluated(self, formula: BoundFunction, **further: Any) -> Any:
        with np.errstate(all="ignore"):
            return formula({"result": self.target, **self._operands, **further})

    def _operand(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic):
            return value
        if not is_float(value.dtype):
            return np.array(value)
        return tracked(value, self._options.get("precision"), self._options.get("math"))

    @property
    def _narrowest_float(self) -> str:
        return f"{self._data_type}, or wider" if self._data_type.itemsize > 1 else "a float of 16 bits or more"

    def _can_hold(self, dtype: np.dtype[Any], reference: Any) -> bool:
        """`validate` would round a tracked reference to any type, however narrow."""
        if not is_integer(reference.dtype):
            is_wide_enough = np.can_cast(self._data_type, dtype) if self._data_type.itemsize > 1 else dtype.itemsize > 1
            return is_float(dtype) and is_wide_enough
        values = _values_of(reference)
        lowest, highest = int(values.min(initial=0)), int(values.max(initial=0))
        return is_integer(dtype) and limits_of(dtype).min <= lowest and highest <= limits_of(dtype).max


class BackwardFixture(ContractFixture):
    """Both passes of a `Function`. The forward one is judged again, since it may take another path for autograd."""

    def __init__(self, kernel: BoundFunction, recipe: CaseRecipe, options: Options, gradients: BoundFunction) -> None:
        super().__init__(kernel, recipe, options)
        self._gradients = gradients

    def setup(self, rng: np.random.Generator, **row: Any) -> None:
        super().setup(rng, **row)
        results = self.compute_reference()
        floats = [each for each in (results if isinstance(results, tuple) else [results]) if is_float(each.dtype)]
        self._incoming = [self._incoming_for(_values_of(each), rng) for each in floats]
        vars(self).update({f"incoming_{number}": each for number, each in enumerate(self._incoming, start=1)})
        self._names = list(self._expected_gradients())

    def run(self) -> Any:
        function: Any = self._kernel.function
        result, self._found = function.with_gradients(self._names, self._incoming, **self._arguments)
        return result

    def check(self) -> None:
        if not self._judge(self._results(), may_skip=False):
            return
        pairs = {}
        for name, expected in self._expected_gradients().items():
            if self._found[name] is not None:
                pairs[f"The gradient of `{name}`"] = self._found[name], expected
            elif _values_of(expected).any():  # to autograd, None stands for zeros
                fail_with(FailureKind.MISMATCH, f"The gradient of `{name}` is missing: autograd finds no way to it.")
        self._judge(pairs, may_skip=bool(pairs) and len(pairs) == len(self._names))

    def _incoming_for(self, result: Array, rng: np.random.Generator) -> Array:
        """A result that is not finite has no gradient."""
        drawn = Data.UNIFORM.draw(rng, [result.size], self._data_type).reshape(result.shape)
        drawn[~np.isfinite(result)] = 0
        return drawn

    def _expected_gradients(self) -> dict[str, Any]:
        incoming = tuple(map(self._operand, self._incoming))
        formulas = self._evaluated(self._gradients, incoming=incoming if len(incoming) > 1 else incoming[0])
        return {name: _joined(formula) for name, formula in formulas.items() if name in self._arguments}


def _joined(formulas: Any) -> Any:
    """Those on integers are exact, so all agree."""
    if not isinstance(formulas, list):
        return formulas
    return either(*formulas) if isinstance(formulas[0], Tracked) else formulas[0]


def _values_of(reference: Any) -> Array:
    return reference.values if isinstance(reference, Tracked) else np.asarray(reference)


def _is_result(value: object) -> bool:
    return is_array(value) or isinstance(value, np.generic | DeviceTensor)


def _described(value: object) -> str:
    parts = f" of {', '.join(type(part).__name__ for part in value)}" if isinstance(value, list | tuple) else ""
    return f"{type(value).__name__}{parts}"
