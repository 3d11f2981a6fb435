"""The differences between two runs, in words."""

from ..reports.sections import Listing, Section
from .slowdowns import FEWEST_SAMPLES, Change, Differences


def comparison_section(found: Differences) -> Section:
    listings = [
        Listing("Newly failing", "bad", [(title, "") for title in found.newly_failing]),
        Listing("Fixed", "good", [(title, "") for title in found.fixed]),
        Listing("No longer run", "other", [(title, "") for title in found.no_longer_run]),
        Listing("Slower", "bad", list(map(_entry, dict.fromkeys([*found.too_slow, *found.slower])))),
        Listing("Faster", "good", list(map(_entry, found.faster))),
    ]
    warnings, notes = list(found.warnings), [f"The older results are from {found.older}."]
    if not (found.newly_failing or found.fixed):
        notes.append("No case newly fails, and none is fixed.")
    if found.timings:
        notes.append(f"Compared {found.timings} timing(s). A change below {found.noise:.0f}% counts as noise.")
    if found.too_few_samples:
        notes.append(
            f"{len(found.too_few_samples)} timing(s) were not compared: "
            f"they need --iterations={FEWEST_SAMPLES} or more."
        )
    return Section(warnings, [listing for listing in listings if listing.entries], notes)


def slowdown_gate(found: Differences) -> list[str]:
    """Why --max-slowdown is not met, if so. It passes only what it could judge."""
    if found.allowed is None:
        return []
    if not found.timings:
        return ["--max-slowdown: no timing is in both runs."]
    reasons = []
    if too_slow := found.too_slow:
        name, change = _entry(too_slow[0])
        reasons.append(
            f"{len(too_slow)} timing(s) are beyond --max-slowdown, {found.allowed:g}%. The worst: {name}: {change}."
        )
    if too_noisy := found.too_noisy:
        worst = max(too_noisy, key=lambda change: change.percent_at_worst)
        reasons.append(
            f"--max-slowdown: {len(too_noisy)} timing(s) are too noisy to rule out {found.allowed:g}%. The worst: "
            f"{': '.join(_entry(worst))}, which may be {worst.percent_at_worst:+.0f}%. "
            "Take more --iterations, larger cases or a quieter machine."
        )
    if few := found.too_few_samples:
        reasons.append(
            f"--max-slowdown: {len(few)} timing(s) have too few samples above zero, such as {few[0]}. "
            f"Give both runs --iterations={FEWEST_SAMPLES} or more."
        )
    if found.lost:
        reasons.append(
            f"--max-slowdown: {len(found.lost)} older timing(s) have no new one, such as {found.lost[0]}. "
            "If that is meant, make the older results again without them."
        )
    if found.unjudged:
        reasons.append(f"--max-slowdown: the older results have no timing for the run of {found.unjudged[0]}.")
    return reasons


def _entry(change: Change) -> tuple[str, str]:
    before, after = change.before.median * 1e3, change.after.median * 1e3
    return change.name, f"{change.percent:+.0f}% in {change.key}, {before:.4g} to {after:.4g} ms"
