"""Norms that cannot overflow."""

import math

import numpy as np

from .._types import Floats

_FEW = 256  # values, up to which one call of the slow but safe hypot is quickest
TINY_NORM = 1e-140  # below this norm, squares that matter may have underflowed

_POWER_STEPS = 4
_POWER_MARGIN = 2.0
"""The power method approaches a norm from below. A random start has a share of about 1/√p along the leading
vector, and s steps leave at most the root 2s of that: a half at p = 65,000."""


def norm(vector: Floats) -> float:
    """Return the Euclidean norm of a vector, also where the squares leave the range of float64."""
    return math.hypot(*vector.tolist()) if len(vector) <= _FEW else float(norms(vector[None], 1)[0])


def norms(matrix: Floats, axis: int) -> Floats:
    """Return Euclidean norms along an axis, also where the squares leave the range of float64."""
    if matrix.size <= _FEW:
        return np.asarray(np.hypot.reduce(matrix, axis=axis, initial=0.0))
    rows = matrix.T if (matrix.ndim, axis) == (2, 0) else np.moveaxis(matrix, axis, -1)
    lengths = _plain_norms(rows)
    if lengths.min() > TINY_NORM and lengths.max() < np.inf:
        return lengths
    doubtful = ~((lengths > TINY_NORM) & (lengths < np.inf))
    rows = rows[doubtful]
    size = np.abs(rows).max(axis=-1)
    lengths[doubtful] = size * _plain_norms(rows / np.where((size > 0) & (size < np.inf), size, 1.0)[:, None])
    return lengths


def _plain_norms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", rows, rows)))


def two_norm(rows: Floats, matrix: Floats) -> float:
    """Estimate the largest singular value of a matrix whose rows are to be scaled, by the power method."""
    vector = np.random.default_rng(0).standard_normal(len(matrix))
    for _ in range(_POWER_STEPS):
        image = (rows * vector / norm(vector)) @ matrix
        if not image.any():
            return 0.0
        vector = rows * (matrix @ (image / norm(image)))
    return _POWER_MARGIN * norm(vector)


def unit_columns(matrix: Floats) -> tuple[Floats, Floats]:
    """Return a matrix with its columns scaled to length 1, unless they are zero, and their lengths."""
    lengths = norms(matrix, 0)
    return matrix / np.where(lengths > 0, lengths, 1.0), lengths
