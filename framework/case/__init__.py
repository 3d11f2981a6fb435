"""The running case, and what it hands to a backend."""
