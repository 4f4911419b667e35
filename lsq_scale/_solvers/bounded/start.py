"""A start for the active-set method, which holds or frees only one coefficient at a time.

Block principal pivoting exchanges all that are wrong at once, and usually ends in a few rounds. It works on
AᵀA and can go in circles, so it decides the time, and never the solution.
"""

import numpy as np
import scipy

from ..._numerics.blas_threads import scipy_linalg
from ..._numerics.lapack import cholesky
from ..._types import Floats, Ints

MIN_COLUMNS = 16
"""Below so many, the active-set method needs no better start than the clipped solution."""

_MAX_ROUNDS = 16
_MAX_WIDE_ROUNDS = 64
_FREED_SHARE = 0.35  # of the room that the rows leave; with more, most of the freed columns are held again


def pivoted(H: Floats, unbounded: Floats, low: Floats, high: Floats) -> Floats:
    """Return an x within the bounds that about minimises (x - unbounded)ᵀH(x - unbounded)."""
    x = unbounded.copy()
    free = np.ones(len(x), dtype=bool)
    descent = np.zeros(len(x))
    for _ in range(_MAX_ROUNDS):
        pulled_in = ((descent > 0) & (x < high)) | ((descent < 0) & (x > low))
        wanted = np.where(free, (low <= x) & (x <= high), pulled_in)
        if np.array_equal(wanted, free):
            break
        free = wanted
        x = np.clip(x, low, high)
        if free.any():
            U = cholesky(H[np.ix_(free, free)])
            if U is None:
                break
            x[free] += scipy_linalg().cho_solve((U, False), (H @ (unbounded - x))[free], check_finite=False)
        descent = H @ (unbounded - x)
    return np.clip(x, low, high)


def nonnegative_support(A: Floats, y: Floats) -> Ints | None:
    """Propose the columns with xⱼ > 0 at the least ‖y - Ax‖ over x ≥ 0. A is wide, with unit columns."""
    columns = _pivoted_from_zero(np.ascontiguousarray(A.T), y)
    if columns is not None:
        return columns
    scipy_linalg()  # which `scipy.optimize` would load behind the limit on its threads
    try:
        return np.flatnonzero(scipy.optimize.nnls(A, y)[0])
    except RuntimeError:  # It has run out of steps.
        return None


def _pivoted_from_zero(columns: Floats, y: Floats) -> Ints | None:
    """Hold all that are negative, and free the most promising. None if that does not settle."""
    free = np.arange(0)
    x = np.zeros(0)
    H = np.zeros((0, 0))
    residual = y
    for _ in range(_MAX_WIDE_ROUNDS):
        descent = columns @ residual
        descent[free] = 0.0
        wanted = np.flatnonzero(descent > 0)
        kept = np.flatnonzero(x > 0)
        if not len(wanted) and len(kept) == len(free):
            return np.sort(free)
        count = max(int(_FREED_SHARE * (len(y) - len(kept))), 1)
        free = np.append(free[kept], wanted[np.argsort(-descent[wanted])[:count]])
        chosen = columns[free]
        old = H.take(kept, axis=0).take(kept, axis=1)
        H = np.empty((len(free), len(free)))
        H[: len(kept), : len(kept)] = old
        H[len(kept) :] = chosen[len(kept) :] @ chosen.T
        H[: len(kept), len(kept) :] = H[len(kept) :, : len(kept)].T
        U = cholesky(H) if 0 < len(free) < len(y) else None
        if U is None:
            return None
        x = scipy_linalg().cho_solve((U.T, True), chosen @ y, check_finite=False)
        residual = y - x @ chosen
    return None
