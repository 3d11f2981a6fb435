"""The list of selected cases."""

from collections.abc import Iterable
from typing import TextIO

from ..declare.catalog import Case
from .json_report import write_object


def write_listing(file: TextIO, cases: Iterable[Case], as_json: bool) -> None:
    if as_json:
        entries = (
            (str(case.id), {"name": case.name, "mode": case.test.mode.name, "status": _status(case)}) for case in cases
        )
        write_object(file, {}, "list_tests", entries)
    else:
        file.writelines(f"[{case.id}, {case.test.mode.name}, {_status(case)}] {case.name}\n" for case in cases)


def _status(case: Case) -> str:
    if case.test.disabled:
        return "DISABLED"
    return "EXPECTED_FAILURE" if case.test.expected_failure else "ACTIVE"
