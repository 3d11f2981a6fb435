"""From suite files to a numbered catalogue of cases, and a selection from it."""
