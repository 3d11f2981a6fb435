"""Put the arguments of a call, by position and by name, in the order of the kernel's parameters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kerncheck.framework.errors import UsageError

from .signatures import Parameter


def in_order(
    kernel: str, parameters: Sequence[Parameter], positional: Sequence[Any], named: Mapping[str, Any]
) -> Sequence[Any]:
    """Raises UsageError unless each parameter gets exactly one."""
    if not named and len(positional) == len(parameters):
        return positional
    signature = f"{kernel}({', '.join(map(str, parameters))})"
    given = dict(enumerate(positional))
    for name, value in _spread(named, parameters):
        position = _position_of(name, parameters)
        if position is None:
            raise UsageError(f"{signature} has no parameter `{name}`.")
        if position in given:
            raise UsageError(f"{signature} is given `{parameters[position].name}` twice.")
        given[position] = value
    missing = [f"`{parameter.name}`" for position, parameter in enumerate(parameters) if position not in given]
    if missing or len(given) > len(parameters):
        lack = f" {', '.join(missing)} {'are' if len(missing) > 1 else 'is'} missing." if missing else ""
        raise UsageError(f"{signature} takes {len(parameters)} arguments, not {len(given)}.{lack}")
    return [given[position] for position in range(len(parameters))]


def _spread(named: Mapping[str, Any], parameters: Sequence[Parameter]) -> Iterator[tuple[str, Any]]:
    """`src={"ptr": x, "stride": 4}` stands for `src_ptr=x, src_stride=4`, unless `src` is itself a parameter."""
    for name, value in named.items():
        if isinstance(value, Mapping) and _position_of(name, parameters) is None:
            yield from _spread({f"{name}_{key}": item for key, item in value.items()}, parameters)
        else:
            yield name, value


def _position_of(name: str, parameters: Sequence[Parameter]) -> int | None:
    exact = [position for position, parameter in enumerate(parameters) if parameter.name == name]
    found = exact or [position for position, parameter in enumerate(parameters) if name in parameter.aliases]
    if len(found) > 1:
        choices = " or ".join(f"`{parameters[position].name}`" for position in found)
        raise UsageError(f"`{name}` could mean {choices}. Use that name.")
    return found[0] if found else None
