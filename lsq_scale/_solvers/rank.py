"""Numerical rank.

Each column is divided by the error that rounding may have left in it (see `tolerances`). The singular values
above 1 then count, whatever the units and however the rows were cut into blocks: by Weyl's inequality, errors
of norm 1 cannot have raised a zero above that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._numerics.blas_threads import scipy_linalg
from .._numerics.condition import ConditionNumber
from .._numerics.lapack import back_substitute, invert, triangular
from .._numerics.norms import norm, norms
from .._numerics.tolerances import all_true
from .._types import Floats, Ints
from .minimum_norm import Dependence

_CLEARLY_REGULAR = 0.5
"""With N the noise, the rank is full if ‖NR⁻¹‖₂ < 1, and the Frobenius norm is no smaller. Up to this value
it settles the matter: the computed inverse is then right to about one part in 512, far within the margin."""

_SLACK = 4.0  # how many times its noise a column may differ from the combination that stands for it


@dataclass(frozen=True)
class Inverse:
    """The inverse of a triangle, or a matrix that stands in for it."""

    matrix: Floats
    row_norms: Floats

    @staticmethod
    def of(matrix: Floats) -> Inverse:
        return Inverse(matrix=matrix, row_norms=norms(matrix, 1))


@dataclass(frozen=True)
class Rank(Dependence):
    """The columns, sorted into independent, dependent and constant ones."""

    constant: Ints
    uncertainty: Floats
    """How far rounding may have moved each entry of ``combination``."""
    condition: ConditionNumber
    """Of the columns that are not constant."""
    inverse: Inverse | None = None
    """R⁻¹, if every column is independent."""

    def tied(self) -> Ints:
        """Return the columns that take part in a dependence, in order."""
        if not len(self.dependent):
            return self.dependent
        return np.union1d(self.independent[self.combination.any(axis=1)], self.dependent)

    def unidentified(self) -> Ints:
        """Return the columns whose coefficients the data do not determine."""
        return np.union1d(self.tied(), self.constant) if len(self.constant) else self.tied()

    def renumbered(self, columns: Ints) -> Rank:
        """Give column j the number ``columns[j]``."""
        return replace(
            self,
            independent=columns[self.independent],
            dependent=columns[self.dependent],
            constant=columns[self.constant],
            inverse=None,
        )


def find_rank(R: Floats, size: Floats, noise: Floats) -> Rank:
    """Sort the columns of a triangular factor, given their norms and their noise."""
    varies = size > noise
    if all_true(varies):
        return _rank_of_varying(R[: len(size)], size, noise)
    live = np.flatnonzero(varies)
    rank = _rank_of_varying(triangular(R[:, live]), size[live], noise[live])
    return replace(rank.renumbered(live), constant=np.flatnonzero(~varies))


def _rank_of_varying(R: Floats, size: Floats, noise: Floats) -> Rank:
    p = len(size)
    # No diagonal entry of a triangle is below its least singular value.
    if len(R) < p or not all_true(np.abs(R.diagonal()) > noise):
        pivoted, order = _pivoted(R, noise)
        rank = _clear_rank(pivoted) or _count_singular_values(R, noise)
        return _deficient(pivoted, order, noise, min(rank, p - 1))
    inverse = Inverse.of(invert(R))
    if not norm(noise * inverse.row_norms) <= _CLEARLY_REGULAR:
        rank = _count_singular_values(R, noise)
        if rank < p:
            return _deficient(*_pivoted(R, noise), noise, rank)
    columns = np.arange(p)
    empty = np.zeros((p, 0))
    return Rank(
        independent=columns,
        dependent=columns[:0],
        combination=empty,
        constant=columns[:0],
        uncertainty=empty,
        condition=ConditionNumber.of(R, size * inverse.row_norms),
        inverse=inverse,
    )


def _count_singular_values(R: Floats, noise: Floats) -> int:
    return int(np.count_nonzero(np.linalg.svd(R / noise, compute_uv=False) > 1))


def _pivoted(R: Floats, noise: Floats) -> tuple[Floats, Ints]:
    """Return the triangle of pivoted QR, in units of the noise, and the order of its columns."""
    pivoted, order = scipy_linalg().qr(R / noise, mode="r", pivoting=True)
    return pivoted, order


def _clear_rank(pivoted: Floats) -> int | None:
    """Return the rank if no SVD is needed. For [[U, T], [0, S]], σᵣ ≥ 1/‖U⁻¹‖ and σᵣ₊₁ ≤ ‖S‖."""
    rank = int(np.count_nonzero(np.minimum.accumulate(np.abs(pivoted.diagonal())) > 1))
    if not norm(pivoted[rank:, rank:].ravel()) <= _CLEARLY_REGULAR:
        return None
    return rank if norm(invert(pivoted[:rank, :rank]).ravel()) <= _CLEARLY_REGULAR else None


def _deficient(pivoted: Floats, order: Ints, noise: Floats, rank: int) -> Rank:
    """Take so many columns of pivoted QR as the independent ones, and express the others by them."""
    U = pivoted[:rank, :rank]
    T = back_substitute(U, pivoted[:rank, rank:])
    # In these units each column is good to within 1. So U·t = x holds to within ‖(1, t)‖, and entry i of t
    # to within that times the norm of row i of U⁻¹. An entry below its bound is noise.
    error = np.hypot(1.0, norms(T, 0))
    bound = np.outer(norms(invert(U), 1), error)
    pruned = np.where(np.abs(T) > bound, T, 0.0)
    for j in np.flatnonzero(norms(U @ (T - pruned), 0) > _SLACK * error):
        refitted = _refit(U, T[:, j], np.flatnonzero(pruned[:, j]))
        fits = norm(U @ (T[:, j] - refitted)) <= _SLACK * error[j]
        pruned[:, j] = refitted if fits else T[:, j]

    independent = np.sort(order[:rank]).astype(np.int64)
    dependent = np.sort(order[rank:]).astype(np.int64)
    in_order = np.ix_(np.argsort(order[:rank]), np.argsort(order[rank:]))
    units = noise[dependent] / noise[independent, None]
    return Rank(
        independent=independent,
        dependent=dependent,
        combination=pruned[in_order] * units,
        constant=dependent[:0],
        uncertainty=bound[in_order] * units,
        condition=ConditionNumber.known(np.inf),
    )


def _refit(U: Floats, t: Floats, used: Ints) -> Floats:
    """Express U·t by the used columns alone.

    Beside an ill-conditioned U, the errors of t cancel in U·t. Pruning some of them ends that, so the other
    entries have to be corrected.
    """
    refitted = np.zeros_like(t)
    if len(used):
        Q, S = np.linalg.qr(U[:, used])
        refitted[used] = back_substitute(S, Q.T @ (U @ t[:, None]))[:, 0]
    return refitted
