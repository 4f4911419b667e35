"""The covariance that allows any correlation between rows that share a cluster of any of several keys.

By inclusion and exclusion, M = Σ ±M(S) over the sets S of keys. M(S) clusters by the combinations of the keys
in S, and is added where their number is odd (Cameron, Gelbach and Miller). That sum can have negative
eigenvalues. They are set to zero in terms of the orthonormal columns, so that the repair does not depend on
the origin or the unit of a column.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from ..._model.covariance import ROUNDING, is_exact
from ..._model.estimate import Estimate
from ..._reductions.keyed_sums import WaitingSums
from ..._sources.dataset import Dataset
from ..._types import Floats
from ..products import GRAM_GOAL, square_triangle
from ..residuals import ResidualModel
from .base import Request, Robust
from .cluster import (
    Clustered,
    check_count,
    cluster_kind,
    clustered,
    nested_rank,
    single_cluster_directions,
    triangles_of,
)

MAX_WAYS = 8
"""The keys to cluster by. The work doubles with each."""

_NEGATIVE = -8 * GRAM_GOAL
"""An eigenvalue of M above this share of the unsigned sum may be a rounded zero."""


@dataclass(frozen=True)
class Multiway(Clustered):
    """Sums by the combination of all the keys, from which those of each subset follow."""

    @classmethod
    def of(cls, request: Request) -> Self | None:
        if len(request.clusters) < 2:
            return None
        if len(request.clusters) > MAX_WAYS:
            raise ValueError(
                f"cluster has {len(request.clusters):,} columns, and at most {MAX_WAYS} are taken. "
                "Each column is one way of clustering, with a label for each row."
            )
        return cls(cluster_kind(request.cov), keys=request.clusters)

    def finish(self, model: ResidualModel, sums: WaitingSums, estimate: Estimate, data: Dataset) -> Robust:
        ways = range(len(self.keys))
        counts: dict[tuple[int, ...], int] = {}
        terms: dict[tuple[int, ...], list[Floats]] = {}
        unit_leverage = []
        for way, name in enumerate(self.keys):
            own = sums.total([way])
            labels = own.levels
            check_count(name, labels)
            counts[way,] = len(labels)
            terms[way,] = triangles_of(model, [own.sums])
            unit_leverage.append(
                single_cluster_directions(data, model, estimate, name, labels, own.sums, terms[way,])
            )
        for subset in (each for size in ways[1:] for each in combinations(ways, 1 + size)):
            parts = sums.unlabelled(subset)
            counts[subset] = sum(map(len, parts))
            terms[subset] = triangles_of(model, parts)
        unknown = _basis(np.hstack(unit_leverage))

        coarse = _coarsest(counts, ways)
        subsets = [subset for subset in terms if coarse.issuperset(subset)]
        signs = [1.0 if len(subset) % 2 else -1.0 for subset in subsets]
        by_target = zip(*(terms[subset] for subset in subsets), strict=True)
        totals = [_signed_sum(list(triangles), signs, unknown) for triangles in by_target]

        each_way = tuple(counts[j,] for j in ways)
        triangles = [total.triangle for total in totals]
        robust = clustered(
            self.kind, model, estimate, triangles, unknown, min(each_way), nested_rank(data, self.keys)
        )
        # The residuals of an exact fit are rounding, whose signs mean nothing.
        repaired = any(totals[t].repaired for t in np.flatnonzero(~is_exact(estimate)))
        return replace(
            robust,
            covariance=replace(robust.covariance, cluster_counts=each_way, repaired=repaired),
            pooling=robust.pooling * max(total.cancellation for total in totals),
        )


def _basis(directions: Floats) -> Floats:
    """Return an orthonormal basis for some unit vectors, of which several keys may have given the same."""
    U, values, _ = np.linalg.svd(directions, full_matrices=False)
    return np.asarray(U[:, values > 1e-4])


def _coarsest(counts: dict[tuple[int, ...], int], ways: range) -> set[int]:
    """Leave out each key whose clusters lie within those of another: all its terms cancel exactly."""
    kept = set(ways)
    for j in ways:
        if any(counts[min(i, j), max(i, j)] == counts[j,] for i in kept - {j}):
            kept.remove(j)
    return kept


@dataclass(frozen=True, kw_only=True)
class _Total:
    triangle: Floats
    repaired: bool = False
    cancellation: float = 1.0
    """By how much the terms exceed their sum, in standard errors."""


def _signed_sum(triangles: list[Floats], signs: list[float], unknown: Floats) -> _Total:
    """Return the factor of Σ ±TᵀT, less its negative part.

    For the stacked triangles USVᵀ and their signs J, the sum is VS·(UᵀJU)·SVᵀ. The middle has eigenvalues in
    [-1, 1] and holds all the cancellation, so that a direction of small variance keeps its digits.
    """
    q = len(unknown)
    if len(triangles) == 1 or not q:
        return _Total(triangle=triangles[0])
    stacked = np.vstack(triangles)
    # Leave out the directions that one cluster alone determines. The sum is seldom positive along them, and
    # their repair would change the other standard errors too.
    stacked -= stacked @ unknown @ unknown.T
    U, lengths, Vt = np.linalg.svd(stacked, full_matrices=False)
    rank = np.count_nonzero(lengths > ROUNDING / 100)
    outer = lengths[:rank, None] * Vt[:rank]
    middle = U[:, :rank].T * np.repeat(signs, q) @ U[:, :rank]
    values, vectors = np.linalg.eigh(middle)
    cancellation = float(np.abs(values[np.abs(values) > -_NEGATIVE]).min(initial=1.0) ** -0.5)
    repaired = bool(values.min(initial=0.0) < _NEGATIVE)
    if repaired:
        values, vectors = np.linalg.eigh(outer.T @ middle @ outer)
        outer = np.eye(q)
    values[values <= -_NEGATIVE * np.abs(values).max(initial=0.0 if repaired else 1.0)] = 0.0
    factor = np.sqrt(values)[:, None] * vectors.T @ outer
    triangle = square_triangle(factor) if rank else np.zeros((q, q))
    return _Total(triangle=triangle, repaired=repaired, cancellation=cancellation)
