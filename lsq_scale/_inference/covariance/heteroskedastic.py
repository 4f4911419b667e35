"""Covariances that allow each row its own variance: M = Σ c·(w·r)²·xᵀx.

c is 1 for HC0, n/(n - rank) for HC1, 1/(1 - h) for HC2 and 1/(1 - h)² for HC3, with h the row's leverage.
So M is the Gram matrix of X under other weights, and takes the same kernel as the fit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._backends import backend_of
from ..._errors import AccuracyWarning, RankWarning, warn
from ..._messages import Keyword, Message
from ..._model.covariance import Covariance, noise_scale, residual_df
from ..._model.estimate import Estimate
from ..._types import Array, Floats
from ..products import Products
from ..residuals import ResidualModel, ResidualRows
from .base import Sandwich


@dataclass(frozen=True)
class Meat:
    products: tuple[Products, ...]
    """M for each target."""
    unit_leverage_rows: Floats
    """√w·u of each row of leverage 1. There are at most as many as parameters."""
    least_gap: float
    """The least 1 - h among the other rows."""

    def __add__(self, other: Meat) -> Meat:
        return Meat(
            products=tuple(a + b for a, b in zip(self.products, other.products, strict=True)),
            unit_leverage_rows=np.vstack([self.unit_leverage_rows, other.unit_leverage_rows]),
            least_gap=min(self.least_gap, other.least_gap),
        )


@dataclass(frozen=True)
class Heteroskedastic(Sandwich[Meat]):
    names = ("HC0", "HC1", "HC2", "HC3")

    def reduce(self, model: ResidualModel, rows: ResidualRows, squared: bool) -> Meat:
        block, scores = rows.block, rows.scores()
        weights = scores * scores
        unit_leverage_rows = np.zeros((0, model.inverse_factor.shape[1]))
        least_gap = 1.0
        if self.kind in ("HC2", "HC3"):
            gaps, least_gap, unit_leverage_rows = _gaps(model, rows)
            weights /= (gaps if self.kind == "HC2" else gaps * gaps)[:, None]
        shift = model.shift(block)
        products = [Products.of(block.with_targets(w=weights[:, t]), shift, squared) for t in range(block.k)]
        return Meat(tuple(products), unit_leverage_rows, least_gap)

    def finish(self, model: ResidualModel, sums: Meat, estimate: Estimate) -> Covariance:
        G, n = model.inverse_factor, estimate.moments.n
        factor = np.stack([G @ products.triangle(G).T for products in sums.products])
        factor /= np.sqrt(model.mean_weight)
        df = residual_df(estimate)
        directions = None
        if (count := len(sums.unit_leverage_rows)) and df > 0 and estimate.root is not None:
            directions = estimate.root @ sums.unit_leverage_rows.T
            rows = "1 row has" if count == 1 else f"{count:,} rows have"
            warn(
                f"{rows} leverage 1, as the only row of a category does. {self.kind} cannot estimate the "
                "variance of such a row, so the coefficients that rest on it have NaN standard errors. "
                "Merge rare categories, or leave those rows out.",
                RankWarning,
            )
        if sums.least_gap < min(1e8 * model.leverage_error, 1e-3):
            digits = int(np.log10(sums.least_gap / model.leverage_error))
            warn(
                Message(
                    f"A row's leverage is within {sums.least_gap:.0e} of 1, so the {self.kind} standard "
                    f"errors may have only {digits} correct digits. Check the data for a wild value, or use ",
                    Keyword("cov", "HC1"),
                    ".",
                ),
                AccuracyWarning,
            )
        # The model's residuals are in units of √(rss/n); s in its place makes HC0 into HC1.
        scale = noise_scale(estimate) * (1.0 if self.kind == "HC1" else np.sqrt(df / n))
        return Covariance(self.kind, factor, scale, df, None, directions)


def _gaps(model: ResidualModel, rows: ResidualRows) -> tuple[Array, float, Floats]:
    """Return 1 - h, with infinity where it is zero; the least of that; and √w·u of the rows where it is."""
    block = rows.block.with_targets(w=rows.w)
    backend, G, shift = backend_of(block), model.inverse_factor, model.shift(block)
    xp = backend.xp
    leverages = backend.squared_norms(block, shift, G)
    gaps = 1.0 - (leverages if rows.w is None else leverages * rows.w)
    least = float(xp.min(gaps))
    zero = min(256 * model.leverage_error, 1e-3)
    if not least <= zero:
        return gaps, least, np.zeros((0, G.shape[1]))
    found = backend.select(block, xp.astype(xp.nonzero(gaps <= zero)[0], xp.int32))
    u = backend.predict(found, shift, G)
    u = backend.to_host(u if found.w is None else u * xp.sqrt(found.w)[:, None])
    gaps = xp.where(gaps <= zero, xp.full_like(gaps, xp.inf), gaps)
    return gaps, float(xp.min(gaps)), u
