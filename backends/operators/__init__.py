"""The operator kit, and a folder for each bundled operator: its rules, and its kernels and classes for every API."""
