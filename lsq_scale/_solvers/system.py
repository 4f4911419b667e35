"""The least-squares problem min ‖y - Xb‖² + ‖Λb‖², factored and solved from the triangular factor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from .._errors import coefficient_too_large
from .._model.estimate import Estimate
from .._model.factor import RFactor
from .._model.linear import LinearModel
from .._numerics.double import Double, exponent_of, led_by
from .._numerics.lapack import triangular
from .._numerics.norms import norms
from .._types import EPS, Bools, Floats, Ints
from .rank import Rank, find_rank, invert, minimum_norm_map


@dataclass(frozen=True)
class EquilibratedFactor:
    """A factor with column j in units of ``2**exponent[j]``, so that no product leaves the range."""

    factor: RFactor
    intercept: bool
    exponent: Ints
    R: Floats
    """Centred if there is an intercept."""
    mean: Double
    """The centre: zero without an intercept."""
    gram_noise: Floats
    qr_noise: Floats
    raw: Floats
    """The norms of the columns of X before centring."""

    @staticmethod
    def of(factor: RFactor, intercept: bool, penalty: Floats | None = None) -> EquilibratedFactor:
        R, raw, p = factor.about(intercept), factor.raw_norms(), factor.p
        size = norms(R, 0)
        qr_noise = factor.qr_noise if intercept else np.hypot(factor.qr_noise, raw)
        if penalty is not None:
            size[:p] = np.hypot(size[:p], penalty)
        exponent = exponent_of(np.maximum(size, EPS * raw))
        mean = factor.moments.mean.ldexp(-exponent) if intercept else Double.of(np.zeros_like(raw))
        R, gram_noise, qr_noise, raw = (np.ldexp(a, -exponent) for a in (R, factor.gram_noise, qr_noise, raw))
        return EquilibratedFactor(factor, intercept, exponent, R, mean, gram_noise, qr_noise, raw[:p])

    @property
    def p(self) -> int:
        return self.factor.p

    def rank(self) -> Rank:
        """Return the rank of X. From a Gram matrix, a direction that squaring has lost counts as missing."""
        X = self.R[:, : self.p]
        noise = self.factor.moments.rank_noise(self.raw, norms(X, 0))
        return find_rank(X, noise + 8 * np.sqrt(EPS) * self.gram_noise[: self.p])

    def with_level(self, slopes: Floats) -> Double:
        """Complete slopes to the coefficients of a `LinearModel` that passes through the means."""
        level = self.mean.lo[self.p :] - self.mean.lo[: self.p] @ slopes
        return Double.of(led_by(level, slopes))

    def rss(self, slopes: Floats) -> Floats:
        residual = self.R[:, self.p :] - self.R[:, : self.p] @ slopes
        return np.asarray((residual * residual).sum(axis=0))

    def in_user_units(self, slopes: Floats) -> Floats:
        return np.asarray(np.ldexp(slopes, self.exponent[self.p :] - self.exponent[: self.p, None]))

    def estimate(self, coef: Double, rss: Floats, model_df: float, rank: Rank) -> Estimate:
        """Convert a solution to the user's units."""
        p, targets = self.p, self.exponent[self.p :]
        with np.errstate(over="ignore"):
            coef = coef.ldexp(targets - led_by(0, self.exponent[:p])[:, None])
        if not np.isfinite(coef.hi).all():
            raise coefficient_too_large()
        return Estimate(
            LinearModel(np.ldexp(self.mean.hi, self.exponent), coef),
            self.factor.moments,
            self.intercept,
            self.factor.method,
            np.ldexp(np.sqrt(rss), targets),
            np.ldexp(norms(self.R[:, p:], 0), targets),
            model_df + self.intercept,
            len(rank.independent),
            rank.condition,
        )


@dataclass(frozen=True)
class TriangularSystem:
    """The factored problem and its first solution, in scaled units."""

    scaled: EquilibratedFactor
    penalty: Floats | None
    """The diagonal of Λ."""
    rank: Rank
    """Of X stacked on Λ."""
    root: Floats
    """G, of shape (p, rank), with GGᵀ the inverse of XᵀWX + Λ², or its minimum-norm pseudo-inverse."""
    coef: Double
    rss: Floats

    @staticmethod
    def of(factor: RFactor, intercept: bool, penalty: Floats | None = None) -> TriangularSystem:
        scaled, p = EquilibratedFactor.of(factor, intercept, penalty), factor.p
        if penalty is None:
            A, rank = scaled.R, scaled.rank()
        else:
            penalty = np.ldexp(penalty, -scaled.exponent[:p])
            A = _penalised(scaled.R, penalty)
            rank = find_rank(A[:, :p], factor.moments.rank_noise(scaled.raw, norms(A[:, :p], 0)))
        r = len(rank.independent)
        if r < p:
            A = triangular(A[:, np.r_[rank.independent, p : A.shape[1]]])
        root, slopes = invert(A[:r, :r]), scipy.linalg.blas.dtrsm(1.0, A[:r, :r], A[:r, r:])
        if r < p:
            shortest = minimum_norm_map(rank, scaled.exponent[:p])
            root, slopes = shortest @ root, shortest @ slopes
        return TriangularSystem(scaled, penalty, rank, root, scaled.with_level(slopes), scaled.rss(slopes))

    def identified(self) -> Bools:
        """Tell whether the data determine the intercept, and each coefficient."""
        rank, mean = self.rank, self.scaled.mean.hi
        if not len(rank.dependent):
            return np.asarray(led_by(True, rank.identified(self.scaled.p)))
        # The intercept moves along a null direction unless the dependence also holds for the means.
        drift = mean[rank.dependent] - mean[rank.independent] @ rank.combination
        slack = np.abs(mean[rank.independent]) @ (rank.uncertainty * (rank.combination != 0))
        slack += 512 * EPS * (np.abs(mean[rank.dependent]) + self.scaled.factor.moments.weight**-0.5)
        return np.asarray(led_by((np.abs(drift) <= slack).all(), rank.identified(self.scaled.p)))

    def line_root(self) -> Floats:
        """Return `Estimate.root`."""
        scaled, p = self.scaled, self.scaled.p
        lead = int(scaled.intercept)
        root = np.zeros((1 + p, lead + self.root.shape[1]))
        root[0, :lead] = scaled.factor.moments.weight**-0.5
        root[0, lead:] = -scaled.mean.lo[:p] @ self.root
        root[1:, lead:] = np.ldexp(self.root, -scaled.exponent[:p, None])
        return root


def _penalised(R: Floats, penalty: Floats) -> Floats:
    """Return the factor of Λ stacked on R. With Λ on top, a huge penalty does not swamp the data."""
    width = R.shape[1]
    top = np.diag(np.r_[penalty, np.zeros(width - len(penalty))])
    return np.asarray(scipy.linalg.lapack.dtpqrt(0, min(width, 32), top, R)[0]) if len(R) else top
