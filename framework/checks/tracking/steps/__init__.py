"""The kinds of step in a formula. Each can be evaluated in three ways: exactly, in intervals, and with noise."""

from .arithmetic import NEAR_TOP, Added, Applied, BelowTop, Contracted, Narrowed, Negated, Summed
from .choices import Chosen, Either, Equal, Guarded, LooselySorted, Ordered, Ranked, Sorted, Truncated, Where
from .indexing import Gathered, Scattered
from .moves import Assigned, Constant, Input, Moved, Unshared
from .step import Step
from .unruled import Unruled, error_scale_of

__all__ = [
    "NEAR_TOP",
    "Added",
    "Applied",
    "Assigned",
    "BelowTop",
    "Chosen",
    "Constant",
    "Contracted",
    "Either",
    "Equal",
    "Gathered",
    "Guarded",
    "Input",
    "LooselySorted",
    "Moved",
    "Narrowed",
    "Negated",
    "Ordered",
    "Ranked",
    "Scattered",
    "Sorted",
    "Step",
    "Summed",
    "Truncated",
    "Unruled",
    "Unshared",
    "Where",
    "error_scale_of",
]
