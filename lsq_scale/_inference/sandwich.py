"""Covariances that allow each row its own variance: B·M·B, with B = (XᵀWX)⁻¹ and M = Σ c·(w·r)²·xᵀx.

c is 1 for HC0, n/(n - rank) for HC1, 1/(1 - h) for HC2 and 1/(1 - h)² for HC3, with h the row's leverage.
So M is the Gram matrix of X under other weights, and takes the same kernel as the fit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._backends import Block, backend_of
from .._errors import AccuracyWarning, RankWarning, warn
from .._model.covariance import Covariance, noise_scale
from .._model.estimate import Estimate
from .._types import EPS, Array, Floats
from .frame import ResidualModel
from .products import Products

KINDS = ("HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class Meat:
    products: tuple[Products, ...]
    """M for each target."""
    lone: Floats
    """√w·u of each row of leverage 1. There are at most as many as parameters."""
    least_gap: float
    """The least 1 - h among the other rows."""

    def __add__(self, other: Meat) -> Meat:
        products = tuple(a + b for a, b in zip(self.products, other.products, strict=True))
        return Meat(products, np.vstack([self.lone, other.lone]), min(self.least_gap, other.least_gap))


@dataclass(frozen=True)
class Sandwich:
    frame: ResidualModel
    kind: str
    leverage_error: float

    @staticmethod
    def of(frame: ResidualModel, kind: str, estimate: Estimate) -> Sandwich:
        return Sandwich(frame, kind, EPS * frame.condition ** (2 if estimate.method == "gram" else 1))

    def reduce(self, piece: Block, w: Array, r: Array, squared: bool) -> Meat:
        xp, scores = backend_of(piece.X).xp, w * r
        lone, least_gap = np.zeros((0, self.frame.root.shape[1])), 1.0
        if self.kind in ("HC2", "HC3"):
            gap, lone = self._gaps(piece)
            scores, least_gap = scores / (xp.sqrt(gap) if self.kind == "HC2" else gap), float(xp.min(gap))
        blocks = (Block(piece.X, r[:, :0], scores[:, t] ** 2) for t in range(piece.k))
        shift = self.frame.shift(piece)
        return Meat(tuple(Products.of(block, shift, squared) for block in blocks), lone, least_gap)

    def _gaps(self, piece: Block) -> tuple[Array, Floats]:
        """Return 1 - h of shape (n, 1), with infinity where it is zero, and √w·u of those rows."""
        backend = backend_of(piece.X)
        xp, root = backend.xp, backend.from_host(self.frame.root, piece.y)
        zero, gaps, lone = min(256 * self.leverage_error, 1e-3), [], [np.zeros((0, root.shape[1]))]
        for tile in backend.tiles(piece):
            u, w = self.frame.centred(tile) @ root[1:, :] + root[0, :], self.frame.weights(tile)
            gap = 1.0 - w * xp.vecdot(u, u)[:, None]
            if float(xp.min(gap)) <= zero:
                rows = np.flatnonzero(backend.to_host(gap) <= zero)
                lone.append(backend.to_host(backend.take(u * xp.sqrt(w), rows)))
                gap = xp.where(gap <= zero, xp.full_like(gap, xp.inf), gap)
            gaps.append(gap)
        return xp.concat(gaps), np.vstack(lone)

    def covariance(self, meat: Meat, estimate: Estimate) -> Covariance:
        G, n = self.frame.root, estimate.moments.n
        root = np.stack([G @ products.triangle(G).T for products in meat.products])
        root /= np.sqrt(self.frame.mean_weight)
        df, blind = n - estimate.model_df, None
        if len(meat.lone) and df > 0 and estimate.root is not None:
            blind = estimate.root @ meat.lone.T
            rows = "1 row has" if len(meat.lone) == 1 else f"{len(meat.lone):,} rows have"
            warn(
                f"{rows} leverage 1, as the only row of a category does. {self.kind} cannot estimate the "
                "variance of such a row, so the coefficients that rest on it have NaN standard errors. "
                "Merge rare categories, or leave those rows out.",
                RankWarning,
            )
        if meat.least_gap < min(1e8 * self.leverage_error, 1e-3):
            digits = int(np.log10(meat.least_gap / self.leverage_error))
            warn(
                f"A row's leverage is within {meat.least_gap:.0e} of 1, so the {self.kind} standard errors "
                f'may have only {digits} correct digits. Check the data for a wild value, or use cov="HC1".',
                AccuracyWarning,
            )
        # The frame's residuals are in units of √(rss/n); s in its place makes HC0 into HC1.
        scale = noise_scale(estimate) * (1.0 if self.kind == "HC1" else np.sqrt(df / n))
        return Covariance(self.kind, root, scale, df, blind=blind)
