"""Plant faults in kernels, and see which ones a suite catches."""
