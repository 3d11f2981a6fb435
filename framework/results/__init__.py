"""The files that users keep: results and baselines."""
