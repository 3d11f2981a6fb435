"""Declarations that several suites make, each with its own operator."""
