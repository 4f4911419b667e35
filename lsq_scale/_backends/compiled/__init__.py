"""Kernels for large host data: written in Numba, kept on disk as machine code, and run without Numba."""
