"""The covariance that allows any correlation within a cluster: M = Σ sᵀs, with s = Σ w·r·x over a cluster."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Self

import numpy as np

from ..._backends import Block, Key
from ..._messages import Keyword, Message
from ..._methods.choice import gram_else_qr
from ..._model.covariance import is_exact, noise_scale, residual_df
from ..._model.estimate import Estimate
from ..._numerics.norms import norm
from ..._reductions.by_key import as_list, reduce_by_key
from ..._reductions.keyed_sums import WaitingSums
from ..._sources.dataset import Dataset, is_large
from ..._types import Floats, Labels
from ..products import Products
from ..residuals import ResidualModel, ResidualRows
from .base import Request, Robust, Sandwich, covariance_of, least_ratio
from .unit_leverage import unit_leverage_directions


@dataclass(frozen=True)
class Clustered(Sandwich[WaitingSums]):
    """Of the kind "cluster"; or "cluster-HC0", without the small-sample correction."""

    @classmethod
    def of(cls, request: Request) -> Self | None:
        return cls(cluster_kind(request.cov), keys=request.clusters) if len(request.clusters) == 1 else None

    @property
    def argument(self) -> str:
        return Message(Keyword("cluster"))

    @property
    def groups(self) -> tuple[str, ...]:
        return self.keys

    def reduce(self, model: ResidualModel, rows: ResidualRows, squared: bool) -> WaitingSums:
        return keyed_scores(model, rows, self.keys)

    def finish(self, model: ResidualModel, sums: WaitingSums, estimate: Estimate, data: Dataset) -> Robust:
        name = self.keys[0]
        total = sums.total()
        labels = total.levels
        check_count(name, labels)
        triangles = triangles_of(model, [total.sums])
        unit_leverage = single_cluster_directions(data, model, estimate, name, labels, total.sums, triangles)
        return clustered(
            self.kind, model, estimate, triangles, unit_leverage, len(labels), nested_rank(data, self.keys)
        )


def cluster_kind(cov: str) -> str:
    if cov not in ("classical", "HC0", "HC1"):
        raise ValueError(
            Message(
                Keyword("cov", cov),
                " does not go with cluster. Leave cov out for the usual small-sample correction, or pass ",
                Keyword("cov", "HC0"),
                " for none.",
            )
        )
    return "cluster-HC0" if cov == "HC0" else "cluster"


def keyed_scores(model: ResidualModel, rows: ResidualRows, names: tuple[str, ...]) -> WaitingSums:
    """Return the `_score_sums` of the combination of some keys, by label."""
    return WaitingSums.of(rows.block, names, partial(_score_sums, model, rows))


def _score_sums(model: ResidualModel, rows: ResidualRows, key: Key) -> Floats:
    """Return Σ w·r·[1, x - shift] for each level of a key, of shape (levels, k, 1 + p)."""
    block = rows.block
    scores = rows.scores()
    # The rounding of long sums of X is magnified κ times on the way to the orthonormal columns.
    exactly = model.has_exact_inverse or not model.is_well_conditioned
    sums = [
        reduce_by_key(block.with_targets(w=scores[:, t]), key, model.shift(block), exactly).hi[:, None]
        for t in range(block.k)
    ]
    return np.asarray(sums[0] if block.k == 1 else np.concatenate(sums, axis=1))


def check_count(name: str, labels: Labels) -> None:
    if len(labels) < 2:
        raise ValueError(
            Message(
                f"{name} has the one label {as_list(labels)[0]!r}, and clustered standard errors need at "
                "least 2 clusters; some dozens to be reliable. Without clusters, use ",
                Keyword("cov", "HC1"),
                ".",
            )
        )


def triangles_of(model: ResidualModel, parts: list[Floats]) -> list[Floats]:
    """Return each target's factor of M, from the `_score_sums` of all clusters in some parts."""
    return [_triangle([part[:, t] for part in parts], model.inverse_factor) for t in range(parts[0].shape[1])]


def single_cluster_directions(
    data: Dataset,
    model: ResidualModel,
    estimate: Estimate,
    name: str,
    labels: Labels,
    sums: Floats,
    triangles: list[Floats],
) -> Floats:
    """Return the `unit_leverage_directions` of a key, given its labels and their `_score_sums`."""
    G = model.inverse_factor
    noisy = np.flatnonzero(~is_exact(estimate))
    if not len(noisy):
        return np.zeros((G.shape[1], 0))
    drift = norm((sums.sum(axis=0)[noisy] @ G).ravel())
    return unit_leverage_directions(data, model, name, labels, [triangles[t] for t in noisy], drift)


def nested_rank(data: Dataset, keys: tuple[str, ...]) -> int:
    """Return the parameters of the fixed effects that lie within the clusters of some keys."""
    return 0 if data.absorbed is None else data.absorbed.nested_rank(keys)


def clustered(
    kind: str,
    model: ResidualModel,
    estimate: Estimate,
    triangles: list[Floats],
    unit_leverage: Floats,
    count: int,
    nested: int,
) -> Robust:
    """Return the covariance for the factors of M, with the correction for so many clusters."""
    n = estimate.moments.n
    # With s² = rss/(n - rank) for the model's rss/n, this is G/(G - 1)·(n - 1)/(n - rank), or 1.
    rows = count / (count - 1) * (n - 1) if kind == "cluster" else residual_df(estimate)
    if kind == "cluster" and residual_df(estimate) > 0:  # The nested parameters do not count in that rank.
        rows /= 1 + nested / residual_df(estimate)
    scale = noise_scale(estimate) * np.sqrt(rows / n)
    covariance = covariance_of(kind, model, triangles, unit_leverage, scale, float(count - 1))
    # An error δ of the whitened coefficients moves each of G scores of size 1/√G by δ/G, with any sign.
    return Robust(
        covariance=replace(covariance, n_clusters=count),
        least_ratio=least_ratio(triangles),
        pooling=max(n**0.5 / count, 1.0),
    )


def _triangle(tables: list[Floats], G: Floats) -> Floats:
    """Return the square R of the stacked tables times G."""
    large = is_large(sum(table.size for table in tables))
    blocks = [Block(table, table[:, :0], large=large) for table in tables]
    shift = np.zeros(len(G))
    without_ones = np.vstack([np.zeros(G.shape[1]), G])

    def read(method: str) -> Floats:
        products = (Products.of(block, shift, squared=method == "gram") for block in blocks)
        return reduce(add, products).triangle(without_ones)

    with np.errstate(all="ignore"):
        return gram_else_qr("auto" if large else "tsqr", read=read)
