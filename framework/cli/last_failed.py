"""`--last-failed`: each failure of a results file again, with its own seed, devices and settings."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ..model.errors import NothingToRun, UsageError
from ..model.records import Header
from ..model.settings import DEFAULT_RESULTS, RULES
from ..results.reader import Results
from ..results.writer import unsettled_second_runs

_MAY_HIDE_A_FAILURE = ["strict", *(name for name, rule in RULES.items() if rule.is_as_harsh)]


def options_of_failures(options: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    """Those of one run for each. Raises NothingToRun if there is no failure."""
    if options.get("resume"):
        raise UsageError("--last-failed replaces the results that it reads, so it cannot go with --resume.")
    if not path.exists():
        raise UsageError(f"--last-failed: there is no {path}. Run the suites first, or name a file with --results.")
    with Results([path]) as earlier:
        failures = earlier.still_failing()
    if earlier.damaged_lines:
        raise UsageError(
            f"--last-failed: {path} has {earlier.damaged_lines} torn or damaged line(s), which may have been failures. "
            "Repeat its command with --resume first."
        )
    # Cases that a run of failures has missed are among the failures. Those of any other run are unknown.
    is_rerun = all(header.unsettled for header in earlier.headers)
    notices = [] if is_rerun else [f"The run before this one: {gap}" for gap in earlier.gaps]
    common = {**options, **_gates(options, earlier.headers), "notices": notices}
    if not _is_typed("seeds"):
        common["seeds"] = 1
    reruns: dict[str, dict[str, Any]] = {}  # a flag that is typed now can make several runs alike
    for header, names in failures:
        restored = _as_before(options, header)
        rerun = reruns.setdefault(repr(restored), {**common, **restored, "unsettled": [], "elsewhere": []})
        if any(map(_is_typed, _MAY_HIDE_A_FAILURE)):
            rerun["elsewhere"].append(replace(header, unsettled=names))
        rerun["unsettled"] = list(dict.fromkeys([*rerun["unsettled"], *names]))
        rerun["cases"] = tuple(name for name in rerun["unsettled"] if name in options["cases"] or not options["cases"])
    if not any(rerun["cases"] for rerun in reruns.values()):
        others = unsettled_second_runs() if options["results"] in (None, DEFAULT_RESULTS) else []
        raise NothingToRun(" ".join([f"no case failed in {path}.", *earlier.gaps, *others]))
    return list(reruns.values())


def _as_before(options: dict[str, Any], header: Header) -> dict[str, Any]:
    """A failure may need its device or its timeout to show again, so only a flag that is typed now changes them."""
    names = [name for name, rule in RULES.items() if rule.is_restored and not _is_typed(name)]
    restored = {name: _as_if_typed(name, getattr(header.settings, name)) for name in names}
    is_same_shard = options["shard"] == header.selection.shard  # which has been split off already
    if not _is_typed("paths"):
        restored["compares"] = header.settings.compares
    if not restored.get("compares", options.get("compares")):
        restored |= {"precision": "", "math": ""}
    return {**restored, "shard": None if is_same_shard else options["shard"]}


def _gates(options: dict[str, Any], headers: list[Header]) -> dict[str, Any]:
    gates: dict[str, Any] = {}
    if not options.get("baseline") and (baseline := Path(headers[0].baseline)).is_file():
        gates["baseline"] = baseline
    if not _is_typed("strict"):
        gates["strict"] = options.get("strict") or any(header.strict for header in headers)
    return gates


def _as_if_typed(name: str, value: object) -> object:
    """A stored value has to be within the range that its flag takes."""
    ctx = click.get_current_context()
    with_all: click.Command = ctx.find_root().command.commands["compare"]  # type: ignore[attr-defined]
    (option,) = (option for option in with_all.params if option.name == name)
    try:
        return option.type_cast_value(ctx, value)
    except click.ClickException:
        raise UsageError("--last-failed: the options in the results file are damaged. Run the suites again.") from None


def _is_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE
