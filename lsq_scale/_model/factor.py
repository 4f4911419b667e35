"""The triangular factor of the centred columns: all that a direct method needs of the data."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._numerics.lapack import triangular
from .._numerics.norms import norms
from .._types import Floats, Ints
from .moments import Moments


@dataclass(frozen=True)
class RFactor:
    """RᵀR = CᵀWC, for C the centred columns of ``[X y]``.

    Rounding is tracked by two vectors of column norms. Entry (i, j) of RᵀR may be off by about
    eps·gram_noise[i]·gram_noise[j], and besides, column j of C by about eps·qr_noise[j].
    """

    moments: Moments
    R: Floats
    """Upper triangular, with p + k columns and at most as many rows."""
    gram_noise: Floats
    qr_noise: Floats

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

    def __add__(self, other: RFactor) -> RFactor:
        moments, gap = self.moments.merge(other.moments)
        return RFactor(
            moments=moments,
            R=self.stacked(gap[None], self.R, other.R),
            gram_noise=np.hypot(self.gram_noise, other.gram_noise),
            qr_noise=np.hypot(np.hypot(self.qr_noise, other.qr_noise), gap),
        )

    def uncentred(self) -> Floats:
        """Return the factor of the columns as they are."""
        return self.stacked(np.sqrt(self.moments.weight) * self.moments.mean.hi[None], self.R)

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

    def columns(self, kept: Ints) -> RFactor:
        """Return the factor of some columns of X, with all the targets."""
        at = np.r_[kept, self.p : self.R.shape[1]].astype(np.int64)
        moments = replace(self.moments, mean=self.moments.mean[at], resolution=self.moments.resolution[kept])
        return RFactor(
            moments=moments,
            R=triangular(self.R[:, at]),
            gram_noise=self.gram_noise[at],
            qr_noise=self.qr_noise[at],
        )
