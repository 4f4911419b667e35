"""Correcting the combination T, by which some columns give the others, from the data's own products.

T comes from the factor with an error of κ·eps, for the κ of the independent columns. No residual of y shows
that error, but it decides the solution of minimum norm. Each column of T solves a least-squares problem of
its own, so it is refined as any other solution is. A share
that is small beside the others needs T beyond float64.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._numerics.double import Double
from .._numerics.lapack import back_substitute, forward_substitute, triangular
from .._numerics.norms import norms
from .._numerics.tolerances import FACTOR_ROUNDING
from .._types import EPS, Floats
from .accuracy import GOAL, PASS_ROUNDOFF
from .minimum_norm import excess
from .system import TriangularSystem

_MAX_STEPS = 4
_FINE = 1e-26  # the error of T that leaves 11 digits to a share of eps beside the others
_MARGIN = 512.0  # times its error, within which an entry is zero
_EXACT = 1e-3  # of a residual's squares; a dependence that holds only up to rounding keeps more after a step


def is_rough(system: TriangularSystem) -> bool:
    """Tell whether an entry of T may be too far off for the promised digits."""
    T = system.rank.combination
    if not T.any() or system.scaled.factor.method != "tsqr":
        return False
    return bool((_errors(system) > GOAL / 10 * np.abs(T))[T != 0].any())


def share_errors(system: TriangularSystem, slopes: Floats) -> Floats:
    """Return how far the errors of T, and rounding, may have moved slopes from the shortest ones."""
    T = system.rank.combination
    signs = np.random.default_rng(0).uniform(-2.0, 2.0, (2, *T.shape))
    moves = (off_shortest(system, _errors(system) * (T != 0) * each, Double.of(slopes)) for each in signs)
    return np.hypot(*moves)


def off_shortest(system: TriangularSystem, low: Floats, slopes: Double) -> Floats:
    """Return the `excess` of some slopes, given the low part of T."""
    return excess(system.rank, low, system.scaled.exponent[: system.scaled.p], slopes, FACTOR_ROUNDING)


def with_exact_dependence(
    system: TriangularSystem, contraction: float, read: Callable[[Double], Double]
) -> tuple[TriangularSystem, Floats]:
    """Solve again for the corrected T, and give its low part too.

    ``read`` multiplies by AᵀWA, for A = [1, X - mean.hi].
    """
    scaled = system.scaled
    rank = system.rank
    R = triangular(scaled.X[:, rank.independent])
    remainder = scaled.mean.lo[: scaled.p]
    null = Double.of(np.zeros((1 + scaled.p, len(rank.dependent))))
    null.hi[1 + rank.dependent] = np.eye(len(rank.dependent))
    null.hi[1 + rank.independent] = -rank.combination
    null.hi[0] = -remainder @ null.hi[1:]

    errors = _errors(system)
    floor = errors * PASS_ROUNDOFF[-1] / EPS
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
        errors = np.maximum(errors * contraction, floor)
        if (errors <= np.maximum(floor, _FINE)).all() or not is_exact.any():
            break
    T = -null[1 + rank.independent]
    is_real = np.abs(T.hi) > _MARGIN * errors
    combination = np.where(is_exact, T.hi * is_real, rank.combination)
    return system.with_rank(replace(rank, combination=combination)), T.lo * (is_real & is_exact)


def _errors(system: TriangularSystem) -> Floats:
    """`Rank.uncertainty` allows for the whole noise of the rank rule, and QR leaves about eps."""
    scaled = system.scaled
    dependent = system.rank.dependent
    share = EPS * scaled.norms[dependent] / scaled.rank_noise()[dependent]
    return np.asarray(system.rank.uncertainty * share)
