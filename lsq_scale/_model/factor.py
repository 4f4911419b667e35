"""The triangular factor of the centred columns: all that a direct method needs of the data."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._messages import Message, Remedy
from .._numerics.double import Double, two_sum
from .._numerics.lapack import back_substitute, merged_triangles, triangular
from .._numerics.matmul import exact_matmul
from .._numerics.norms import norms
from .._numerics.tolerances import FACTOR_ROUNDING
from .._types import Floats, Ints
from .moments import Moments

_MAX_JOINT_TARGETS = 64
_FEW_COLUMNS = 64  # up to which a merge gains little from the zeros of its triangles
_CLOSE = 1e-5  # of y: a residual whose squares QR may leave without 9 digits
_RANGE = 1e100  # of the norms, within which double-double products are safe

MAX_SIDE = 20_000
"""Of the square matrices that a direct method holds: p × p, or for wide data n × n."""


def check_width(p: int, n: int | None = None) -> None:
    """Refuse a factor that is too large. Give n where it will have no more rows than the data."""
    if p > MAX_SIDE and (n is None or n > MAX_SIDE):
        raise ValueError(
            Message(
                f"X has {p:,} columns, and this method takes at most {MAX_SIDE:,}, since it holds a p × p "
                f"matrix. ols and ridge take any number on at most {MAX_SIDE:,} rows that can be read again, "
                "but not with fixed effects, nor ridge with bounds. Otherwise use ",
                Remedy.DESCENT,
                ".",
            )
        )


def has_many_targets(p: int, k: int) -> bool:
    """Tell whether the products of the targets with each other, which no fit needs, would cost much."""
    return k > _MAX_JOINT_TARGETS and 4 * k > p


def with_residual_norms(p: int, R: Floats) -> Floats:
    """Replace the rows of a triangle past p by one row of their norms."""
    return R if len(R) <= p + 1 else np.vstack([R[:p], norms(R[p:], 0)])


@dataclass(frozen=True, kw_only=True)
class ResidualFactor:
    """The factor of X and y - X·slopes, for slopes that nearly fit y.

    It has the same least residuals as the factor of X and y. But that leaves them off by eps of y, and this
    by eps of y - X·slopes, which was computed in double-double. The other fields are those of an `RFactor`.
    """

    slopes: Floats
    mean: Double
    R: Floats
    gram_noise: Floats
    qr_noise: Floats


@dataclass(frozen=True)
class RFactor:
    """RᵀR = CᵀWC, for C the centred columns of ``[X y]``.

    With `has_many_targets`, that holds for X with each target alone, and not between two targets: row p
    has the norm of what X leaves of each, and there is no further row.

    Rounding is tracked by two vectors of column norms. Entry (i, j) of RᵀR may be off by about
    eps·gram_noise[i]·gram_noise[j], and besides, column j of C by about eps·qr_noise[j].
    """

    moments: Moments
    R: Floats
    """Upper triangular, with p + k columns and at most as many rows."""
    gram_noise: Floats
    qr_noise: Floats
    given_norms: Floats | None = None
    """Where fixed effects were taken out: the norms of X before that, which its rounding goes by."""
    known_nullity: int = 0
    """The dependencies that the data have shown to be exact, and that XᵀX has therefore not rounded."""
    residuals: ResidualFactor | None = None
    """Where y is fitted almost exactly, and the rows will not be read again."""

    @property
    def p(self) -> int:
        return len(self.moments.resolution)

    @property
    def method(self) -> str:
        return "gram" if np.count_nonzero(self.gram_noise) else "tsqr"

    @staticmethod
    def stacked(*parts: Floats) -> Floats:
        """Return the triangle of some rows."""
        return triangular(*parts)

    def compact(self, R: Floats) -> Floats:
        return with_residual_norms(self.p, R) if has_many_targets(self.p, R.shape[1] - self.p) else R

    def _merged(self, gap: Floats, R: Floats) -> Floats:
        if len(self.R) == len(gap) > _FEW_COLUMNS:
            return merged_triangles(self.R, gap, R)
        return self.stacked(gap[None], self.R, R)

    def __add__(self, other: RFactor) -> RFactor:
        moments, gap = self.moments.merge(other.moments)
        both = RFactor(
            moments=moments,
            R=self.compact(self._merged(gap, other.R)),
            gram_noise=np.hypot(self.gram_noise, other.gram_noise),
            qr_noise=np.hypot(np.hypot(self.qr_noise, other.qr_noise), gap),
        )
        slopes = both.close_slopes() if self.residuals or other.residuals else None
        if slopes is None:
            return both
        return both.with_residuals(slopes, self._less(slopes) + other._less(slopes))

    def with_residuals(self, slopes: Floats, own: RFactor) -> RFactor:
        """Keep the factor of X and y - X·slopes."""
        residuals = ResidualFactor(
            slopes=slopes, mean=own.moments.mean, R=own.R, gram_noise=own.gram_noise, qr_noise=own.qr_noise
        )
        return replace(self, residuals=residuals)

    def of_residuals(self) -> RFactor:
        """Return what `with_residuals` has kept; or else this factor, which is that for slopes of zero."""
        own = self.residuals
        if own is None:
            return self
        moments = replace(self.moments, mean=own.mean)
        return RFactor(moments=moments, R=own.R, gram_noise=own.gram_noise, qr_noise=own.qr_noise)

    def close_slopes(self) -> Floats | None:
        """Return slopes that fit the centred y, if they leave next to nothing of some target."""
        p = self.p
        size = self.centred_norms
        if self.moments.n <= p + 1 or not np.count_nonzero(norms(self.R[p:, p:], 0) < _CLOSE * size[p:]):
            return None
        if not (self.raw_norms().max() < _RANGE and size[size > 0].min() > 1 / _RANGE):
            return None
        R = np.pad(self.R[:p], ((0, max(p - len(self.R), 0)), (0, 0)))
        # A column that depends on earlier ones gets 0. In an exact fit, its equation follows from the others.
        dependent = np.flatnonzero(np.abs(R.diagonal()) <= FACTOR_ROUNDING * size[:p])
        R[dependent] = 0.0
        R[dependent, dependent] = 1.0
        with np.errstate(all="ignore"):
            slopes = back_substitute(R[:, :p], R[:, p:])
            return slopes if (norms(size[:p, None] * slopes, 0) * _CLOSE <= size[p:]).all() else None

    def _less(self, slopes: Floats) -> RFactor:
        """Return the factor of X and y - X·slopes. Its rounding goes by how far the slopes have to move."""
        factor = self.of_residuals()
        p = self.p
        step = two_sum(slopes, -self.residuals.slopes if self.residuals else 0.0)
        mean = factor.moments.mean
        mean = Double.joined(mean[:p], mean[p:] - exact_matmul(mean[None, :p], step)[0])

        def moved(noise: Floats) -> Floats:
            return np.append(noise[:p], np.hypot(noise[p:], norms(noise[:p, None] * step.hi, 0)))

        return RFactor(
            moments=replace(factor.moments, mean=mean),
            R=np.hstack([factor.R[:, :p], factor.R[:, p:] - factor.R[:, :p] @ step.hi]),
            gram_noise=moved(factor.gram_noise),
            qr_noise=moved(factor.qr_noise),
        )

    def uncentred(self) -> Floats:
        """Return the factor of the columns as they are."""
        return self.compact(self._merged(np.sqrt(self.moments.weight) * self.moments.mean.hi, self.R[:0]))

    def about(self, intercept: bool) -> Floats:
        """Return the factor that a model with or without an intercept works on."""
        return self.R if intercept else self.uncentred()

    @cached_property
    def centred_norms(self) -> Floats:
        return norms(self.R, 0)

    def raw_norms(self) -> Floats:
        """Return the norms of the columns as they are."""
        level: Floats = math.sqrt(self.moments.weight) * self.moments.mean.hi
        return np.hypot(self.centred_norms, level)

    def targets(self, kept: Ints) -> RFactor:
        """Return the factor of X with some of the targets."""
        at = np.concatenate([np.arange(self.p), self.p + kept])
        return RFactor(
            moments=self.moments.of_columns(self.moments.mean[at], slice(None)),
            R=with_residual_norms(self.p, self.R[:, at]),
            gram_noise=self.gram_noise[at],
            qr_noise=self.qr_noise[at],
            given_norms=self.given_norms,
        )

    def columns(self, kept: Ints) -> RFactor:
        """Return the factor of some columns of X, with all the targets."""
        at = np.r_[kept, self.p : self.R.shape[1]].astype(np.int64)
        moments = self.moments.of_columns(self.moments.mean[at], kept)
        return RFactor(
            moments=moments,
            R=triangular(self.R[:, at]),
            gram_noise=self.gram_noise[at],
            qr_noise=self.qr_noise[at],
            given_norms=None if self.given_norms is None else self.given_norms[kept],
        )
