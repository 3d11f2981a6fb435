"""Derived tolerances: evaluate a formula, and with it all that a correct kernel could make of it."""

from . import numpy_functions  # noqa: F401 - it fills the tables of what is tracked
from .array import DerivedBound, Tracked, either, is_derived, precision_named, reference_and_bound, tracked

__all__ = ["DerivedBound", "Tracked", "either", "is_derived", "precision_named", "reference_and_bound", "tracked"]
