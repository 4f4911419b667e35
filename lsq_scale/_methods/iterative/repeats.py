"""Equal rows of a sparse matrix, merged into one. They are the usual reason why wide rows are dependent.

Σw·(y - ŷ)² over equal rows is W·(ȳ - ŷ)², for their total weight and mean target, plus a part that no fit
changes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._backends import Block
from ..._numerics.double import Double, two_sum
from ..._numerics.norms import norms
from ..._types import Array, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class DistinctRows:
    X: Array
    y: Double
    w: Floats
    unexplained: Floats
    """For each target, the norm of the residuals that no fit changes."""
    lacks_empty: bool
    """Whether rows of zeros were left out, as they are without an intercept."""

    @staticmethod
    def of(rows: Block, intercept: bool) -> DistinctRows:
        X = rows.X.astype(np.float64, copy=False)
        y = rows.y
        w = np.ones(rows.n) if rows.w is None else rows.w
        images = X @ np.random.default_rng(0).random(rows.p)
        first = _first_equal(X, images)
        empty = np.zeros(rows.n, dtype=bool)
        if not (intercept or images.all()):
            empty[images == 0] = ~_differ(X[images == 0], 0)
        kept = np.flatnonzero((first == np.arange(rows.n)) & ~empty)
        if len(kept) == rows.n:
            return DistinctRows(X=X, y=Double.of(y), w=w, unexplained=np.zeros(rows.k), lacks_empty=False)

        totals = np.bincount(first, w, rows.n).astype(np.float64, copy=False)
        gaps = y - y[first]
        shares = w / totals[first]
        means = np.column_stack([np.bincount(first, shares * gap, rows.n) for gap in gaps.T])
        residuals = np.where(empty[:, None], y, gaps - means[first])
        return DistinctRows(
            X=X[kept],
            y=two_sum(y[kept], means[kept]),
            w=totals[kept],
            unexplained=norms(np.sqrt(w)[:, None] * residuals, 0),
            lacks_empty=bool(empty.any()),
        )


def _first_equal(X: Array, images: Floats) -> Ints:
    """Return for each row the first that equals it, among those with the same product with some vector."""
    _, firsts, codes = np.unique(images, return_index=True, return_inverse=True)
    first = firsts[codes]
    later = np.flatnonzero(first != np.arange(len(first)))
    if len(later):
        unlike = later[_differ(X[later], X[first[later]])]
        first[unlike] = unlike
    return first


def _differ(rows: Array, others: Array | int) -> Array:
    return np.diff((rows != others).indptr) > 0
