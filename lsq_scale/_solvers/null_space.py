"""The solution of minimum norm in the user's units, from random vectors along which the columns cancel."""

import numpy as np
import scipy

from .._numerics.norms import norms
from .._types import Floats


def echelon(samples: Floats, blur: float) -> Floats | None:
    """Return a basis of the null space as rows, or None if the rows of ``samples`` may not span it.

    Their entries are good to within ``blur``. Those of the basis that are only noise must go: between
    columns of very different units they would decide the minimum norm.
    """
    R, order = scipy.linalg.qr(samples, mode="r", pivoting=True)
    d = int(np.count_nonzero(np.abs(R.diagonal()) > blur))
    if d in (0, len(samples)):
        return None
    inverse = np.linalg.inv(R[:d, :d])
    basis, noise = inverse @ R[:d, np.argsort(order)], blur * norms(inverse, 1)[:, None]
    return np.where(np.abs(basis) > noise, basis, 0.0) if noise.max() < 1e-3 else None


def shortened(b: Floats, null: Floats, units: Floats) -> Floats:
    """Add to each column of b the combination of the rows of ``null`` that leaves units∘b shortest."""
    tied, b = np.flatnonzero(null.any(axis=0)), b.copy()
    units = units[tied] / (np.sqrt(units[tied].min()) * np.sqrt(units[tied].max()))
    F = null[:, tied] * units
    # Eliminating on the largest entries makes FFᵀ well conditioned, and keeps unrelated groups exactly apart.
    for i in range(len(F)):
        j = np.abs(F[i]).argmax()
        row = F[i] / F[i, j]
        update = np.outer(F[:, j], row)
        F = np.where(np.abs(F - update) > 1e-10 * np.abs(update), F - update, 0.0)
        F[i] = row
    u = b[tied] * units[:, None]
    for _ in range(2):  # the first may cancel
        u -= F.T @ np.linalg.solve(F @ F.T, F @ u)
    b[tied] = u / units[:, None]
    return b
