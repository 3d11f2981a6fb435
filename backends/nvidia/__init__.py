"""What the backends on an NVIDIA GPU share: its driver, memory and sanitizer."""
