"""What a set of results lacks. A run on another device, seed, settings or build stands in for nothing."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ..declare.ranges import parse_shard
from ..records import Header
from .origins import device_titles, flags_of, whole_selection

_SHOWN = 10


@dataclass
class _Shards:
    """Those that there are of one selection."""

    header: Header
    present: set[int] = field(default_factory=set)

    @property
    def absent(self) -> list[str]:
        count = parse_shard(self.header.selection["shard"])[1]
        return [f"{index}/{count}" for index in range(1, count + 1) if index not in self.present]


def gaps_in(headers: Sequence[Header], count_cases: Callable[[list[int]], int], all_shards: bool) -> list[str]:
    """`count_cases` tells how many cases have a result in some runs, which it takes by their positions."""
    place = _describer(headers)
    missing: defaultdict[str, int] = defaultdict(int)
    lines = []
    for runs in _repeats(headers):
        if (lacking := headers[runs[0]].selection["count"] - count_cases(runs)) > 0:
            missing[place(headers[runs[0]])] += lacking
        elif lacking:
            lines.append(f"Incomplete: {-lacking} result(s) belong to no selected case, so the file is damaged.")
    lines += [f"Incomplete: {count} selected case(s) have no result{where}." for where, count in missing.items()]
    if all_shards:
        for shards in _joined(_by_device(headers)):
            if absent := shards.absent:
                listed = ", ".join([*absent[:_SHOWN], *(["..."] if absent[_SHOWN:] else [])])
                lines.append(f"Incomplete: the results of shard {listed} are missing{place(shards.header)}.")
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"... and {len(lines) - _SHOWN:,} more runs are incomplete."]
    return lines


def _repeats(headers: Sequence[Header]) -> Iterator[list[int]]:
    """Runs of the very same cases, which may make up for each other."""
    runs: defaultdict[object, list[int]] = defaultdict(list)
    for run, header in enumerate(headers):
        shard = parse_shard(header.selection["shard"])
        runs[header.setup, header.seed, whole_selection(header), shard, _builds(header)].append(run)
    yield from runs.values()


def _request(header: Header) -> object:
    """All that its command has asked for, but the devices and which shard. Shards with random seeds go together."""
    seed = f"random {header.random_seed}" if header.random_seed else header.seed
    shards = parse_shard(header.selection["shard"])[1]
    return whole_selection(header), shards, seed, json.dumps(header.settings, sort_keys=True), _builds(header)


def _builds(header: Header) -> object:
    """Other variables make other kernels of the same sources."""
    return frozenset(header.environment.items())


def _by_device(headers: Sequence[Header]) -> list[_Shards]:
    found: dict[object, _Shards] = {}
    for header in headers:
        shards = found.setdefault((_request(header), header.setup), _Shards(header))
        shards.present.add(parse_shard(header.selection["shard"])[0])
    return list(found.values())


def _joined(by_device: list[_Shards]) -> Iterator[_Shards]:
    """A CI service deals the shards of one command out to unlike machines. No shard is then there twice."""
    alike: defaultdict[object, list[_Shards]] = defaultdict(list)
    for shards in by_device:
        alike[_request(shards.header), tuple(shards.header.asked_devices)].append(shards)
    for group in alike.values():
        present = [index for shards in group for index in shards.present]
        yield from [_Shards(group[0].header, set(present))] if len(set(present)) == len(present) else group


def _describer(headers: Sequence[Header]) -> Callable[[Header], str]:
    """A function that says of a run what not all of these have."""
    titles = device_titles(headers)

    def parts(header: Header) -> tuple[str, ...]:
        devices = " and ".join(titles[name] for name in header.devices.values())
        seed = f"seed {header.seed}" if header.random_seed != 1 else "the first seed"
        variables = ", ".join(f"{name} as {digest[:6]}" for name, digest in sorted(header.environment.items()))
        flags = flags_of(header.settings) or "plain settings"
        return f"on {devices}", f"with {seed}", f"with {flags}", f"built with {variables or 'no variable set'}"

    varies = [len(set(values)) > 1 for values in zip(*map(parts, headers), strict=True)]
    return lambda header: "".join(f" {part}" for part, told in zip(parts(header), varies, strict=True) if told)
