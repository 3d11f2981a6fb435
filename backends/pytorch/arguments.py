"""The arguments of a call, by the names that messages and promises know them by."""

from collections.abc import Iterator, Mapping, Sequence
from inspect import Parameter, signature
from keyword import iskeyword
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten


class Arguments(NamedTuple):
    """Flattened: lists, tuples and dictionaries are taken apart."""

    names: list[str]  # one for each leaf
    leaves: list[Any]
    structure: Any
    declared: list[str]  # the parameters in the signature, given or not

    @classmethod
    def of(cls, functions: Sequence[Any], positional: Sequence[Any], named: Mapping[str, Any]) -> "Arguments":
        """The names are those of the first function whose signature has any."""
        parameters = next(filter(None, map(_parameters_of, functions)), [])
        by_position = list(_names_by_position(parameters, len(positional)))
        entries, structure = tree_flatten_with_path((list(positional), dict(named)))
        names = [_name_at(path, by_position) for path, _ in entries]
        return cls(names, [leaf for _, leaf in entries], structure, [each.name for each in parameters])

    def rebuilt(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Those by position and those by name, with other leaves."""
        return tree_unflatten(leaves, self.structure)  # type: ignore[no-any-return]


def parameters_of_operator(operator: Any) -> list[str]:
    """Of an operator of `torch.ops` or of `custom_op`. Empty for anything else."""
    overload = getattr(operator, "_opoverload", None) or getattr(operator, "default", operator)
    return [each.name for each in getattr(getattr(overload, "_schema", None), "arguments", [])]


def _parameters_of(function: Any) -> list[Parameter]:
    """Empty if it has only `*arguments` and `**named`, as a wrapper does."""
    if names := parameters_of_operator(function):
        return [
            Parameter(name, Parameter.POSITIONAL_ONLY) for name in names if name.isidentifier() and not iskeyword(name)
        ]
    owner: Any = getattr(function, "__self__", None)
    is_apply = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    try:
        parameters = list(signature(getattr(owner if is_apply else function, "forward", function)).parameters.values())
    except (TypeError, ValueError, NameError):  # a built-in, or annotations that are only for type checkers
        return []
    if is_apply and owner.setup_context is torch.autograd.Function.setup_context:
        del parameters[0]  # the context
    return [] if [each.kind for each in parameters] == [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD] else parameters


def _names_by_position(parameters: Sequence[Parameter], count: int) -> Iterator[str]:
    named = [each.name for each in parameters if each.kind < Parameter.VAR_POSITIONAL]
    rest = next((each.name for each in parameters if each.kind is Parameter.VAR_POSITIONAL), None)
    yield from named
    for position in range(len(named), count):
        yield f"{rest}[{position - len(named)}]" if rest else f"argument {position + 1}"


def _name_at(path: Sequence[Any], by_position: Sequence[str]) -> str:
    """`path` leads to an argument by position or by name, and then into it."""
    _, argument, *inside = path
    return f"{argument.key if hasattr(argument, 'key') else by_position[argument.idx]}{keystr(inside)}"
