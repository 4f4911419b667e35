"""An active-set method for least squares plus a penalty with one kink in each coefficient.

    min ½‖z - Ad‖² + ½‖ridge∘d‖² + Σ φⱼ(dⱼ),   φⱼ convex, and linear on either side of its kink

Once it is known which coefficients sit on their kink, and on which side the others lie, this is a linear
problem. The method moves towards its solution until a coefficient reaches its kink, fixes that one, and
frees those whose gradient is steeper than their penalty. Each round lowers the objective, so it ends, at
the exact solution. A QR factorisation of the free columns is updated on the way, and XᵀX is never formed.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from .._types import EPS, Floats, Ints

ROUNDS_PER_COLUMN = 50


@dataclass(frozen=True)
class Kinks:
    """Where each φⱼ has its kink, and its slopes on either side. For λ|d| they are 0, -λ and λ."""

    at: Floats
    left: Floats
    right: Floats


class ActiveSet:
    """The free columns and their factorisation, which the next problem with the same A starts from.

    Column j, of length at most 1 with its ridge, is known to within ``noise[j]``.
    """

    def __init__(self, A: Floats, ridge: Floats, noise: Floats, sign: Floats) -> None:
        self.A, self.ridge, self.noise = A, ridge, noise
        self.size = np.linalg.norm(A, axis=0)
        self.sign = sign.copy()
        """The side of its kink on which each coefficient lies; 0 for one that is fixed on it."""
        self.free = np.flatnonzero(sign)
        self._top = len(ridge) if ridge.any() else 0
        self._Q, self._R = np.linalg.qr(self.columns(self.free))

    def columns(self, which: Ints) -> Floats:
        """Return some columns of diag(ridge) stacked on A."""
        stacked = np.zeros((self._top + len(self.A), len(which)))
        stacked[self._top :] = self.A[:, which]
        if self._top:
            stacked[which, np.arange(len(which))] = self.ridge[which]
        return stacked

    def solve(self, z: Floats, kinks: Kinks, start: Floats, residual: float = 0.0) -> Floats:
        """Return the solution, from a start that agrees with `sign`.

        If the slopes of ``kinks`` hold products with a residual, its length bounds what `noise` does to them.
        """
        d, seen = np.where(self.sign == 0, kinks.at, start), set()
        for _ in range(ROUNDS_PER_COLUMN * (len(d) + 1)):
            r = self._descend(z, kinks, d)
            pull = r @ self.A - self.ridge**2 * d
            excess = np.maximum(pull - kinks.right, kinks.left - pull)
            length = float(np.sqrt(r @ r))
            rounding = 16 * EPS * (length * self.size + (kinks.right - kinks.left) / 2)
            steep = np.flatnonzero((self.sign == 0) & (excess > rounding))
            # Only rounding can lead back to the same signs.
            if not len(steep) or self.sign.tobytes() in seen:
                break
            seen.add(self.sign.tobytes())
            steep = steep[np.argsort(-excess[steep] / np.hypot(self.size, self.ridge)[steep], kind="stable")]
            side, batch = np.where(pull > kinks.right, 1.0, -1.0), max(len(self.free) // 2, 8)
            batches = (steep[i : i + batch] for i in range(0, len(steep), batch))
            excess /= max(length, residual, 1e-300)
            if not any(self._admit(some, side, excess, kinks, d) for some in batches):
                break
        return d

    def response(self, slopes: Floats) -> Floats:
        """Return how far the free coefficients move, column by column, when their slopes change."""
        return _solve(self._R, _solve(self._R, slopes, transposed=True))

    def _descend(self, z: Floats, kinks: Kinks, d: Floats) -> Floats:
        """Move d to the best point that no coefficient must cross its kink for. Return z - Ad."""
        while True:
            free, Q = self.free, self._Q
            sign, at = self.sign[free], kinks.at[free]
            fixed = np.where(self.sign == 0, kinks.at, 0.0)
            rest = np.concatenate([np.zeros(self._top), z - self.A @ fixed if fixed.any() else z])
            # RᵀR·d = RᵀQᵀz - slopes
            held = _solve(self._R, np.where(sign > 0, kinks.right[free], kinks.left[free]), transposed=True)
            reach = rest @ Q
            goal = _solve(self._R, reach - held)
            if (sign * (goal - at) > 0).all():
                d[free] = goal
                rest -= Q @ reach
                return np.asarray(rest - Q @ (rest @ Q - held))[self._top :]
            self._advance(goal - d[free], np.flatnonzero(sign * (goal - at) <= 0), kinks, d)

    def _advance(self, direction: Floats, closing: Ints, kinks: Kinks, d: Floats) -> float:
        """Move the free coefficients until one of those ``closing`` in on their kinks arrives, and fix it."""
        free = self.free
        room = np.maximum(self.sign[free] * (d[free] - kinks.at[free]), 0.0)[closing]
        times = room / np.maximum(np.abs(direction[closing]), 1e-300)
        time = float(times.min())
        d[free] += time * direction
        arrived = closing[times == time]
        for i in arrived[::-1]:
            r = len(self._R) - 1
            if i < r:
                self._Q, self._R = scipy.linalg.qr_delete(
                    self._Q, self._R, i, which="col", overwrite_qr=True, check_finite=False
                )
            self._Q, self._R = self._Q[:, :r], self._R[:r, :r]
        d[free[arrived]], self.sign[free[arrived]] = kinks.at[free[arrived]], 0.0
        self.free = np.delete(free, arrived)
        return time

    def _admit(self, some: Ints, side: Floats, excess: Floats, kinks: Kinks, d: Floats) -> bool:
        """Free those columns that are independent of the free ones; failing that, exchange one."""
        within, beyond = self._project(self.columns(some))
        combination = _solve(self._R, within)
        blur = self.noise[some] + np.linalg.norm(self.noise[self.free, None] * combination, axis=0)
        new = np.linalg.norm(beyond, axis=0) > blur
        if new.any():
            self._append(some[new], side, within[:, new], beyond[:, new], blur[new])
            return True
        # Trading a dependent column for its combination leaves the fit as it is, and lowers the penalty.
        for i in np.flatnonzero(excess[some] > blur):
            direction = -side[some[i]] * combination[:, i]
            closing = np.flatnonzero(self.sign[self.free] * direction < -blur[i])
            if len(closing):
                d[some[i]] += side[some[i]] * self._advance(direction, closing, kinks, d)
                self._append(some[[i]], side, *self._project(self.columns(some[[i]])), blur[[i]])
                return True
        return False

    def _project(self, columns: Floats) -> tuple[Floats, Floats]:
        within = self._Q.T @ columns
        return within, columns - self._Q @ within

    def _append(self, some: Ints, side: Floats, within: Floats, beyond: Floats, blur: Floats) -> None:
        """Extend the factorisation, up to the first column that depends on those before it."""
        Q, R = np.linalg.qr(beyond)
        lost = np.abs(R.diagonal()[1:]) <= blur[1 : len(R)]
        r = len(self.free)
        count = min(1 + int(np.append(lost, True).argmax()), len(Q) - r)
        # Gram-Schmidt is orthogonal to working precision the second time.
        again, Q = self._project(Q[:, :count])
        Q, second = np.linalg.qr(Q)
        R, whole = R[:count, :count], np.zeros((r + count, r + count), order="F")
        whole[:r, :r], whole[:r, r:], whole[r:, r:] = self._R, within[:, :count] + again @ R, second @ R
        self._Q, self._R = np.vstack([self._Q.T, Q.T]).T, whole
        self.free = np.append(self.free, some[:count])
        self.sign[some[:count]] = side[some[:count]]


def _solve(R: Floats, values: Floats, transposed: bool = False) -> Floats:
    return np.asarray(scipy.linalg.lapack.dtrtrs(R, values, trans=transposed)[0]) if len(R) else values
