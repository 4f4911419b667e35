"""The covariance that allows any correlation within a cluster: M = Σ sᵀs, with s = Σ w·r·x over a cluster."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._backends import Block
from ..._messages import Keyword, Message
from ..._methods.choice import gram_else_qr
from ..._model.covariance import is_exact, noise_scale, residual_df
from ..._model.estimate import Estimate
from ..._numerics.norms import norm
from ..._reductions.by_key import KeyedSums, as_list, compacted, reduce_by_key
from ..._sources.dataset import Dataset, is_large
from ..._types import Floats
from ..products import Products
from ..residuals import ResidualModel, ResidualRows
from .base import Robust, Sandwich, covariance_of, least_ratio
from .lone_clusters import lone_directions


@dataclass(frozen=True)
class Clustered(Sandwich[KeyedSums]):
    """Of the kind "cluster"; or "cluster-HC0", without the small-sample correction."""

    keys = ("cluster",)

    @classmethod
    def of(cls, cov: str, keys: Collection[str]) -> Self | None:
        if "cluster" not in keys:
            return None
        if cov not in ("classical", "HC0", "HC1"):
            raise ValueError(
                Message(
                    Keyword("cov", cov),
                    " does not go with cluster. Leave cov out for the usual small-sample "
                    "correction, or pass ",
                    Keyword("cov", "HC0"),
                    " for none.",
                )
            )
        return cls("cluster-HC0" if cov == "HC0" else "cluster")

    @property
    def argument(self) -> str:
        return "cluster"

    def reduce(self, model: ResidualModel, rows: ResidualRows, squared: bool) -> KeyedSums:
        """Return sums of shape (clusters, k, 1 + p)."""
        block, scores = rows.block, rows.scores()
        key, counts = compacted(block, block.keys["cluster"])
        # The rounding of long sums of X is magnified κ times on the way to the orthonormal columns.
        exactly = model.exact_root or not model.is_well_conditioned
        sums = [
            reduce_by_key(block.with_targets(w=scores[:, t]), key, model.shift(block), exactly).hi[:, None]
            for t in range(block.k)
        ]
        return KeyedSums(key.levels, counts, sums[0] if block.k == 1 else np.concatenate(sums, axis=1))

    def finish(self, model: ResidualModel, sums: KeyedSums, estimate: Estimate, data: Dataset) -> Robust:
        n, count = estimate.moments.n, int(np.count_nonzero(sums.counts))
        if count < 2:
            raise ValueError(
                Message(
                    f"cluster has the one label {as_list(sums.occurring().levels)[0]!r}, and clustered "
                    "standard errors need at least 2 clusters; some dozens to be reliable. Without "
                    "clusters, use ",
                    Keyword("cov", "HC1"),
                    ".",
                )
            )
        G = model.inverse_factor
        triangles = [_triangle(table, G) for table in np.moveaxis(sums.sums, 1, 0)]
        lone = np.zeros((G.shape[1], 0))
        noisy = np.flatnonzero(~is_exact(estimate))
        if len(noisy):
            drift = norm((sums.sums.sum(axis=0)[noisy] @ G).ravel())
            factors = [triangles[t] for t in noisy]
            lone = lone_directions(data, model, sums.levels, factors, drift)
        # With s² = rss/(n - rank) for the model's rss/n, this is G/(G - 1)·(n - 1)/(n - rank), or 1.
        rows = count / (count - 1) * (n - 1) if self.kind == "cluster" else residual_df(estimate)
        scale = noise_scale(estimate) * np.sqrt(rows / n)
        covariance = covariance_of(self.kind, model, triangles, lone, scale, float(count - 1))
        # An error δ of the whitened coefficients moves each of G scores of size 1/√G by δ/G, with any sign.
        return Robust(
            covariance=replace(covariance, n_clusters=count),
            least_ratio=least_ratio(triangles),
            pooling=max(n**0.5 / count, 1.0),
        )


def _triangle(table: Floats, G: Floats) -> Floats:
    """Return the square R of table·G."""
    block = Block(table, table[:, :0], large=is_large(table.size))
    shift = np.zeros(block.p)
    without_ones = np.vstack([np.zeros(G.shape[1]), G])
    with np.errstate(all="ignore"):
        return gram_else_qr(
            "auto" if block.large else "tsqr",
            read=lambda method: Products.of(block, shift, squared=method == "gram").triangle(without_ones),
        )
