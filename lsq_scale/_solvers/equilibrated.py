"""A factor in the units that all solvers work in, and the way back to the user's."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._errors import coefficient_too_large
from .._model.factor import RFactor
from .._model.linear import LinearModel
from .._numerics.blas_threads import serial_blas
from .._numerics.double import Double, exponent_of, led_by, times_powers_of_two
from .._numerics.norms import norms
from .._numerics.tolerances import all_true
from .._types import EPS, Bools, Floats, Ints
from .rank import Rank, find_rank

GRAM_RESOLUTION = 8 * math.sqrt(EPS)
"""The least singular value that a Gram matrix can tell from zero, as a share of `RFactor.gram_noise`. An
error of c·eps in XᵀX hides singular values up to √(c·eps). The 8 allows for c = 64, and is calibrated."""

_UNTOUCHED = 16 * EPS
"""A constant column is shifted to exact zeros. All that reaches its Gram matrix is the rounding of the
blocks' means, a few eps of its norm. This share of that norm tells it from a column that XᵀX has rounded."""


@dataclass(frozen=True)
class EquilibratedFactor:
    """A factor with column j in units of ``2**exponent[j]``, so that no product leaves the range.

    In these units a column has a norm between ½ and 1 together with its penalty, unless it is all but
    constant. Powers of two change no digit.
    """

    factor: RFactor
    intercept: bool
    p: int
    exponent: Ints
    R: Floats
    """Centred if there is an intercept."""
    norms: Floats
    """Of the columns of R."""
    raw: Floats
    """The norms of the columns of X before centring."""
    mean: Double
    """The centre: zero without an intercept."""
    gram_noise: Floats
    qr_noise: Floats
    penalty: Floats | None
    """The diagonal of Λ in ‖y - Xb‖² + ‖Λb‖²."""

    @staticmethod
    def of(factor: RFactor, intercept: bool, penalty: Floats | None = None) -> EquilibratedFactor:
        """Scale a factor, and a penalty that is in the user's units."""
        p = factor.p
        R = factor.about(intercept)
        raw = factor.raw_norms()
        lengths = factor.centred_norms if intercept else norms(R, 0)
        size = np.maximum(lengths, EPS * raw)
        if penalty is not None:
            size[:p] = np.maximum(np.hypot(lengths[:p], penalty), size[:p])
        exponent = exponent_of(size)
        down = -exponent
        # Undoing the centring is one more QR step, on the columns as they are.
        qr_noise = factor.qr_noise if intercept else np.hypot(factor.qr_noise, raw)
        return EquilibratedFactor(
            factor=factor,
            intercept=intercept,
            p=p,
            exponent=exponent,
            R=times_powers_of_two(R, down),
            norms=np.ldexp(lengths, down),
            raw=np.ldexp(raw[:p] if factor.given_norms is None else factor.given_norms, down[:p]),
            mean=factor.moments.mean.ldexp(down) if intercept else Double.of(np.zeros(len(raw))),
            gram_noise=np.ldexp(factor.gram_noise, down),
            qr_noise=np.ldexp(qr_noise, down),
            penalty=None if penalty is None else np.ldexp(penalty, down[:p]),
        )

    @property
    def X(self) -> Floats:
        """With `y`, a small problem that has the residual norms of the data: ‖y - Xb‖ for every b."""
        return self.R[:, : self.p]

    @property
    def y(self) -> Floats:
        return self.R[:, self.p :]

    def rank_noise(self) -> Floats:
        """Return the noise that decides the rank of X. A direction that XᵀX has lost counts as missing."""
        noise = self.factor.moments.rank_noise(self.raw, self.norms[: self.p])
        return noise + GRAM_RESOLUTION * self.gram_noise[: self.p]

    def rounded_by_gram(self) -> Bools:
        """Return the columns of X that a rounded product has touched. No dependence of theirs is certain."""
        return self.gram_noise[: self.p] > _UNTOUCHED * self.raw

    def rank_finder(self) -> Callable[[], Rank | None]:
        """Return a function for the rank of X, without the penalty, which gives None if XᵀX cannot tell.

        It holds no more than it needs.
        """
        X = self.X.copy() if self.R.shape[1] > 2 * self.p else self.X
        most = self.factor.moments.n - self.intercept
        return partial(
            _certain_rank, X, self.norms[: self.p], self.rank_noise(), self.rounded_by_gram(), most
        )

    def with_level(self, slopes: Floats) -> Double:
        """Complete slopes to the coefficients of a `LinearModel` that passes through the means.

        That model is shifted by ``mean.hi``, so its constant term makes up for ``mean.lo``.
        """
        level = self.mean.lo[self.p :] - self.mean.lo[: self.p].dot(slopes)
        return Double.of(led_by(level, slopes))

    def rss(self, slopes: Floats) -> Floats:
        residual = self.y - self.X @ slopes
        return np.asarray(np.vecdot(residual.T, residual.T))

    def fitted_norms(self, slopes: Floats) -> Floats:
        """Return ‖Xb‖ for each target."""
        return norms(self.X @ slopes, 0)

    def coef_exponent(self) -> Ints:
        """Return the power of two that takes each coefficient to the user's units, of shape (1 + p, k)."""
        return np.asarray(self.exponent[self.p :] - led_by(0, self.exponent[: self.p])[:, None])

    def in_user_units(self, slopes: Floats) -> Floats:
        return np.ldexp(slopes, self.coef_exponent()[1:])

    def linear_model(self, coef: Double) -> LinearModel:
        """Convert the constant term and the slopes to the user's units."""
        with np.errstate(over="ignore"):
            coef = coef.ldexp(self.coef_exponent())
        if not all_true(np.isfinite(coef.hi)):
            raise coefficient_too_large()
        return LinearModel(shift=np.ldexp(self.mean.hi, self.exponent), coef=coef)


def _certain_rank(R: Floats, size: Floats, noise: Floats, rounded: Bools, most: int) -> Rank | None:
    with serial_blas():
        rank = find_rank(R, size, noise)
    return None if len(rank.independent) < most and rounded[rank.unidentified()].any() else rank
