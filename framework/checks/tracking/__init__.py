"""Derived tolerances: record a NumPy formula, and work out what a correct kernel could make of it.

`array.py` has the array that a reference computes with. `numpy_functions.py` turns each call on it into `steps/`, and
those make up a `formula.py`. `derivation.py` holds a target against that in two ways, and it has to pass both: the
worst case of `intervals/`, and the likely case of `noise.py`, which `../judge.py` weighs.
"""

from . import numpy_functions  # noqa: F401 - it fills the tables of rules
from .array import Tracked, either, tracked
from .bound import is_derived
from .derivation import Derivation
from .lessons import lessons_of
from .precision import Precision, precision_named

__all__ = ["Derivation", "Precision", "Tracked", "either", "is_derived", "lessons_of", "precision_named", "tracked"]
