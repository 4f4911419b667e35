"""An active-set method for least squares plus a penalty with one kink in each coefficient.

    min ½‖z - Ad‖² + ½‖ridge∘d‖² + Σ φⱼ(dⱼ),   φⱼ convex, and linear on either side of its kink

Once it is known which coefficients sit on their kink, and on which side the others lie, this is a linear
problem. The method moves towards its solution until a coefficient reaches its kink, fixes that one, and
frees those whose gradient is steeper than their penalty. Each round lowers the objective, so it ends, at
the exact solution. A QR factorisation of the free columns is updated on the way, and XᵀX is never formed.
"""

from dataclasses import dataclass

import numpy as np

from ..._numerics.blas_threads import scipy_linalg
from ..._numerics.lapack import orthogonal_factors, substitute
from ..._numerics.norms import norm
from ..._types import EPS, Bools, Floats, Ints

ROUNDS_PER_COLUMN = 50

_CLEARLY_NEW = 1e-6
"""The share of a column that must lie outside those before it, for it to be free from the start. The others
come in as any column does, by a test that allows for the noise of all."""

_TINY = 1e3  # times the noise of its gradient, for a weight of the penalty


@dataclass(frozen=True)
class Kinks:
    """Where each φⱼ has its kink, and its slopes on either side. For λ|d| they are 0, -λ and λ."""

    at: Floats
    left: Floats
    right: Floats
    weight: Floats
    """λ, by which their rounding is judged. ``left`` is -∞ for a coefficient that may not pass its kink."""


@dataclass(frozen=True)
class _Projection:
    """Some columns, as Q·within + beyond, for Q the basis of the free columns."""

    within: Floats
    beyond: Floats

    def chosen(self, which: Bools) -> "_Projection":
        return _Projection(within=self.within[:, which], beyond=self.beyond[:, which])


