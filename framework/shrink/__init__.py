"""Find the smallest case that fails in the same way."""
