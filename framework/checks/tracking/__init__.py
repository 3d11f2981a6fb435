"""Derived tolerances: evaluate a formula, and with it all that a correct kernel could make of it."""

from . import numpy_functions  # noqa: F401 - it fills the tables of what is tracked
from .bound import DerivedBound, is_derived, reference_and_bound
from .tracked_array import Tracked, either, precision_named, tracked

__all__ = ["DerivedBound", "Tracked", "either", "is_derived", "precision_named", "reference_and_bound", "tracked"]
