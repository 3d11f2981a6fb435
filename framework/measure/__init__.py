"""Run cases for their timings, and compare the timings of two runs."""
