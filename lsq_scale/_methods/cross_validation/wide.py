"""Cross-validation of ridge regression from the kernel of the rows.

The weighted residuals are P·√w·y, for P = α·(√w·K·√w + α)⁻¹, less the direction of the constant. If the
rows F are held out, theirs are the solution of P[F, F]·r = (P·√w·y)[F]. Any multiple of P gives the same.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ..._backends import NUMPY
from ..._execution.threads import all_at_once
from ..._numerics.norms import norms
from ..._solvers.accuracy import GOAL, RSS_GOAL
from ..._solvers.dual import DualSystem
from ..._solvers.paths import ANY_DECADES, decades_of
from ..._types import EPS, Floats, Ints
from ..wide.fit import factoring, factoring_threads, is_in_range
from ..wide.kernel import Kernel
from .leave_one_out import Rows, lost_shares, positions_of
from .training import spreads_of

_FEW_ALPHAS = 4  # whose Cholesky factors take less time than one eigendecomposition


def kernel_path(kernel: Kernel, alphas: Floats | None, threads: int) -> KernelPath | None:
    """None unless the alphas keep their digits. If they are given, no others may be scored."""
    rows = kernel.rows
    if rows.n < 2 or not is_in_range(kernel, np.zeros(1), np.arange(rows.y.hi.shape[1])):
        return None
    if alphas is not None and len(alphas) <= _FEW_ALPHAS:
        return _Factored.of(kernel, alphas, threads) or _Spectral.of(kernel)
    return _Spectral.of(kernel)


@dataclass(frozen=True)
class KernelPath(ABC):
    kernel: Kernel

    @abstractmethod
    def decades(self) -> tuple[float, float]:
        """As `Path.decades`."""

    @abstractmethod
    def _slopes(self, alphas: Floats) -> Floats:
        """Return them in the shape (p, c·k)."""

    @abstractmethod
    def _left_out(self, alphas: Floats) -> Floats:
        """Return √w times each row's residual when it is left out, of shape (n, c, k)."""

    @abstractmethod
    def _held_out(self, rows: Ints, alpha: float) -> Floats:
        """Return the same for some rows that are left out together, of shape (rows, k)."""

    def __call__(self, alphas: Floats) -> Floats:
        """Return the slopes, of shape (c, p, k)."""
        slopes = self._slopes(alphas)
        return slopes.reshape(len(slopes), len(alphas), -1).transpose(1, 0, 2)

    def _slopes_of(self, a: Floats) -> Floats:
        """Return those that belong to the a of a `DualSystem`."""
        kernel = self.kernel
        slopes = kernel.rows.transposed_product(kernel.shift, a)
        slopes /= kernel.scales[:, None] ** 2
        return slopes

    def errors(self, alphas: Floats) -> Floats:
        """As `LeaveOneOut.errors`."""
        return np.asarray(norms(self._left_out(alphas), 0)[:, None] / np.sqrt(self.kernel.moments.weight))

    def residuals(self, alphas: Floats) -> tuple[Ints, Floats]:
        """As `LeaveOneOut.residuals`."""
        return self._positions(), self._left_out(alphas)

    def _positions(self) -> Ints:
        return np.concatenate([positions_of(block) for block in self.kernel.rows.blocks])

    def fold_errors(self, folds: list[Ints], threads: int, alphas: Floats) -> Floats:
        """Return the root mean squared error, of shape (c, folds, k), given the rows of each fold."""
        w = self.kernel.rows.w

        def of_alpha(alpha: float) -> list[Floats]:
            return [norms(self._held_out(rows, alpha), 0) / np.sqrt(w[rows].sum()) for rows in folds]

        with factoring(self.kernel):
            return np.array(all_at_once(of_alpha, alphas.tolist(), factoring_threads(self.kernel, threads)))

    def fold_spreads(self, folds: list[Ints]) -> Floats:
        """As `RidgeValidation.spreads`."""
        rows = self.kernel.rows
        return spreads_of(rows.y, rows.w, folds)


