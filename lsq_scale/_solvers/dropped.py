"""Ridge regression along the directions that the rule for the rank counts as zero.

A path from plain least squares lacks them. But where X leaves δ of such a direction, ridge fits a share
δ²/α of y along it. And the directions are known only to κ·eps, which moves the shares of dependent columns.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._errors import RankWarning, warn
from .._numerics.lapack import invert
from .._numerics.norms import norm
from .._types import Bools, Floats
from .accuracy import RSS_GOAL
from .system import TriangularSystem

_MARGIN = 16.0  # times the squared noise. A step leaves δ²/α of the error, which then is small.


@dataclass(frozen=True, kw_only=True)
class DroppedDirections:
    slopes: Floats
    """C, in scaled units, with XC ≈ 0. For the penalty α‖Sb‖², the columns of SC are orthonormal."""
    penalised: Floats
    """SC."""
    length: float
    """‖XC‖, with the rounding of the factor."""
    noise: float
    """What the rule for the rank allows for that."""

    @staticmethod
    @np.errstate(all="ignore")
    def of(system: TriangularSystem, scales: Floats) -> DroppedDirections | None:
        """XᵀX serves only where each dependence is known to be exact."""
        scaled = system.scaled
        rank = system.rank
        p = scaled.p
        if not len(rank.dependent) or scaled.factor.method != "tsqr":
            return None
        null = np.zeros((p, len(rank.dependent)))
        null[rank.independent] = -rank.combination
        null[rank.dependent] = np.eye(len(rank.dependent))
        Q, T = np.linalg.qr(np.ldexp(scales, -scaled.exponent[:p])[:, None] * null)
        if not (np.isfinite(T).all() and T.diagonal().all()):
            return None
        C = null @ invert(T)
        return DroppedDirections(
            slopes=C,
            penalised=Q,
            length=norm((scaled.X @ C).ravel()),
            noise=norm((scaled.rank_noise()[:, None] * C).ravel()),
        )

    def are_held(self, alphas: Floats) -> Bools:
        """Tell which penalties stand clear of the noise. Under the others, the rule for the rank decides."""
        return np.sqrt(alphas / _MARGIN) > self.noise

    def share(self, alphas: Floats) -> float:
        """Return the largest δ²/α, up to 1. At α = 0 the rule for the rank holds, as in least squares."""
        alpha = alphas[alphas > 0].min(initial=np.inf)
        return float(min(self.length / np.sqrt(alpha), 1.0) ** 2)

    def steps(self, alphas: Floats, products: Floats, shrunk: Floats) -> Floats:
        """Return Newton's steps along C, given XᵀWr and √α·Sb. There the curvature is α."""
        held = self.are_held(alphas)
        root = np.sqrt(alphas[held])[:, None, None]
        steps = np.zeros_like(products)
        descent = self.slopes.T @ products[held] / root - self.penalised.T @ shrunk[held]
        steps[held] = self.slopes @ (descent / root)
        return steps

    def warn(self, alpha: float) -> None:
        alphas = np.array([alpha])
        if self.share(alphas[~self.are_held(alphas)]) > RSS_GOAL:
            warn(
                "Some columns depend on each other, in all rows or in a training set, and the smallest "
                "alphas are lost in their rounding. For those alphas they get the solution of minimum norm.",
                RankWarning,
            )
