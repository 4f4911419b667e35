"""The CUDA kernels, and what it takes to run them. `plans` works without CuPy."""
