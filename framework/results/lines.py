"""The lines of a results file: headers, and the records that follow each.

A file may have been cut short, edited or joined with others, and damage must never turn a failure into a pass. So a
line is either one that a run could have written, or it is counted as damaged. msgspec checks its types against the
dataclasses of `model/records.py`. What is checked here is only what types cannot say.
"""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import IO, Any

from ..declare.selection import parse_shard
from ..model.conditions import conditions_named
from ..model.decoding import DAMAGE, Decoder, json_of
from ..model.enums import NOT_RUN, Outcome
from ..model.errors import UsageError
from ..model.records import FORMAT_VERSION, Header, Result, Selected
from ..model.settings import Configuration
from .formats import migrated_header

_IN_EVERY_HEADER = b'"selection": {'
_LARGEST = 1e30  # no time or size comes near it, and sums of such numbers stay finite
_HEADERS = Decoder(Header, unstored=["origin"])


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
            entry = json_of(line if offset else line.removeprefix(codecs.BOM_UTF8))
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


def first_header(path: Path) -> Header | None:
    """From the first line alone. Whoever reads the whole file says what is wrong with it."""
    with suppress(OSError, *DAMAGE), path.open("rb") as file:
        return _header(path, json_of(file.readline().removeprefix(codecs.BOM_UTF8)))
    return None


def _header(path: Path, record: dict[str, Any]) -> Header:
    """The inverse of `Header.to_line`. Raises one of DAMAGE unless a run could have written it."""
    if (version := record["format_version"]) > FORMAT_VERSION:
        raise UsageError(f"{path} has format {version}, and this kerncheck reads up to {FORMAT_VERSION}. Upgrade.")
    record = migrated_header(record)
    if not all(isinstance(argument, str) for argument in record.pop("rerun")):  # it is made anew from the rest
        raise ValueError("damaged arguments")
    record["settings"] |= {"seed": record.pop("seed"), "paths": record["selection"].pop("paths")}
    for part, kind in (record["settings"], Configuration), (record["selection"], Selected):
        if part.keys() != {each.name for each in fields(kind)}:
            raise ValueError("a key is lost or garbled, and its default would stand in for it in silence")
    header = _HEADERS.from_json(record)
    try:
        parse_shard(header.selection.shard)
        conditions_named(header.settings.under, "--under")
    except UsageError as error:
        raise ValueError(error) from None
    if version < 1 or header.seed < 0 or any(b"\0" in os.fsencode(text) for text in (*header.rerun, *header.sources)):
        raise ValueError("no run writes this")
    return header


def result_from(record: Any) -> Result:
    """Raises one of DAMAGE unless a run could have written it."""
    result = Result.from_json(record)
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
