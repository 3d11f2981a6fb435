"""`kerncheck mutate`: plant faults in kernels, and see which the suite misses."""
