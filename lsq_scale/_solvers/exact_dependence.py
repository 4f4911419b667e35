"""Correcting the combination T, by which some columns give the others, from the data's own products.

T comes from the factor with an error of κ·eps, for the κ of the independent columns. No residual of y shows
that error, but it decides the solution of minimum norm. Each column of T solves a least-squares problem of
its own, so it is refined as any other solution is.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._numerics.double import Double
from .._numerics.lapack import back_substitute, forward_substitute, triangular
from .._numerics.norms import norms
from .._types import EPS, Floats
from .accuracy import GOAL
from .system import TriangularSystem

_MAX_STEPS = 4
_MARGIN = 512.0  # times its error, within which an entry is zero
_EXACT = 1e-3  # of a residual's squares; a dependence that holds only up to rounding keeps more after a step


def is_rough(system: TriangularSystem) -> bool:
    """Tell whether an entry of T may be too far off for the promised digits."""
    T = system.rank.combination
    if not T.any() or system.scaled.factor.method != "tsqr":
        return False
    return bool((_errors(system) > GOAL / 10 * np.abs(T))[T != 0].any())


def with_exact_dependence(
    system: TriangularSystem, contraction: float, read: Callable[[Double], Double]
) -> TriangularSystem:
    """Solve again, for the corrected T. ``read`` multiplies by AᵀWA, for A = [1, X - mean.hi]."""
    scaled = system.scaled
    rank = system.rank
    R = triangular(scaled.X[:, rank.independent])
    remainder = scaled.mean.lo[: scaled.p]
    null = Double.of(np.zeros((1 + scaled.p, len(rank.dependent))))
    null.hi[1 + rank.dependent] = np.eye(len(rank.dependent))
    null.hi[1 + rank.independent] = -rank.combination
    null.hi[0] = -remainder @ null.hi[1:]

    errors = _errors(system)
    is_exact = np.ones(len(rank.dependent), dtype=bool)
    for count in range(_MAX_STEPS):
        products = read(null)
        total = products.hi[0] * scaled.intercept
        whitened = forward_substitute(R, (products.hi[1:] - remainder[:, None] * total)[rank.independent])
        step = np.zeros(null.hi.shape)
        step[1 + rank.independent] = back_substitute(R, whitened)
        step[0] = total / scaled.factor.moments.weight - remainder @ step[1:]
        if not count:
            squares = (null * products).sum().hi - total**2 / scaled.factor.moments.weight
            is_exact = squares - norms(whitened, 0) ** 2 <= max(_EXACT, 4 * contraction) * squares
        null -= step
        errors = errors * max(contraction, EPS)
        if errors.max() <= EPS or not is_exact.any():
            break
    T = -null.hi[1 + rank.independent]
    T[np.abs(T) <= _MARGIN * errors] = 0.0
    return system.with_rank(replace(rank, combination=np.where(is_exact, T, rank.combination)))


def _errors(system: TriangularSystem) -> Floats:
    """`Rank.uncertainty` allows for the whole noise of the rank rule, and QR leaves about eps."""
    scaled = system.scaled
    dependent = system.rank.dependent
    share = EPS * scaled.norms[dependent] / scaled.rank_noise()[dependent]
    return np.asarray(system.rank.uncertainty * share)
