"""A PyTorch function as a formula, for the judge of derived tolerances.

`graph.py` records the operators that one call runs, forward and backward, and runs them again. `fused.py` first takes
apart those that round several times. `operators.py` says how each of the rest rounds, and `noise.py` evaluates the
graph in float64, exactly and with that rounding as noise.
"""
