"""Name each run of a report by what tells it from the others: its devices, its seed and its settings."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..declare.ranges import parse_shard
from ..records import ALONE, Header, Origin
from ..settings import Settings

_FLAGS = {"overrides": "set", "configure_only": "configure-only"}  # for keys that are spelt otherwise


def name_origins(headers: Sequence[Header]) -> None:
    """Shards have no case in common, so they need no telling apart."""
    rivals = list(_with_common_cases(headers))

    def differ_in(part: Callable[[Header], object]) -> bool:
        return any(len({json.dumps(part(header)) for header in group}) > 1 for group in rivals)

    backends = [name for name in _keys(h.devices for h in headers) if differ_in(lambda h: h.devices.get(name))]  # noqa: B023
    keys = [key for key in _keys(h.settings for h in headers) if differ_in(lambda h: h.settings.get(key))]  # noqa: B023
    has_seeds, titles = differ_in(lambda header: header.seed), device_titles(headers)
    for header in headers:
        origin = Origin(
            " and ".join(titles[header.devices.get(backend, "none")] for backend in backends),
            str(header.seed) if has_seeds else "",
            (flags_of({key: header.settings.get(key) for key in keys}) or "plain") if keys else "",
        )
        header.origin = ALONE if origin == ALONE else origin


def device_titles(headers: Sequence[Header]) -> dict[str, str]:
    """For each device's name: the part by which --device has asked for it, if no other name has that part."""
    titles = {name: name for header in headers for name in ("none", *header.devices.values())}
    for text in sorted({text.lower() for header in headers for text in header.asked_devices}, key=len):
        if len(names := [name for name in titles if spelt_in(name, text)]) == 1:
            titles[names[0]] = spelt_in(names[0], text)
    return titles


def spelt_in(name: str, text: str) -> str:
    """`text` in the capitals that it has in `name`. Empty if it is not there."""
    found = re.search(re.escape(text), name, re.IGNORECASE)
    return found[0] if found else ""


def asked_part(header: Header, backend: str) -> str:
    """The part of a device's name by which --device has asked for it, if any."""
    return next(filter(None, (spelt_in(header.devices[backend], text) for text in header.asked_devices)), "")


def is_same_device(one: Header, other: Header, backend: str) -> bool:
    """It has the same name, or the --device of each would find the other: a new driver changes a name."""
    names, parts = zip(*((run.devices[backend], asked_part(run, backend)) for run in (one, other)), strict=True)
    return names[0] == names[1] or all(map(spelt_in, names, reversed(parts)))


def telling_flags(header: Header) -> str:
    """The settings that change a verdict or a time."""
    return flags_of({key: value for key, value in header.settings.items() if key not in ("iterations", "instruments")})


def flags_of(settings: Mapping[str, Any]) -> str:
    """As they were typed, without the defaults."""
    flags, defaults = [], Settings().recorded()
    for key, value in settings.items():
        flag = f"--{_FLAGS.get(key, key)}"
        if value is True:
            flags.append(flag)
        elif value != defaults.get(key):
            flags += [f"{flag}={item}" for item in (value if isinstance(value, list) else [value])]
    return " ".join(flags)


def _with_common_cases(headers: Sequence[Header]) -> Iterator[list[Header]]:
    by_suites: defaultdict[str, list[Header]] = defaultdict(list)
    for header in headers:
        by_suites[header.selection["suites"]].append(header)
    for group in by_suites.values():
        shards = [parse_shard(header.selection["shard"]) for header in group]
        if len({(whole_selection(header), count) for header, (_, count) in zip(group, shards, strict=True)}) > 1:
            yield group
        else:
            for shard in set(shards):
                yield [header for header, own in zip(group, shards, strict=True) if own == shard]


def whole_selection(header: Header) -> str:
    """Equal for the shards of one selection."""
    return json.dumps({key: value for key, value in header.identity.items() if key not in ("shard", "count")})


def _keys(mappings: Iterable[Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))
