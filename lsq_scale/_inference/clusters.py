"""The covariance that allows any correlation within a cluster: B·(Σ sᵀs)·B, s = Σ w·r·x over a cluster.

Each block gives the sums of the clusters that it meets, and a merge adds those with the same label. So memory
grows with the clusters, and a merge takes time in proportion to the clusters on its two sides.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from .._backends import Block, backend_of
from .._execution.merge import merge_all
from .._model.covariance import Covariance, noise_scale
from .._model.estimate import Estimate
from .._types import Array, Floats, Ints
from .frame import ResidualModel
from .products import square_triangle

KINDS = ("cluster", "cluster-HC0")
"""With and without the small-sample correction."""

_BATCH = 4096  # clusters to factor at once


@dataclass(frozen=True)
class Scores:
    labels: NDArray[Any]
    sums: Floats
    """Shape (clusters, k, 1 + p)."""

    def __add__(self, other: Scores) -> Scores:
        codes, labels = _factorize(np.concatenate(_comparable(self.labels, other.labels)))
        # Codes follow the order of first appearance, so ours keep their places.
        sums = np.zeros((len(labels), *self.sums.shape[1:]))
        sums[: len(self.sums)] = self.sums
        sums[codes[len(self.sums) :]] += other.sums
        return Scores(labels, sums)


def _factorize(labels: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    import pandas as pd

    codes, distinct = pd.factorize(labels if labels.dtype.kind in "biufmM" else labels.astype(object))
    return codes, np.asarray(distinct)


def _comparable(a: NDArray[Any], b: NDArray[Any]) -> list[NDArray[Any]]:
    """Give two blocks' labels one type. One with a missing label holds objects or floats."""
    import pandas as pd

    kinds = {a.dtype.kind, b.dtype.kind}
    if len(kinds) == 1:
        return [a, b]
    if "M" in kinds:
        return [pd.to_datetime(part, utc=True).tz_localize(None).to_numpy() for part in (a, b)]
    return [pd.Index(part).to_numpy(dtype=object) if "m" in kinds else part.astype(object) for part in (a, b)]


@dataclass(frozen=True)
class Clustered:
    frame: ResidualModel
    kind: str

    def reduce(self, piece: Block, w: Array, r: Array, squared: bool) -> Scores | None:
        # The labels are on the host, and finding their clusters takes as long as bringing the rows there.
        backend = backend_of(piece.X)
        scores, parts, start = backend.to_host(w * r), [], 0
        for part in piece.split(max(backend.piece_values // (1 + piece.p), 1)):
            assert part.labels is not None
            codes, labels = _factorize(part.labels)
            X = backend.to_host(self.frame.centred(part))
            sums, columns = np.empty((len(labels), part.k, 1 + part.p)), np.arange(part.n + 1)
            for t, score in enumerate(scores[start : start + part.n].T):
                sums[:, t, 0] = np.bincount(codes, score)
                sums[:, t, 1:] = scipy.sparse.csc_array((score, codes, columns), (len(labels), part.n)) @ X
            parts.append(Scores(labels, sums))
            start += part.n
        return merge_all(parts, Scores.__add__)

    def covariance(self, scores: Scores, estimate: Estimate) -> Covariance:
        G, n, count = self.frame.root, estimate.moments.n, len(scores.labels)
        if count < 2:
            raise ValueError(
                f"cluster has the one label {scores.labels.tolist()[0]!r}, and clustered standard errors "
                'need at least 2 clusters; some dozens to be reliable. Without clusters, use cov="HC1".'
            )
        roots = []
        for sums in np.moveaxis(scores.sums, 1, 0):
            U = np.zeros((0, G.shape[1]))
            for start in range(0, count, _BATCH):
                U = square_triangle(np.vstack([U, sums[start : start + _BATCH] @ G]))
            roots.append(G @ U.T / np.sqrt(self.frame.mean_weight))
        # With s² = rss/(n - rank) for the frame's rss/n, this is G/(G - 1)·(n - 1)/(n - rank), or 1.
        rows = count / (count - 1) * (n - 1) if self.kind == "cluster" else n - estimate.model_df
        scale = noise_scale(estimate) * np.sqrt(rows / n)
        return Covariance(self.kind, np.stack(roots), scale, float(count - 1), count)
