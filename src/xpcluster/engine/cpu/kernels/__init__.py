"""The Numba kernels behind this engine's operations, and what they are built from."""
