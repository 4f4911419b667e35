"""The rule for the rank: how much of a column may be nothing but rounding.

Both constants are bounds from theory with a margin that is calibrated. `python -m benchmarks.calibration`
measures how much of their sum exactly dependent columns use, and docs/accuracy.md has the figures.
"""

import numpy as np

from .._types import EPS, Bools, Floats

INPUT_ROUNDING = 4 * EPS
"""The error of a column of floats, as a share of its norm as given. One rounding moves a value by at most
eps/2 of itself, so this bounds that of a column which the user computed from others in up to 8 operations."""

FACTOR_ROUNDING = 512 * EPS
"""The error that a factorisation adds, as a share of the norm as factored. Householder QR is exact for
columns moved by c·eps of their norms, where c is at worst a multiple of rows times columns (Wilkinson). With
tiles of bounded length merged in a tree, c is far smaller in practice. The constant is well above what is
measured, and is the same for every chunking."""


def rank_noise(raw: Floats, size: Floats | float, rounded: Bools | bool = True) -> Floats:
    """Return the error that rounding may have left in each column.

    ``raw`` holds the norms of the columns as given, and ``size`` their norms as factored, which is after any
    centring. ``rounded`` is false for a column of an integer type, whose values are exact.
    """
    return np.asarray(INPUT_ROUNDING * raw * rounded + FACTOR_ROUNDING * size)


def all_true(tests: Bools) -> bool:
    """Do as ``tests.all()`` does, in a third of the time on the few values of a narrow fit."""
    return bool(np.count_nonzero(tests) == tests.size)
