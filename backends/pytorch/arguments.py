"""The arguments of a call, by the names that messages and promises know them by."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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
        by_position = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
        entries, structure = tree_flatten_with_path((list(positional), dict(named)))
        names = [_name_at(path, by_position) for path, _ in entries]
        return cls(names, [leaf for _, leaf in entries], structure, [each.name for each in parameters])

    def rebuilt(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Those by position and those by name, with other leaves."""
        return tree_unflatten(leaves, self.structure)  # type: ignore[no-any-return]


def _parameters_of(function: Any) -> list[inspect.Parameter]:
    """Those that have a name, unlike `*arguments`."""
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError, NameError):  # a built-in, or annotations that are only for type checkers
        return []
    return [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _name_at(path: Sequence[Any], names: Sequence[str]) -> str:
    """`path` leads to an argument by position or by name, and then into it."""
    _, argument, *inside = path
    if hasattr(argument, "key"):
        return f"{argument.key}{keystr(inside)}"
    return f"{names[argument.idx] if argument.idx < len(names) else f'argument {argument.idx + 1}'}{keystr(inside)}"
