"""The failure that a mismatch becomes."""

from .. import attempt
from ..enums import FailureKind
from ..records import Failure
from .elements import is_float
from .history import History
from .mismatch import Mismatch
from .picture import picture
from .place_patterns import place_patterns
from .value_patterns import lost_finiteness, value_patterns


def explained_mismatch(
    mismatch: Mismatch, compared: int, shape: tuple[int, ...], fraction: float, history: History | None
) -> Failure:
    """`shape` is that of the whole reference, and `fraction` of the compared elements were allowed to differ."""
    count, never_written, dtype = mismatch.count, mismatch.never_written, mismatch.target.dtype
    lines = [f"{count:,} of {compared:,} elements differ ({100 * count / compared:.3g}%) in {dtype}{list(shape)}."]
    if attempt.active().stress.trial and (news := lost_finiteness(mismatch)):
        lines.insert(0, f"{news} where the reference is finite.")
    if computed := min(history.computed_from_poison, never_written) if history else 0:
        lines.append(
            f"In {computed:,} of them the kernel has computed from its unset output: it reads an element before it "
            "sets it. If that is meant, pass inout(array)."
        )
    if never_written > computed:
        lines.append(f"{never_written - computed:,} of them were never written: they still hold the output's poison.")
    if fields := mismatch.wrong_fields():
        lines.append(f"Fields that differ: {', '.join(fields)}.")
    patterns = place_patterns(mismatch)
    if not never_written:  # poison follows no law
        patterns += value_patterns(mismatch)
    if patterns:
        lines.append(f"Pattern: {'; '.join(patterns)}.")
    allowance = f", and {100 * fraction:g}% may differ" if fraction else ""
    lines += [
        f"First {mismatch.element(int(mismatch.wrong.argmax()))}",
        f"Worst {mismatch.element(mismatch.worst)}",
        f"Tolerance: {mismatch.tolerance or 'none (exact)'}{allowance}",
    ]
    if mismatch.tolerance is None and is_float(dtype) and not never_written and mismatch.not_finite < count:
        lines.append("To allow for rounding, compute the reference from tracked(...) inputs, or give a tolerance.")
    kind = FailureKind.NEVER_WRITTEN if never_written else FailureKind.MISMATCH
    failure = Failure(kind, "\n".join(lines))
    if len(attempt.active().failures) < attempt.MAX_FAILURES:
        failure.picture = picture(mismatch, f"{_caption(mismatch, computed)}, of {compared:,}")
    return failure


def _caption(mismatch: Mismatch, computed_from_poison: int) -> str:
    counts = {
        "never written": mismatch.never_written - computed_from_poison,
        "computed from unset memory": computed_from_poison,
        "NaN or infinite": mismatch.not_finite,
    }
    counts["otherwise wrong" if any(counts.values()) else "wrong"] = mismatch.count - sum(counts.values())
    return ", ".join(f"{number:,} {words}" for words, number in counts.items() if number)
