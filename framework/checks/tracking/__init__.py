"""Derived tolerances: evaluate a formula, and with it all that a correct kernel could make of it.

`array.py` has the array that a reference computes with, and `numpy_functions.py` sends each of NumPy's functions to a
step. The steps are in `elementwise.py`, `sums.py` and `choices.py`. They take and give the enclosures of
`enclosures.py`, which is the place to start reading.
"""

from . import numpy_functions  # noqa: F401 - it fills the tables of what is tracked
from .array import DerivedBound, Tracked, either, is_derived, precision_named, reference_and_bound, tracked

__all__ = ["DerivedBound", "Tracked", "either", "is_derived", "precision_named", "reference_and_bound", "tracked"]
