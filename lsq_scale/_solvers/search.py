"""One target's search for the b that minimises ‖y - Ab‖² + bᵀΛb, and the judgement of when it is there.

The notation is that of `Operator`. The search goes in rounds, as iterative refinement does. A round starts
from the gradient as computed from the data, and takes steps, updating the gradient from their products with
H, until that is small. How far the next round has to move shows how wrong the last one was.
"""

from __future__ import annotations

import numpy as np

from .._summary.operator import Operator
from .._types import EPS, Floats

LEAST_ACCURACY = 1e-6
"""The relative error that still counts as converged, where rounding allows no better."""

_FINE = 1e-3  # the backward error to reach, as a share of tol


def _length(v: Floats) -> float:
    return float(np.sqrt(v @ v))


class Search:
    """The state of one target. It keeps up to ``memory`` past directions q, with qᵢᵀHqⱼ = δᵢⱼ."""

    def __init__(self, operator: Operator, tol: float, memory: int) -> None:
        self._operator, self._tol = operator, tol
        self._breadth = _length(operator.share)
        self._least = float(operator.penalty[operator.inverse > 0].min(initial=1.0))
        """No eigenvalue of H is below this."""
        self._basis, self._images = np.empty((2, memory, operator.p))
        self._count = 0
        self._gain = 1.0
        """An estimate of 1/λ_min(H), from the directions so far."""
        self._null_floor = 0.0
        self.b = np.zeros(operator.p)
        self.top = 1.0
        """An estimate of λ_max(H), from below."""
        self.error = np.inf
        """The relative error of b, as estimated at the end of the last round."""
        self.fall = 0.0
        """The decrease of the loss since this was last set to zero."""
        self.finished = self.converged = False

    def restart(self, products: Floats, rss: float) -> None:
        """Begin a round from Aᵀ(y - Ab) and ‖y - Ab‖²."""
        pull = self._operator.penalty * self.b
        self.gradient, self.rss = products - pull, rss
        self.loss = rss + float(self.b @ pull)
        self._anchor, self._moved, self._stalled = self.b, False, False
        self._best = (np.inf, self.b, self._gain)
        # Rounding leaves this much of the gradient outside the range of H, where no step can remove it.
        self._floor = max(4 * EPS * self._breadth * np.sqrt(self.loss), self._null_floor)
        self._settle()

    def _held(self) -> tuple[Floats, Floats]:
        return self._basis[: self._count], self._images[: self._count]

    def _settle(self) -> None:
        """Go to the least loss that the directions in memory can reach."""
        basis, images = self._held()
        t = basis @ self.gradient
        self._move(t @ basis, t @ images, float(t @ t))

    def _move(self, step: Floats, image: Floats, fall: float) -> None:
        self.b, self.gradient = self.b + step, self.gradient - image
        self.loss, self.fall = max(self.loss - fall, 0.0), self.fall + fall
        if (slope := _length(self.gradient)) < self._best[0]:
            self._best = (slope, self.b, self._gain)

    def conjugate(self, d: Floats) -> Floats:
        """Remove from a direction what the past ones cover."""
        basis, images = self._held()
        return np.asarray(d - (images @ d) @ basis)

    def _observe(self, v: Floats, products: Floats, square: float) -> tuple[Floats, float]:
        """Return Hv and vᵀHv from AᵀAv and ‖Av‖²."""
        pull = self._operator.penalty * v
        image, curvature = products + pull, square + float(v @ pull)
        if curvature > 1e-8:
            self.top = max(self.top, float(image @ image) / curvature)
        self._moved = True
        return image, curvature

    def follow(self, v: Floats, products: Floats, square: float, length: float) -> None:
        """Take a step of the given length along the unit vector v."""
        image, curvature = self._observe(v, products, square)
        if curvature > 0:
            self._gain = max(self._gain, 1 / curvature)
        self._move(length * v, length * image, length * (2 * float(self.gradient @ v) - length * curvature))

    def minimise(self, V: Floats, products: Floats, squares: Floats) -> None:
        """Go to the least loss along the unit columns of V and the directions in memory."""
        self._stalled = True
        for v, product, square in zip(V.T, products.T, squares, strict=True):
            image, before = self._observe(v, product, square)
            if v.any() and before <= _length(self._operator.noise * v) ** 2:
                return self._retreat()
            basis, images = self._held()
            c = basis @ image
            curvature = before - float(c @ c)
            if curvature > 1e-6 * before:
                slot, size = self._count % len(self._basis), np.sqrt(curvature)
                self._basis[slot], self._images[slot] = (v - c @ basis) / size, (image - c @ images) / size
                self._gain += _length(self._basis[slot]) ** 2  # the trace of H⁻¹ on the directions
                self._count, self._stalled = self._count + 1, False
        return self._settle()

    def _retreat(self) -> None:
        """The columns are dependent, and what is left of the gradient is their rounding. Undo its pursuit."""
        slope, self.b, self._gain = self._best
        self._null_floor, self._count, self._stalled = 2 * slope, 0, True

    def _size(self) -> float:
        """Return what errors are measured against. A b near zero has no leading digits to get right."""
        spread = float(self._operator.share.max(initial=0.0)) * np.sqrt(self.loss) / 16
        return max(_length(self.b), spread, 1e-300)

    def _error_per_slope(self) -> float:
        return min(self._gain, 1 / self._least) if self._least else self._gain

    @property
    def solved(self) -> bool:
        """Whether this round is over."""
        slope, goal = _length(self.gradient), self._tol * self._size() / 4
        if self._stalled or slope <= max(self._floor, goal * self._least):
            return True
        # A weak direction that has not been met yet is missing from the gain. So b must also be the exact
        # answer for data that differs by far less than tol, or leave next to no residual.
        fine = self._tol * _FINE
        exact = slope <= fine * np.sqrt(self.loss) or np.sqrt(self.rss) <= fine * (1 + _length(self.b))
        return bool(exact and slope * self._gain <= goal)

    def judge(self) -> None:
        """End a round. If it is the last, go back to its start, for which `rss` is known."""
        if self.solved:
            left = _length(self.gradient) * self._error_per_slope()
            error = (_length(self.b - self._anchor) + left) / self._size()
            self.finished = error <= self._tol or not error < self.error / 2
            self.converged, self.error = error <= max(self._tol, LEAST_ACCURACY), error
        else:  # out of epochs
            self.finished, self.converged, self.error = not self._moved, False, np.inf
        if self.finished:
            self.b = self._anchor