class ActiveSet:
    """The free columns and their factorisation, which the next problem with the same A starts from.

    Column j, of length at most 1 with its ridge, is known to within ``noise[j]``. The first problem has its
    kinks at zero. The columns that ``start`` uses are free, as far as they are independent.
    """

    def __init__(self, A: Floats, ridge: Floats, noise: Floats, start: Floats) -> None:
        self._A = A
        self._ridge = ridge
        self._noise = noise
        self._size = np.linalg.norm(A, axis=0)
        self._ridge_rows = len(ridge) if ridge.any() else 0
        # The largest coefficients come first, since a column is the cheaper to take out the later it stands.
        self.free = np.argsort(-np.abs(start), kind="stable")[: np.count_nonzero(start)]
        while True:
            self._Q, self._R = self._factors()
            first = self.free[: len(self._R)]
            least = np.maximum(_CLEARLY_NEW * np.hypot(self._size, ridge), noise)
            independent = first[np.abs(self._R.diagonal()) > least[first]]
            if len(independent) == len(self.free):
                break
            self.free = independent
        self.sign = np.zeros(len(start))
        """The side of its kink on which each coefficient lies; 0 for one that is fixed on it."""
        self.sign[self.free] = np.sign(start[self.free])

    def _factors(self) -> tuple[Floats, Floats]:
        """Factor the free columns. Each pivots on its own ridge, which could otherwise swamp the data."""
        columns = self.columns(self.free)
        if not self._ridge_rows:
            return orthogonal_factors(columns)
        rows = np.append(self.free, np.delete(np.arange(len(columns)), self.free))
        Q, R = orthogonal_factors(np.asfortranarray(columns[rows]))
        return np.asfortranarray(Q[np.argsort(rows)]), R

    def columns(self, which: Ints) -> Floats:
        """Return some columns of diag(ridge) stacked on A."""
        stacked = np.zeros((self._ridge_rows + len(self._A), len(which)), order="F")
        stacked[self._ridge_rows :] = self._A[:, which]
        if self._ridge_rows:
            stacked[which, np.arange(len(which))] = self._ridge[which]
        return stacked

    def solve(self, z: Floats, kinks: Kinks, start: Floats, residual: float = 0.0) -> Floats:
        """Return the solution, from a start that agrees with `sign`.

        Where the slopes of ``kinks`` hold the columns' products with a residual, pass its norm: the noise of
        the columns is multiplied by it.
        """
        d = np.where(self.sign == 0, kinks.at, start)
        seen = set()
        for _ in range(ROUNDS_PER_COLUMN * (len(d) + 1)):
            r = self._descend(z, kinks, d)
            descent = r @ self._A - self._ridge**2 * d
            excess = np.maximum(descent - kinks.right, kinks.left - descent)
            length = float(np.sqrt(r @ r))
            rounding = 16 * EPS * (length * self._size + kinks.weight)
            steep = np.flatnonzero((self.sign == 0) & (excess > rounding))
            # Only rounding can lead back to the same signs.
            if self.sign.tobytes() in seen:
                break
            seen.add(self.sign.tobytes())

            # The steepest come first, in batches that grow with the set, so that the rounds are few.
            steep = steep[
                np.argsort(-excess[steep] / np.hypot(self._size, self._ridge)[steep], kind="stable")
            ]
            size = max(len(self.free) // 2, 8)
            batches = (steep[i : i + size] for i in range(0, len(steep), size))
            side = np.where(descent > kinks.right, 1.0, -1.0)
            scale = max(length, residual, EPS * np.abs(z).max(initial=0.0), 1e-300)
            admitted = any(self._admit(batch, side, excess / scale, kinks, d) for batch in batches)
            if not (admitted or self._trade_by_weights(kinks, d, scale)):
                break
        return d

    def response(self, slopes: Floats) -> Floats:
        """Return how far the free coefficients move, column by column, when their slopes change."""
        return substitute(self._R, substitute(self._R, slopes, transposed=True))

    def _descend(self, z: Floats, kinks: Kinks, d: Floats) -> Floats:
        """Move d to the best point that no coefficient must cross its kink for. Return z - Ad."""
        while True:
            free = self.free
            sign = self.sign[free]
            fixed = np.where(self.sign == 0, kinks.at, 0.0)
            target = np.concatenate([np.zeros(self._ridge_rows), z - self._A @ fixed if fixed.any() else z])
            # The free coefficients solve RᵀR·d = RᵀQᵀ·target - slopes, so R·d = fitted - shrinkage.
            slopes = np.where(sign > 0, kinks.right[free], kinks.left[free])
            shrinkage = substitute(self._R, slopes, transposed=True)
            fitted = target @ self._Q
            goal = substitute(self._R, fitted - shrinkage)
            margin = sign * (goal - kinks.at[free])
            if (margin > 0).all():
                d[free] = goal
                # Projecting twice keeps the digits of a residual that is far shorter than the target.
                target -= self._Q @ fitted
                return np.asarray(target - self._Q @ (target @ self._Q - shrinkage))[self._ridge_rows :]
            self._advance(goal - d[free], np.flatnonzero(margin <= 0), kinks, d)

    def _advance(self, direction: Floats, closing: Ints, kinks: Kinks, d: Floats) -> float:
        """Move the free coefficients until one of those ``closing`` in on their kinks arrives, and fix it.

        Return the multiple of the direction that was taken.
        """
        free = self.free
        room = np.maximum(self.sign[free] * (d[free] - kinks.at[free]), 0.0)[closing]
        times = room / np.maximum(np.abs(direction[closing]), 1e-300)
        time = float(times.min())
        d[free] += time * direction
        arrived = closing[times == time]
        for i in arrived[::-1]:
            self._delete(i)
        d[free[arrived]] = kinks.at[free[arrived]]
        self.sign[free[arrived]] = 0.0
        self.free = np.delete(free, arrived)
        return time

    def _delete(self, i: int) -> None:
        """Take a column out of the factorisation."""
        last = len(self._R) - 1
        if i < last:
            self._Q, self._R = scipy_linalg().qr_delete(
                self._Q, self._R, i, which="col", overwrite_qr=True, check_finite=False
            )
        self._Q = self._Q[:, :last]
        self._R = self._R[:last, :last]

    def _admit(self, batch: Ints, side: Floats, excess: Floats, kinks: Kinks, d: Floats) -> bool:
        """Free those columns that are independent of the free ones; failing that, trade one."""
        projection, combination, noise = self._compare(batch)
        new = np.linalg.norm(projection.beyond, axis=0) > noise
        if new.any():
            self._append(batch[new], side, projection.chosen(new), noise[new])
            return True
        return any(
            self._trade(batch[i], side, combination[:, i], noise[i], kinks, d)
            for i in np.flatnonzero(excess[batch] > noise)
        )

    def _trade_by_weights(self, kinks: Kinks, d: Floats, residual: float) -> bool:
        """Trade a dependent column whose penalty is so tiny that noise hides the saving in the gradient."""
        hidden = (kinks.weight > 0) & (kinks.weight < _TINY * residual * self._noise)
        batch = np.flatnonzero(hidden & (self.sign == 0))
        if not len(batch) or not len(self.free):
            return False
        projection, combination, noise = self._compare(batch)
        slopes = kinks.weight[self.free] * self.sign[self.free]
        pull = slopes @ combination
        side = np.ones(len(d))
        side[batch[(pull < 0) & np.isfinite(kinks.left[batch])]] = -1.0
        saved = side[batch] * pull - kinks.weight[batch]
        is_cheaper = saved > noise * norm(substitute(self._R, slopes, transposed=True))
        return any(
            self._trade(batch[i], side, combination[:, i], noise[i], kinks, d)
            for i in np.flatnonzero(is_cheaper & (np.linalg.norm(projection.beyond, axis=0) <= noise))
        )

    def _compare(self, batch: Ints) -> tuple[_Projection, Floats, Floats]:
        """Return some columns' projection, the combinations of free ones that come closest, and the noise."""
        projection = self._project(self.columns(batch))
        combination = substitute(self._R, projection.within)
        # Just under the rule for the rank, so that a column which is refused here counts as tied there.
        noise = 0.9 * np.hypot(
            self._noise[batch], np.linalg.norm(self._noise[self.free, None] * combination, axis=0)
        )
        return projection, combination, noise

    def _trade(
        self, column: int, side: Floats, combination: Floats, noise: float, kinks: Kinks, d: Floats
    ) -> bool:
        """Free a dependent column in place of one of its combination. That leaves the fit as it is."""
        direction = -side[column] * combination
        closing = np.flatnonzero(self.sign[self.free] * direction < -noise)
        if not len(closing):
            return False
        d[column] += side[column] * self._advance(direction, closing, kinks, d)
        alone = np.array([column])
        self._append(alone, side, self._project(self.columns(alone)), np.array([noise]))
        return True

    def _project(self, columns: Floats) -> _Projection:
        within = self._Q.T @ columns
        return _Projection(within=within, beyond=columns - self._Q @ within)

    def _append(self, columns: Ints, side: Floats, projection: _Projection, noise: Floats) -> None:
        """Extend the factorisation, up to the first column that depends on those before it."""
        r = len(self.free)
        Q, R = np.linalg.qr(projection.beyond)
        dependent = np.abs(R.diagonal()[1:]) <= noise[1 : len(R)]
        count = min(1 + int(np.append(dependent, True).argmax()), len(Q) - r)
        R = R[:count, :count]
        # Gram-Schmidt is orthogonal to working precision the second time.
        again = self._project(Q[:, :count])
        Q, second = np.linalg.qr(again.beyond)
        whole = np.zeros((r + count, r + count), order="F")
        whole[:r, :r] = self._R
        whole[:r, r:] = projection.within[:, :count] + again.within @ R
        whole[r:, r:] = second @ R
        self._R = whole
        self._Q = np.vstack([self._Q.T, Q.T]).T  # in F order, which qr_delete updates in place
        self.free = np.append(self.free, columns[:count])
        self.sign[columns[:count]] = side[columns[:count]]
