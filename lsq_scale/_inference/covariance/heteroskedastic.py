"""Covariances that allow each row its own variance: M = Σ c·(w·r)²·xᵀx.

c is 1 for HC0, n/(n - rank) for HC1, 1/(1 - h) for HC2 and 1/(1 - h)² for HC3, with h the row's leverage.
So M is the Gram matrix of X under other weights, and takes the same kernel as the fit.
Where w counts equal rows, w·r² takes the place of (w·r)².

A row of leverage 1 has a residual of zero whatever its error, so nothing tells the variance of what rests on
it. It makes M singular. So HC0 and HC1, which need no leverages, look for one only where M takes QR.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..._backends import backend_of
from ..._methods.choice import TooFewDigits
from ..._methods.evaluation import exact_combinations
from ..._model.covariance import noise_scale, residual_df
from ..._model.estimate import Estimate
from ..._numerics.double import Double, two_sum
from ..._numerics.norms import norms
from ..._solvers.accuracy import RSS_GOAL
from ..._sources.dataset import Dataset
from ..._types import Array, Floats
from ..products import Products
from ..residuals import ResidualModel, ResidualRows
from .base import Robust, Sandwich, covariance_of, is_regular, least_ratio

_CLOSE = 0.25  # a leverage within this of 1 is worth double-double; they add up to the rank, so few rows are
_MARGIN = 64.0  # times the inverse factor's error, within which a leverage is 1
SINGULAR = 1e-5  # a singular value of the factor of M that may be due to a row of leverage 1


@dataclass(frozen=True)
class Meat:
    products: tuple[Products, ...]
    """M for each target."""
    unit_leverage_rows: Floats
    """√w·u of each row of leverage 1, which M leaves out. There are at most as many as parameters."""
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

    @property
    def _divides(self) -> bool:
        return self.kind in ("HC2", "HC3")

    def reduce(self, model: ResidualModel, rows: ResidualRows, squared: bool) -> Meat:
        block = rows.block
        scores = rows.scores()
        weights = scores * (rows.r if model.frequency else scores)
        unit_leverage_rows = np.zeros((0, model.inverse_factor.shape[1]))
        least_gap = 1.0
        if self._divides or not squared:
            gaps, least, unit_leverage_rows = _gaps(model, rows)
            if self._divides:
                least_gap = least
                weights /= (gaps if self.kind == "HC2" else gaps * gaps)[:, None]
            elif len(unit_leverage_rows):
                weights = backend_of(block).xp.where((gaps < np.inf)[:, None], weights, 0.0)
        shift = model.shift(block)
        products = [Products.of(block.with_targets(w=weights[:, t]), shift, squared) for t in range(block.k)]
        return Meat(products=tuple(products), unit_leverage_rows=unit_leverage_rows, least_gap=least_gap)

    def finish(self, model: ResidualModel, sums: Meat, estimate: Estimate, data: Dataset) -> Robust:
        triangles = [products.triangle(model.inverse_factor) for products in sums.products]
        if sums.products[0].squared and not self._divides and not is_regular(triangles[0], SINGULAR):
            raise TooFewDigits
        df = residual_df(estimate)
        unit_leverage = sums.unit_leverage_rows.T if df > 0 else sums.unit_leverage_rows[:0].T
        # Along u, the other rows have the norm √(1 - h). So M resolves a gap that 1 - h has rounded to zero.
        along = np.max([norms(triangle @ unit_leverage, 0) for triangle in triangles], initial=0.0)
        mistaken = along > _MARGIN * model.inverse_factor_error
        # The model's residuals are in units of √(rss/n); s in its place makes HC0 into HC1.
        scale = noise_scale(estimate) * (1.0 if self.kind == "HC1" else np.sqrt(df / estimate.moments.n))
        return Robust(
            covariance=covariance_of(self.kind, model, triangles, unit_leverage, scale, df),
            least_ratio=least_ratio(triangles),
            least_gap=min(sums.least_gap, model.inverse_factor_error if mistaken else 1.0),
        )


def unit_leverage_rows(model: ResidualModel, rows: ResidualRows) -> Floats:
    """Return √w·u of each row of leverage 1."""
    return _gaps(model, rows)[-1]


def _gaps(model: ResidualModel, rows: ResidualRows) -> tuple[Array, float, Floats]:
    """Return 1 - h, with infinity where it is zero; the least of that; and √w·u of the rows where it is."""
    if model.frequency:  # Each of the equal rows has the leverage of one.
        rows = replace(rows, given=replace(rows.given, w=None), w=None)
    block = rows.block.with_targets(w=rows.w)
    backend = backend_of(block)
    xp = backend.xp
    G = model.inverse_factor
    gaps = 1.0 - model.leverages(rows)
    zero = min(_MARGIN * model.inverse_factor_error, 1e-3)
    if model.has_exact_inverse:
        gaps = _with_exact_gaps(model, rows, gaps)
        zero = min(model.inverse_factor_error / RSS_GOAL, 1e-12)
    least = float(xp.min(gaps))
    if not least <= zero:
        return gaps, least, np.zeros((0, G.shape[1]))
    found = backend.select_where(block, gaps <= zero)
    u = backend.predict(found, model.shift(block), G)
    u = backend.to_host(u if found.w is None else u * xp.sqrt(found.w)[:, None])
    gaps = xp.where(gaps <= zero, xp.inf, gaps)
    return gaps, float(xp.min(gaps)), u


def _with_exact_gaps(model: ResidualModel, rows: ResidualRows, gaps: Array) -> Array:
    """Work out again, in double-double arithmetic, those 1 - h that are small."""
    assert isinstance(model.full_inverse_factor, Double)
    backend = backend_of(rows.given)
    xp = backend.xp
    close = gaps < _CLOSE
    if not xp.any(close):
        return gaps
    found = backend.select_where(rows.given, close)
    u = exact_combinations(found, model.centre, model.full_inverse_factor)
    u = Double(np.asarray(backend.to_host(u.hi)), np.asarray(backend.to_host(u.lo)))
    weighted = u if found.w is None else u * backend.to_host(backend.as_float64(found.w))[:, None]
    leverages = (weighted * u).T.sum()
    exact = (two_sum(1.0, -leverages.hi) - leverages.lo).hi
    # The array API has no assignment by index: each row looks up the last close row up to itself.
    places = xp.clip(xp.cumulative_sum(xp.astype(close, xp.int32)) - 1, min=0)
    return xp.where(close, backend.take(backend.from_host(exact, gaps), places), gaps)
