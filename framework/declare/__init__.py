"""From suite files to a numbered catalogue of cases."""
