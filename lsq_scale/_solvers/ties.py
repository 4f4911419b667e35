"""Choosing among the many solutions that the lasso can have when its columns are dependent."""

import numpy as np
import scipy

from .._numerics.norms import norms
from .._types import EPS, Bools, Floats
from .accuracy import GOAL
from .rank import find_rank


def shortest_solution(A: Floats, noise: Floats, slope: Floats, b: Floats) -> tuple[Floats, Bools]:
    """Return the solution b + null·θ of minimum norm, and the columns that the null space of A can move.

    The norm is that of the penalties x = slope∘b, which must stay at zero or above.
    """
    rank = find_rank(A, noise)
    null = np.zeros((len(b), len(rank.dependent)))
    null[rank.independent], null[rank.dependent] = -rank.combination, np.eye(len(rank.dependent))
    null *= slope[:, None]
    # A direction leads to other solutions only if it leaves the penalty as it is.
    null = null[:, np.abs(null.sum(axis=0)) < np.sqrt(EPS) * np.abs(null).sum(axis=0)]
    moves = np.asarray(null.any(axis=1))
    if not b[moves].any():
        return b, np.zeros_like(moves)
    null, x = null[moves] / norms(null, 0), (slope * b)[moves]
    # Unlike QR, this keeps unrelated groups of columns, in whatever units, exactly apart.
    null = scipy.linalg.solve_triangular(np.linalg.cholesky(null.T @ null), null.T, lower=True).T
    unit, x = x.max(), x - null @ (x @ null)
    if (x < 0).any():
        # min ‖θ‖ subject to null·θ ≥ -x, by its dual (Lawson and Hanson's least distance programming).
        dual, last = np.vstack([null.T, -x / unit - 16 * EPS]), np.eye(null.shape[1] + 1)[-1]
        binding = scipy.optimize.nnls(dual, last)[0]
        miss = dual @ binding - last
        x = x + null @ miss[:-1] * unit / max(-miss[-1], EPS)
        x[(binding > 0) | (x < 64 * EPS * unit)] = 0.0
    shortest = b.copy()
    shortest[moves] = x / slope[moves] + 0.0
    same_fit = np.linalg.norm(A @ (shortest - b)) <= GOAL * np.abs(b).max()
    return shortest if same_fit else b, moves
