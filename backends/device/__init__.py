"""What all backends share: memory, guards, sources, builds and `Kernel`."""
