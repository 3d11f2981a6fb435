"""`pytest --kerncheck-guard`: the memory checks, for tests that know nothing of kerncheck.

Each test first runs as it always has, and `launches.py` only notices whether it launches a kernel. If it does, and
passes, `plugin.py` runs it again, and then under each condition that would change something. In those runs
`relocation.py` poisons what the test allocates, and gives each launch guarded copies of its tensors. The test's own
assertions judge the values.

The project decides when PyTorch and Triton are imported, since it may set TRITON_INTERPRET first.
"""
