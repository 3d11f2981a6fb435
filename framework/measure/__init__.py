"""Time operators, and compare the times of two runs."""
