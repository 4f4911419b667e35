"""The kernels' source. Importing it starts Numba, so only `compiler` does, when a kernel is not on disk.

A kernel allocates nothing and cannot raise, so its machine code needs neither Numba nor Python.
"""
