"""Ridge regression and the solution of minimum norm, from the n × n kernel K = ZZᵀ of the rows.

The slopes are b = Zᵀa, and the residuals are r = Da for D = α/w. With a constant term c,

    (K + D)·a + c = y,      Σa = 0.

Centring makes K singular. But since Σa = 0, a constant may be added to every entry of it. That gives a
positive definite M = RᵀR, wherever the rows are independent or α > 0. Write G for R⁻¹, and d for √diag(M).

Errors are estimated as in `accuracy.py`. Entry (i, j) of K is off by about eps·dᵢ·dⱼ, so equation i is off by
eps·dᵢ·‖d∘a‖. Slope j responds to the equations through M⁻¹zⱼ = G·Gᵀzⱼ, and ‖Gᵀzⱼ‖ is at most 1, and at most
‖G‖·‖zⱼ‖. So δbⱼ ≈ eps·‖d∘a‖·‖d∘G‖·‖Gᵀzⱼ‖.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._numerics.lapack import cholesky, invert, triangular, under_diagonal
from .._numerics.norms import norm, norms, two_norm
from .._types import EPS, Floats, Ints
from .accuracy import GRAM_MARGIN, Accuracy


@dataclass(frozen=True)
class DualStep:
    """A solution of the equations, or a correction to one."""

    a: Floats
    """Shape (n, k)."""
    constant: Floats
    length: Floats
    """‖Ra‖, for each target."""


@dataclass(frozen=True)
class DualSystem:
    inverse_factor: Floats
    """G."""
    sizes: Floats
    """d."""
    diagonal: Floats
    """D."""
    added: float | None
    """To every entry of K; None without an intercept."""
    from_products: bool
    """Whether R comes from K itself, and not from QR."""

    @staticmethod
    def of_kernel(K: Floats, diagonal: Floats, intercept: bool) -> DualSystem | None:
        """Factor by Cholesky. None if rounding has left M singular."""
        added = _added(K.diagonal(), diagonal) if intercept else None
        M = K + (added or 0.0)
        M[np.diag_indices(len(M))] += diagonal
        return DualSystem._of(cholesky(M), np.sqrt(M.diagonal()), diagonal, added, from_products=True)

    @staticmethod
    def of_triangle(R: Floats, diagonal: Floats, intercept: bool) -> DualSystem | None:
        """Factor by QR, from a triangle with RᵀR = K."""
        added = _added(norms(R, 0) ** 2, diagonal) if intercept else None
        if added is not None:
            R = triangular(np.full((1, len(diagonal)), np.sqrt(added)), R)
        R = under_diagonal(np.sqrt(diagonal), R)
        return DualSystem._of(R, norms(R, 0), diagonal, added, from_products=False)

    @staticmethod
    def _of(
        R: Floats | None, sizes: Floats, diagonal: Floats, added: float | None, from_products: bool
    ) -> DualSystem | None:
        if R is None or not (np.abs(R.diagonal()) > EPS * sizes).all():
            return None
        return DualSystem(
            inverse_factor=invert(R), sizes=sizes, diagonal=diagonal, added=added, from_products=from_products
        )

    @cached_property
    def _row_norms(self) -> Floats:
        return norms(self.inverse_factor, 1)

    @cached_property
    def _ones(self) -> Floats:
        """Gᵀ1."""
        return np.asarray(self.inverse_factor.sum(axis=0))

    def solve(self, values: Floats, total: Floats | float = 0.0) -> DualStep:
        """Solve (K + D)·a + c = values, with Σa = total."""
        whitened = self.inverse_factor.T @ values
        constant = np.zeros(values.shape[1])
        if self.added is not None:
            constant = (self._ones @ whitened - total) / (self._ones @ self._ones)
            whitened -= np.outer(self._ones, constant)
            constant += self.added * total
        return DualStep(a=self.inverse_factor @ whitened, constant=constant, length=norms(whitened, 0))

    @cached_property
    def _along_ones(self) -> Floats:
        """The u for which a = (GGᵀ - uuᵀ)·y. It is zero without an intercept."""
        if self.added is None:
            return np.zeros(len(self.sizes))
        return np.asarray(self.inverse_factor @ self._ones / norm(self._ones))

    @cached_property
    def inverse_diagonal(self) -> Floats:
        """That of the map from y to a."""
        return np.asarray(self._row_norms**2 - self._along_ones**2)

    def inverse_block(self, rows: Ints) -> Floats:
        """Return some rows of that map, in the same columns."""
        G = self.inverse_factor[rows]
        return np.asarray(G @ G.T - np.outer(self._along_ones[rows], self._along_ones[rows]))

    @cached_property
    def shrinkage(self) -> float:
        """tr(D·M⁻¹). Below 1, it shows that M is positive definite without D too."""
        return norm(np.sqrt(self.diagonal) * self._row_norms) ** 2

    def hat_trace(self) -> float:
        """Return the effective number of parameters: n less the trace of the map from y to r."""
        lost = self.shrinkage - norm(np.sqrt(self.diagonal) * self._along_ones) ** 2
        return max(len(self.sizes) - lost, float(self.added is not None))

    def singular_values(self, w: Floats) -> Floats:
        """Return those of √w·Z, where D = 0. Centring the columns of R takes out the added constant."""
        R = invert(self.inverse_factor)
        if self.added is None:
            return np.asarray(np.linalg.svd(R * np.sqrt(w), compute_uv=False))
        values = np.linalg.svd((R - R @ w[:, None] / w.sum()) * np.sqrt(w), compute_uv=False)
        return np.append(values[:-1], 0.0)

    # Accuracy

    @cached_property
    def contraction(self) -> float:
        """The share of an error, in the norm ‖Ra‖, that a step of refinement leaves."""
        length = norm(self.sizes * self._row_norms)
        return Accuracy.contraction_for(length if self.from_products else 0.0, length)

    @cached_property
    def _amplification(self) -> float:
        """‖d∘G‖₂."""
        return two_norm(self.sizes, self.inverse_factor)

    @property
    def held_out_error(self) -> float:
        """The relative error of a, and of `inverse_diagonal`, whose two terms may cancel."""
        kept = float((self.inverse_diagonal / self._row_norms**2).min())
        return EPS * self._amplification**2 / kept if kept > 0 else np.inf

    @property
    def inverse_norm(self) -> float:
        """A bound on ‖G‖₂."""
        return self._amplification / float(self.sizes.min())

    def gains(self, lengths: Floats) -> Floats:
        """Return a bound on ‖Gᵀzⱼ‖, as a column, from each ‖zⱼ‖. It takes an error in ‖Ra‖ to one in bⱼ."""
        return np.asarray(np.minimum(self.inverse_norm * lengths, 1.0)[:, None])

    def errors(self, a: Floats, lengths: Floats) -> Floats:
        """Return the errors of the slopes Zᵀa, for an a from K that has not been refined."""
        responses = np.column_stack([self._amplification * self.gains(lengths), lengths])
        loads = np.stack([norms(self.sizes[:, None] * a, 0), norms(a, 0)])
        return np.asarray(responses @ (GRAM_MARGIN * EPS * loads))

    def errors_after(self, length: Floats | float, rounding: Floats, lengths: Floats) -> Floats:
        """Return the same after a step of some ``length`` from the exact residuals of rounded slopes.

        Slope j was off by eⱼ = ‖zⱼ‖·rounding. Of that the step leaves e - Pe, for P = ZᵀM⁻¹Z, and row j of P
        is no longer than ‖Gᵀzⱼ‖.
        """
        through_rows = lengths.max() * rounding + self.contraction * length
        return np.asarray(lengths[:, None] * rounding + self.gains(lengths) * through_rows)


def _added(squares: Floats, diagonal: Floats) -> float:
    """Return the constant that gives the ones an eigenvalue like that of the shortest rows."""
    lengths = squares + diagonal
    return float(np.median(lengths)) / len(lengths)
