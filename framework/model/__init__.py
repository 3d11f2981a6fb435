"""The words and records of a run. Nothing here runs a case."""
