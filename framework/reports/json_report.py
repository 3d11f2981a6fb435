"""ACL's JSON object, made valid and complete. It is written a case at a time."""

import json
from collections.abc import Iterable
from typing import Any, TextIO

from ..enums import FAILING
from ..records import Header, Result
from .acl_log import header_entries, infos
from .console import error_messages


def write_json(file: TextIO, header: Header, results: Iterable[Result]) -> None:
    entries = ((result.name, _entry(result)) for result in results)
    write_object(file, header_entries(header), "tests", entries)


def write_object(file: TextIO, head: dict[str, str], key: str, entries: Iterable[tuple[str, Any]]) -> None:
    """`{**head, key: dict(entries)}`, without holding the entries in memory."""
    file.write(json.dumps({**head, key: {}}).removesuffix("}}"))
    separator = "\n"
    for name, entry in entries:
        file.write(f"{separator}{json.dumps(name)}: {json.dumps(entry)}")
        separator = ",\n"
    file.write("\n}}\n")


def _entry(result: Result) -> dict[str, Any]:
    messages, failing = error_messages(result), result.status in FAILING
    return {
        "id": result.id,
        "status": result.status,
        "seconds": result.seconds,
        "errors": messages if failing else [],
        "expected_errors": [] if failing else messages,
        "infos": infos(result),
        "measurements": {key: vars(measurement) for key, measurement in sorted(result.measurements.items())},
        **({"weak": list(map(vars, result.weak))} if result.weak else {}),
    }
