"""Norms that cannot overflow."""

import numpy as np

from .._types import Floats


def norms(matrix: Floats, axis: int) -> Floats:
    """Return Euclidean norms along an axis, also where the squares leave the range of float64."""
    if matrix.size <= 256:
        return np.asarray(np.hypot.reduce(matrix, axis=axis, initial=0.0))
    rows = np.moveaxis(matrix, axis, -1)
    plain = np.sqrt(np.einsum("...i,...i->...", rows, rows))
    if plain.min() > 1e-140 and plain.max() < np.inf:
        return np.asarray(plain)
    size = np.abs(rows).max(axis=-1)
    rows = rows / np.where(size > 0, size, 1.0)[..., None]
    return np.asarray(size * np.sqrt(np.einsum("...i,...i->...", rows, rows)))


def unit_columns(matrix: Floats) -> tuple[Floats, Floats]:
    """Return a matrix with its columns scaled to length 1, unless they are zero, and their lengths."""
    lengths = norms(matrix, 0)
    return matrix / np.where(lengths > 0, lengths, 1.0), lengths
