"""The files that outlive a run: results and baselines."""
