"""Bring the records of earlier formats up to date as they are read."""

from ..records import ANY_BACKEND, Header, Result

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
