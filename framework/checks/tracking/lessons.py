"""What a failure against a tracked reference says besides its figures: the kind of error, and what would explain it.

Nothing here changes a verdict.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...model.arithmetic import Arithmetic, math_named
from ..comparison import compare
from ..elements import Array, is_float
from ..judge import Flaw, Verdict
from .derivation import Derivation
from .liberties import has_liberties
from .precision import Products, precision_named
from .steps import Contracted, Function, Input

_GROSS = 0.25  # of the reference's mean magnitude. No declaration explains such errors

_MEANINGS = {
    Flaw.FAR_OUT: "That is usually no rounding, but a fault at those places: an index, an edge, a mask or a branch.",
    Flaw.NOISY: "That usually means a narrower type or accumulator, a rougher function, or terms that are lost.",
    Flaw.LEANING: "That usually means a conversion that truncates, a wrong factor or constant, or terms that are lost.",
}


def described(verdict: Verdict) -> str:
    """For a verdict that has a flaw."""
    assert verdict.flaw
    direction = "away from" if verdict.lean > 0 else "towards"
    finding = {
        Flaw.FAR_OUT: "Some elements are far out, and the others are within the noise of rounding.",
        Flaw.NOISY: f"The errors are too large throughout: {_times(verdict.root_mean_square)} the noise of rounding.",
        Flaw.LEANING: f"The errors lean {direction} zero, by {_times(abs(verdict.lean))} the noise of rounding.",
    }[verdict.flaw]
    return f"{finding} {_MEANINGS[verdict.flaw]}"


def advice_on(derivation: Derivation, target: Array, compared: Array) -> list[str]:
    """For a target that has failed."""
    if derivation.is_exact:
        return []
    lines = [f"The result is within the noise of {words}" for words in _first_to_explain(derivation, target, compared)]
    for node in list(derivation.reading.computed)[:1]:
        assert isinstance(node.step, Input) and node.provenance
        array = f"{node.step.array.dtype}{list(node.step.array.shape)}"
        lines.append(
            f"Not tracked: the plain {array} at {node.provenance.untracked_at}, which no kernel was given. It counts "
            "as rounded once. If NumPy has computed it in more steps, compute it from tracked(...) inputs."
        )
    return lines


def _times(sigmas: float) -> str:
    """The judge caps each error, so a large average is only a lower limit."""
    return f"{sigmas:.2g} times" if sigmas < 8 else "over 8 times"


def _first_to_explain(derivation: Derivation, target: Array, compared: Array) -> list[str]:
    with np.errstate(all="ignore"):
        found, wanted = (array[compared].astype(np.float64) for array in (target, derivation.reference))
        is_finite = np.isfinite(wanted)
        if not np.abs(found - wanted)[is_finite].sum() <= _GROSS * np.abs(wanted)[is_finite].sum():
            return []
    for changes, words in _declarations(derivation, target.dtype):
        other = derivation.read_otherwise(**changes)
        if compare(target, other.reference, other.bound, compared).wrong is not None:
            continue
        if other.is_nearly_within(target, compared):
            return [] if other.would_zeros_pass(compared) else [words]  # what allows anything explains nothing
    return []


def _declarations(derivation: Derivation, stored_as: np.dtype[Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Those that could bear on this formula, as changes to its `Reading`. The ones that allow least come first."""
    steps, precision = [node.step for node in derivation.nodes], derivation.precision
    types = {step.array.dtype for step in steps if isinstance(step, Input) and is_float(step.array.dtype)}
    has_products = any(isinstance(step, Contracted) for step in steps)
    has_functions = any(isinstance(step, Function) and has_liberties(step.ufunc.__name__) for step in steps)
    arithmetic = derivation.reading.arithmetic

    def declared(name: str, meaning: str) -> tuple[dict[str, Any], str]:
        return {"precision": precision_named(name)}, f'precision="{name}". Declare that if the kernel {meaning}.'

    if precision.dtype.itemsize == 8:
        yield declared("float32", "computes in that type")
    if has_functions and Arithmetic.RELAXED not in arithmetic:
        words = 'math="fast". Declare that if the kernel is meant to use approximate functions.'
        yield {"arithmetic": arithmetic | math_named("fast")}, words
    if precision.dtype.itemsize < 4:
        return
    if has_products and precision.products is Products.USUAL and any(dtype.itemsize == 1 for dtype in types):
        yield declared("fp8_tensor_core", "is meant to use such cores, whose accumulators are narrow")
    if has_products and precision.products is not Products.TF32 and any(dtype.itemsize >= 4 for dtype in types):
        yield declared("tf32", "is meant to cut its factors to 10 bits, as tl.dot does by default")
    narrow = next((dtype for dtype in (stored_as, *types) if is_float(dtype) and dtype.itemsize == 2), None)
    if narrow is not None:
        words = f'steps that are rounded to {narrow}. If that is meant, put .astype("{narrow}") on those steps.'
        yield {"steps_stored_as": narrow}, words
    yield declared("float16" if narrow is None else narrow.name, "is meant to compute in that type")
