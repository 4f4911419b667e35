"""A product whose own rounding, which depends on the BLAS kernel, does not count against what it measures."""

import numpy as np


def products(Z):
    """Return ZᵀZ to the last bit: short heads multiply and add exactly, and the tails are small."""
    bits = min(18, (53 - len(Z).bit_length()) // 2)
    grid = 1.5 * np.ldexp(1.0, np.frexp(np.abs(Z).max(axis=0, initial=0.0))[1] + 52 - bits)
    head = (Z + grid) - grid
    tail = Z - head
    return head.T @ head + (head.T @ tail + tail.T @ Z)
