"""The operators in native SIMD."""
