"""Well-conditioned columns U in place of nearly dependent ones, with X = U·R beyond float64.

R is the pivoted triangle of a training set, taken as exact. A factor of U then has the digits that one of X
has lost, and the slopes b of X are R·b in it. A column that depends on others becomes what they leave of it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._backends import Block
from ..._numerics.blas_threads import scipy_linalg
from ..._numerics.double import Double
from ..._numerics.lapack import invert
from ..._numerics.matmul import exact_matmul
from ..._numerics.norms import norms
from ..._solvers.accuracy import RSS_GOAL
from ..._solvers.paths import stacked_matmul
from ..._solvers.solution import AssessedSolution
from ..._types import EPS, Floats, Ints
from ..evaluation import whitened

_SHORT = 1e3  # the length of a column of R⁻¹ up to which float64 multiplies it to 12 digits
WHITENED_NOISE = 4 * _SHORT * EPS
_MAX_WIDE = 1024  # columns that may outnumber the rows
_SHARE = 0.1  # of the contraction, by which the rounding of a factor moves a score. Measured: up to 0.02.
_SHARE_WITH_DEPENDENCE = 10.0  # whose combination is rounded too. Measured: up to 2.


def misfit_of(plain: AssessedSolution) -> float:
    """Return the relative error of a score that is due to the condition of the columns."""
    share = _SHARE_WITH_DEPENDENCE if len(plain.system.rank.dependent) else _SHARE
    return share * plain.accuracy.contraction


def can_whiten(plain: AssessedSolution) -> bool:
    """Very wide data has no room for a square R."""
    return max(len(plain.scaled.R), _MAX_WIDE) >= plain.scaled.p


def is_worth_whitening(plain: AssessedSolution, dropped: float = 0.0) -> bool:
    """``dropped`` is the `Path.dropped_share` of some candidates."""
    return can_whiten(plain) and max(misfit_of(plain), dropped) > RSS_GOAL


@dataclass(frozen=True, kw_only=True)
class Whitening:
    R: Floats
    """In scaled units, and with its columns in the order of X."""
    inverse: Double
    exponent: Ints
    shift: Floats
    independent: Ints
    """Of X. So many leading columns of U are more than rounding."""

    @staticmethod
    def of(plain: AssessedSolution) -> Whitening:
        scaled = plain.scaled
        p = scaled.p
        independent = plain.system.rank.independent
        rank = len(independent)
        pivots = scipy_linalg().qr(scaled.X[:, independent], mode="r", pivoting=True)[1]
        order = np.append(independent[pivots], np.setdiff1d(np.arange(p), independent))
        R = np.eye(p)
        R[:rank] = np.linalg.qr(scaled.X[:, order], mode="r")[:rank]

        inverse = Double.of(invert(R))
        inverse += inverse.hi @ (Double.of(np.eye(p)) - exact_matmul(R, inverse)).hi
        inverse.lo[:, :rank] *= np.maximum.accumulate(norms(inverse.hi[:, :rank], 0)) > _SHORT
        back = np.argsort(order)
        return Whitening(
            R=R[:, back],
            inverse=inverse[back],
            exponent=scaled.exponent[:p],
            shift=np.ldexp(scaled.mean.hi, scaled.exponent)[:p],
            independent=independent,
        )

    def columns(self, block: Block) -> Block:
        """Return a block with U in place of X."""
        G = self.inverse.ldexp(-self.exponent[:, None])
        return whitened(block, self.shift, Double.joined(Double.of(np.zeros((1, len(self.R)))), G))

    def slopes(self, of_x: Double) -> Floats:
        """Convert slopes of shape (c, p, k)."""
        return np.asarray(stacked_matmul(self.R, of_x.ldexp(self.exponent[:, None])).hi)

    def mixing(self) -> Floats:
        """Return R in the user's units."""
        return np.ldexp(self.R, self.exponent)
