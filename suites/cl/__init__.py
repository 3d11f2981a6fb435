"""The operators on OpenCL."""
