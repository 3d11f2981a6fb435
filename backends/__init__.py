"""Devices, tensors, kernels and operators. Each subpackage is one backend; the modules here are what they share."""
