"""The differences between two runs, in words."""

from ..reports.sections import Listing, Section
from .slowdowns import FEWEST_SAMPLES, Change, Differences


def comparison_section(found: Differences) -> Section:
    listings = [
        Listing("Newly failing", "bad", [(title, "") for title in found.newly_failing]),
        Listing("Fixed", "good", [(title, "") for title in found.fixed]),
        Listing("No longer run", "other", [(title, "") for title in found.no_longer_run]),
        Listing("Slower", "bad", list(map(_entry, found.slower))),
        Listing("Faster", "good", list(map(_entry, found.faster))),
    ]
    warnings, notes = list(found.warnings), [f"The older results are from {found.older}."]
    if found.allowed is not None and found.timings and found.noise > found.allowed and not found.too_slow:
        warnings.append(f"The noise is above --max-slowdown, so {found.allowed:g}% would not show.")
    if not (found.newly_failing or found.fixed):
        notes.append("No case newly fails, and none is fixed.")
    if found.timings:
        notes.append(f"Compared {found.timings} timing(s). A change below {found.noise:.0f}% counts as noise.")
    if found.too_few_samples:
        notes.append(
            f"{found.too_few_samples} timing(s) were not compared: they need --iterations={FEWEST_SAMPLES} or more."
        )
    return Section(warnings, [listing for listing in listings if listing.entries], notes)


def slowdown_gate(found: Differences) -> list[str]:
    """Why --max-slowdown is not met, if so."""
    if found.allowed is not None and not found.timings:
        return ["--max-slowdown: no timing is in both runs."]
    if found.allowed is not None and found.unjudged:
        return [f"--max-slowdown: the older results have no timing for the run of {found.unjudged[0]}."]
    if not found.too_slow:
        return []
    name, change = _entry(found.too_slow[0])
    return [
        f"{len(found.too_slow)} timing(s) are beyond --max-slowdown, {found.allowed:g}%. The worst: {name}: {change}."
    ]


def _entry(change: Change) -> tuple[str, str]:
    before, after = change.before.median * 1e3, change.after.median * 1e3
    return change.name, f"{change.percent:+.0f}% in {change.key}, {before:.4g} to {after:.4g} ms"