@dataclass(frozen=True)
class _Spectral(KernelPath):
    """With √w·K·√w = U·diag(λ)·Uᵀ, P is U·diag(α/(λ + α))·Uᵀ for every α."""

    U: Floats
    """Without the direction of the constant, if there is an intercept."""
    sigma: Floats
    """1/√λ."""
    components: Floats
    """Uᵀ·√w·y."""

    @staticmethod
    def of(kernel: Kernel) -> _Spectral | None:
        """None unless the rows are so far from dependent that every alpha keeps its digits."""
        sqrt_w = np.sqrt(kernel.rows.w)[:, None]
        lead = int(kernel.intercept)
        # Centring has made √w a null vector. It comes first, and is dropped.
        values, U = np.linalg.eigh(sqrt_w * kernel.products * sqrt_w.T)
        if not values[lead] * GOAL > EPS * values[-1]:
            _, singular, V = np.linalg.svd(kernel.triangle * sqrt_w.T)
            if not singular[-1 - lead] * GOAL > EPS * singular[0]:
                return None
            values = singular[::-1] ** 2
            U = V[::-1].T
        U = U[:, lead:]
        sigma = values[lead:] ** -0.5
        # A row that far outweighs the others has only small entries where ridge shrinks most. Those are off
        # by eps·κ, and so is P.
        if not EPS * sigma[0] / sigma[-1] <= RSS_GOAL / 4 * norms(U * (sigma / sigma[0]), 1).min():
            return None
        components = U.T @ (sqrt_w * _centred_targets(kernel))
        return _Spectral(kernel=kernel, U=U, sigma=sigma, components=components)

    def decades(self) -> tuple[float, float]:
        return decades_of(self.sigma)

    def _slopes(self, alphas: Floats) -> Floats:
        """The effects of long columns lose κ²·eps in the product Zᵀa. A step of refinement restores them."""
        kernel = self.kernel
        sqrt_w = np.sqrt(kernel.rows.w)[:, None]
        values = self.sigma[:, None] ** -2
        shares = 1 / (values + np.repeat(alphas, self.components.shape[1]))
        a = shares * np.tile(self.components, len(alphas))
        slopes = self._slopes_of(sqrt_w * (self.U @ a))
        if values[0, 0] * GOAL > EPS * values[-1, 0]:
            return slopes
        fitted = kernel.rows.product(kernel.shift, slopes)
        miss = values * a - self.U.T @ (sqrt_w * fitted)
        slopes += self._slopes_of(sqrt_w * (self.U @ (shares * miss)))
        return slopes

    def _rows(self) -> Rows:
        """Every row has leverage 1."""
        zeros = np.zeros((len(self.U), 1))
        return Rows(U=self.U, gaps=zeros, errors=zeros, positions=self._positions())

    def errors(self, alphas: Floats) -> Floats:
        """Add up a few alphas at a time, since all their residuals may not fit in memory."""
        squares = self._rows().squares(NUMPY, lost_shares(self.sigma, alphas), self.components)
        return np.asarray(np.sqrt(squares / self.kernel.moments.weight)[:, None])

    def _left_out(self, alphas: Floats) -> Floats:
        parts = self._rows().left_out(NUMPY, lost_shares(self.sigma, alphas), self.components)
        return np.concatenate(list(parts), axis=1)

    def _held_out(self, rows: Ints, alpha: float) -> Floats:
        shares = lost_shares(self.sigma, np.array([alpha]))
        sqrt_shares = np.sqrt(shares / shares.max())
        scaled = self.U[rows]
        scaled *= sqrt_shares.T
        return np.asarray(np.linalg.solve(scaled @ scaled.T, scaled @ (sqrt_shares * self.components)))


@dataclass(frozen=True)
class _Factored(KernelPath):
    """Each α has a `DualSystem`, which the kernel keeps for the refit."""

    duals: dict[float, Floats]

    @staticmethod
    def of(kernel: Kernel, alphas: Floats, threads: int) -> _Factored | None:
        w = kernel.rows.w
        y = _centred_targets(kernel)

        @np.errstate(all="ignore")
        def factored(alpha: float) -> DualSystem | None:
            if not is_in_range(kernel, alpha / w, np.arange(y.shape[1])):
                return None
            system = DualSystem.of_kernel(kernel.products, alpha / w, kernel.intercept)
            return system if system is not None and system.held_out_error <= GOAL else None

        with factoring(kernel):
            found = all_at_once(factored, alphas.tolist(), factoring_threads(kernel, threads))
        if any(system is None for system in found):
            return None
        systems = {alpha: system for alpha, system in zip(alphas.tolist(), found, strict=True) if system}
        duals = {alpha: system.solve(y).a for alpha, system in systems.items()}
        return _Factored(kernel=replace(kernel, systems=systems), duals=duals)

    def decades(self) -> tuple[float, float]:
        return ANY_DECADES

    def _slopes(self, alphas: Floats) -> Floats:
        return self._slopes_of(np.hstack([self.duals[alpha] for alpha in alphas]))

    def _left_out(self, alphas: Floats) -> Floats:
        sqrt_w = np.sqrt(self.kernel.rows.w)
        gains = [sqrt_w / self.kernel.systems[alpha].inverse_diagonal for alpha in alphas]
        return np.stack(
            [gain[:, None] * self.duals[a] for gain, a in zip(gains, alphas, strict=True)], axis=1
        )

    def _held_out(self, rows: Ints, alpha: float) -> Floats:
        r = np.linalg.solve(self.kernel.systems[alpha].inverse_block(rows), self.duals[alpha][rows])
        return np.asarray(np.sqrt(self.kernel.rows.w[rows, None]) * r)


def _centred_targets(kernel: Kernel) -> Floats:
    return np.asarray((kernel.rows.y - kernel.centre[kernel.rows.p :]).hi)
