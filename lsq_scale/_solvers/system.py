"""The linear problem min ‖y - Xb‖² + ‖Λb‖², solved from the triangular factor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._model.factor import check_width
from .._numerics.lapack import back_substitute, invert, times_transpose, triangular_of_columns, under_diagonal
from .._numerics.tolerances import FACTOR_ROUNDING
from .._types import Bools, Floats, Ints
from .equilibrated import EquilibratedFactor
from .minimum_norm import minimum_norm
from .rank import Inverse, Rank, find_rank


@dataclass(frozen=True)
class TriangularSystem:
    """The problem and its solution of minimum norm, in scaled units. H stands for XᵀWX + Λ²."""

    scaled: EquilibratedFactor
    rank: Rank
    """Of X stacked on Λ."""
    inverse_factor: Floats
    """G, of shape (p, rank), with GGᵀ the inverse of H, or its minimum-norm pseudo-inverse."""
    row_norms: Floats
    """Of G."""
    slopes: Floats

    @staticmethod
    def of(scaled: EquilibratedFactor, columns: Ints | None = None) -> TriangularSystem:
        """Solve for all columns; or for the given ones, in ascending order, with the rest held at zero."""
        A, rank = _stacked(scaled, columns)
        return TriangularSystem._solved(scaled, A, rank, columns)

    def with_rank(self, rank: Rank) -> TriangularSystem:
        """Solve again, for another account of the dependences. There is no penalty."""
        return TriangularSystem._solved(self.scaled, self.scaled.R, rank, None)

    @staticmethod
    def _solved(scaled: EquilibratedFactor, A: Floats, rank: Rank, columns: Ints | None) -> TriangularSystem:
        r = len(rank.independent)
        if rank.inverse is None:
            targets = np.arange(A.shape[1] - scaled.y.shape[1], A.shape[1])
            A = scaled.factor.stacked(A[:, np.concatenate([rank.independent, targets])])
        inverse = rank.inverse or Inverse.of(invert(A[:r, :r]))
        slopes = back_substitute(A[:r, :r], A[:r, r:])
        if columns is not None:
            rank = rank.renumbered(columns)
        if r < scaled.p:
            solutions = np.hstack([inverse.matrix, slopes])
            shortest = minimum_norm(rank, scaled.exponent[: scaled.p], solutions, FACTOR_ROUNDING)
            inverse = Inverse.of(shortest[:, :r])
            slopes = shortest[:, r:]
        return TriangularSystem(
            scaled=scaled,
            rank=rank,
            inverse_factor=inverse.matrix,
            row_norms=inverse.row_norms,
            slopes=slopes,
        )

    def over_all_columns(self, solutions: Floats) -> Floats:
        """Spread solutions, with a row for each independent column, over all columns as the shortest ones."""
        if len(solutions) == self.scaled.p:
            return solutions
        return minimum_norm(self.rank, self.scaled.exponent[: self.scaled.p], solutions, FACTOR_ROUNDING)

    def solve(self, values: Floats) -> Floats:
        """Return H⁻¹·values."""
        return self.inverse_factor @ (self.inverse_factor.T @ values)

    def inverse(self) -> Floats:
        """Return H⁻¹."""
        G = self.inverse_factor
        return G @ G.T if self.rank.inverse is None else times_transpose(G)

    def effective_columns(self) -> float:
        """Return the trace of the hat matrix: tr H⁻¹(H - Λ²), which is the rank less ‖ΛG‖²."""
        rank = len(self.rank.independent)
        if self.scaled.penalty is None:
            return rank
        shrunk = self.scaled.penalty * self.row_norms
        return max(rank - float(shrunk @ shrunk), 0.0)

    def parameter_counts(self, in_use: Bools) -> Floats:
        """Return each target's effective parameters, given the columns that it uses, of shape (p, k)."""
        scaled = self.scaled
        counts = np.count_nonzero(in_use, axis=0).astype(np.float64)
        if scaled.penalty is not None or np.delete(in_use, self.rank.independent, axis=0).any():
            patterns, own = np.unique(in_use.T, axis=0, return_inverse=True)
            systems = (self.restricted(np.flatnonzero(pattern)) for pattern in patterns)
            counts = np.array([system.effective_columns() for system in systems], np.float64)[own.ravel()]
        return np.asarray(counts + scaled.intercept)

    def restricted(self, columns: Ints) -> TriangularSystem:
        """Return the system of some columns, which may be this one."""
        same = not len(self.rank.dependent) and np.array_equal(columns, self.rank.independent)
        return self if same else TriangularSystem.of(self.scaled, columns)


def _stacked(scaled: EquilibratedFactor, columns: Ints | None) -> tuple[Floats, Rank]:
    """Return the triangular factor of some columns of X stacked on Λ, with the targets; and its rank."""
    p = scaled.p
    A = scaled.R
    chosen: Ints | slice = slice(p)
    if columns is not None:
        A = triangular_of_columns(A, np.r_[columns, p : A.shape[1]])
        chosen = columns
    if scaled.penalty is None:
        size = scaled.norms[chosen]
        noise = scaled.rank_noise()[chosen]
    else:
        check_width(len(scaled.penalty[chosen]))
        # With Λ on top, a huge penalty does not swamp the data.
        A = under_diagonal(scaled.penalty[chosen], A)
        size = np.hypot(scaled.norms[:p], scaled.penalty)
        noise = scaled.factor.moments.rank_noise(scaled.raw, size)[chosen]
        size = size[chosen]
    return A, find_rank(A[:, : len(size)], size, noise)
