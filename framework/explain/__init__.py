"""Explain failures: which parameters, which elements, and the smallest case."""
