"""Bring what earlier formats have stored up to date, as it is read. Nothing else knows how they differ."""

from dataclasses import asdict
from typing import Any

from ..model.records import ANY_BACKEND, Result
from ..model.settings import Configuration

_FIRST_WITH_WHOLE_SETTINGS = 3
_WITHOUT_COMPARE = {"compares": False, "precision": "", "math": ""}  # format 3 may lack these, but only all together

# How formats 1 and 2 spell a setting in `rerun`. They stay as they are, whatever becomes of today's flags.
_LISTS = {"--device": "devices", "--pythonpath": "pythonpath", "--set": "overrides", "--under": "under"}
_NUMBERS = {"--iterations": int, "--threads": int, "--timeout": float}
_TOGGLES = ("--sanitize", "--stress")

_ONLY_CONFIGURED_IN_FORMAT_1 = "Only configured: nothing was run or compared."
_NO_LONGER_WEAK = "not_stressed"  # the remark on a test that no condition could change


def migrated_header(record: dict[str, Any]) -> dict[str, Any]:
    """The JSON of a header, with the keys that today's has. It is unchecked, so this may raise one of DAMAGE."""
    if record["format_version"] >= _FIRST_WITH_WHOLE_SETTINGS:
        is_from_before_compare = record["settings"].keys().isdisjoint(_WITHOUT_COMPARE)
        return record | {"settings": _WITHOUT_COMPARE | record["settings"]} if is_from_before_compare else record
    record = record | {"settings": asdict(Configuration(stress=False)) | record["settings"]}
    _take_from_rerun(record)
    if record["settings"]["stress"]:
        record["settings"]["spelt_out"] = ["stress"]  # it may have overruled its project
    else:
        record["plain_by_default"] = True
    if record["format_version"] == 1:  # only its command tells
        record["random_seed"] = int("--seed" not in record["command_line"])
    return record


def _take_from_rerun(record: dict[str, Any]) -> None:
    """Only `rerun` had the devices, the timeout and the baseline, or the settings of failures that were only kept."""
    lists: dict[str, list[str]] = {}
    for argument in record["rerun"]:
        flag, _, value = argument.partition("=")
        if flag in _LISTS:
            lists.setdefault(_LISTS[flag], []).append(value)
        elif flag in _NUMBERS:
            record["settings"][flag.removeprefix("--")] = _NUMBERS[flag](value)
        elif flag in _TOGGLES:
            record["settings"][flag.removeprefix("--")] = True
        elif flag == "--baseline":
            record["baseline"] = value
        elif flag == "--strict":
            record["strict"] = True
    record["settings"] |= lists | {"under": sorted(set(lists.get("under", ())))}


def migrated(result: Result, format_version: int) -> Result:
    if format_version == 1:  # it said these in words only
        result.only_configured = result.reason == _ONLY_CONFIGURED_IN_FORMAT_1
        for use in result.tolerances:
            use.exact = use.tolerance.startswith("exact")
    if format_version <= 2:
        result.backends = [ANY_BACKEND]
        result.weak = [remark for remark in result.weak if remark.kind != _NO_LONGER_WEAK]
    return result
