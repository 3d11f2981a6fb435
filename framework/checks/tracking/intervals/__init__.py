"""The worst case: all that a correct kernel could make of a formula, step by step.

The steps are in `elementwise.py`, `sums.py` and `choices.py`. They take and give the enclosures of `enclosures.py`,
which is the place to start reading.
"""
