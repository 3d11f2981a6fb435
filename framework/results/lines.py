"""The lines of a results file: headers, and the records that follow each."""

import dataclasses
import functools
import json
import math
import os
import types
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..declare.selection import parse_shard
from ..model.conditions import Condition
from ..model.enums import NOT_RUN, Outcome
from ..model.errors import UsageError
from ..model.records import ANY_BACKEND, FORMAT_VERSION, Header, Result

# What reading a damaged line may raise.
DAMAGE = ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError

_IN_EVERY_HEADER = b'"selection": {'
_LARGEST = 1e30  # no time or size comes near it, and sums of such numbers stay finite
_SELECTION: dict[str, Any] = {
    "paths": list[str],
    "mode": str,
    "cases": list[str],
    "shard": str | None,
    "count": int,
    "suites": str,
}
_SETTINGS: dict[str, Any] = {
    "iterations": int,
    "threads": int,
    "sanitize": bool,
    "instruments": str,
    "configure_only": bool,
    "stress": bool,
    "under": list[str],
    "overrides": list[str],
}


class NoHeader(UsageError):
    """The file is empty, or its run was killed within the first line."""


def opened(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file. Name a file that `kerncheck run` wrote.")
    return path.open("rb")


def entries_in(path: Path, file: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Each line's offset, and its Header or else its JSON, unchecked. A line that is not even that gives None.

    So do the records below a damaged header, which would pass for those of the run before it.
    """
    offset, has_header = 0, False
    for line in file:
        try:
            entry = json.loads(line.decode("utf-8" if offset else "utf-8-sig"))
            if "format_version" in entry:
                entry = _header(path, entry)
        except DAMAGE:
            entry = None
            has_header &= _IN_EVERY_HEADER not in line
        has_header |= isinstance(entry, Header)
        if not (offset or isinstance(entry, Header)):
            is_torn = b'{"format_version"'.startswith(line[:17]) and not line.endswith(b"\n")
            raise (NoHeader if is_torn else UsageError)(
                f"{path} is not a results file: it has no header that is whole. Name the file that --results wrote."
            )
        if entry is not None or line.strip():
            yield offset, entry if has_header else None
        offset += len(line)
    if not offset:
        raise NoHeader(f"{path} is empty: its run ended before the first case.")


def seed_in(path: Path) -> int | None:
    """From the first line alone. Whoever reads the whole file says what is wrong with it."""
    with suppress(OSError, *DAMAGE), path.open("rb") as file:
        return _header(path, json.loads(file.readline().decode("utf-8-sig"))).seed
    return None


def _header(path: Path, record: dict[str, Any]) -> Header:
    if (version := record["format_version"]) > FORMAT_VERSION:
        raise UsageError(f"{path} has format {version}, and this kerncheck reads up to {FORMAT_VERSION}. Upgrade.")
    record["settings"] = WITHOUT_CONDITIONS | record["settings"]
    is_whole = check_for(Header)(record) and all(
        check_for(kind)(record[part][key])
        for part, kinds in [("selection", _SELECTION), ("settings", _SETTINGS)]
        for key, kind in kinds.items()
    )
    if not (is_whole and version > 0 and record["seed"] >= 0 and set(record["settings"]["under"]) <= set(Condition)):
        raise ValueError("a damaged header")
    header = Header(**record)
    try:
        parse_shard(header.selection["shard"])
    except UsageError:
        raise ValueError("a damaged shard") from None
    if "origin" in record or any(b"\0" in os.fsencode(text) for text in (*header.rerun, *header.sources)):
        raise ValueError("no run writes this")
    return migrated_header(header)


def result_from(record: Any) -> Result:
    """Raises one of DAMAGE unless a run could have written it."""
    if not check_for(Result)(record):
        raise ValueError("a damaged record")
    result = Result.from_record(record)
    numbers = [result.seconds, *(n for each in result.measurements.values() for n in (*each.raw, each.bytes))]
    is_sound = (
        0 <= result.id < 1 << 63
        and all(abs(number) < _LARGEST for number in numbers)
        and all(each.raw for each in result.measurements.values())
        and all(f"{column}=" in result.name for column in result.row)
        and not (result.failures and result.status in (Outcome.SUCCESS, *NOT_RUN))
        and all(f"{failure.kind}{failure.condition}".isidentifier() for failure in result.failures)
    )
    if not is_sound:
        raise ValueError("a record that contradicts itself")
    return result


# Check that what was read from a file has the types that its record declares.

Check = Callable[[Any], bool]


@functools.cache
def check_for(kind: Any) -> Check:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return lambda value: True
    if kind is float:
        return lambda value: type(value) in (float, int) and math.isfinite(value)
    if origin in (types.UnionType, typing.Union):
        choices = list(map(check_for, arguments))
        return lambda value: any(check(value) for check in choices)
    if origin is list:
        item = check_for(arguments[0])
        return lambda value: type(value) is list and all(map(item, value))
    if origin is dict:
        item = check_for(arguments[1])
        return lambda value: type(value) is dict and all(map(item, value.values()))
    if dataclasses.is_dataclass(kind):
        fields = {name: check_for(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda value: type(value) is dict and all(fields[name](item) for name, item in value.items())
    plain = str if issubclass(kind, str) else kind  # an enumeration is stored as its value
    return lambda value: type(value) is plain


# Bring the records of earlier formats up to date as they are read.

WITHOUT_CONDITIONS = {"stress": False, "under": []}  # the settings of a header that lacks these

_ONLY_CONFIGURED_IN_FORMAT_1 = "Only configured: nothing was run or compared."


def migrated_header(header: Header) -> Header:
    if header.format_version == 1:  # only its command tells
        header.random_seed = int("--seed" not in header.command_line)
    return header


def migrated(result: Result, format_version: int) -> Result:
    if format_version == 1:  # it said these in words only
        result.only_configured = result.reason == _ONLY_CONFIGURED_IN_FORMAT_1
        for use in result.tolerances:
            use.exact = use.tolerance.startswith("exact")
    if format_version <= 2:
        result.backends = [ANY_BACKEND]
    return result
