"""The search for the b that minimises ‖y - Ab‖² + bᵀΛb, and the judgement of when it is there.

The notation is that of `Operator`. A search goes in rounds, as iterative refinement does. A round starts from
the gradient as computed from the data, and takes steps, updating the gradient from their products with H,
until that is small. How far the next round has to move shows how wrong the last one was.

A small gradient g proves little by itself: the error is up to ‖g‖/λ_min(H), and a weak direction may hardly
show in g. So a `Probe` searches too, for a known answer that lies in every direction.
"""

from __future__ import annotations

import numpy as np

from ..._types import EPS, Floats, Ints
from .operator import Operator

LEAST_ACCURACY = 1e-6
"""The relative error that still counts as converged, where rounding allows no better."""

_MEMORY_VALUES = 2**21
_MAX_DIRECTIONS = 258
_FOUND = 1e-4  # what a probe may leave; also about the chance that it misses a direction


def _length(v: Floats) -> float:
    return float(np.sqrt(v @ v))


class Directions:
    """The recent directions q of all searches, with qᵢᵀHqⱼ = δᵢⱼ, and what they have shown of H."""

    def __init__(self, operator: Operator, searches: int) -> None:
        self.operator = operator
        self.room = max(min(_MEMORY_VALUES // max(operator.p, 1), _MAX_DIRECTIONS) // 3, searches)
        """How many searches can share the memory."""
        self._basis, self._images = np.empty((2, 3 * self.room, operator.p))
        self.count = 0
        self.least = float(operator.penalty[operator.inverse > 0].min(initial=1.0))
        """No eigenvalue of H is below this."""
        self.trace = 1.0
        """Of H⁻¹ on the directions so far."""
        self.top = 1.0
        """An estimate of λ_max(H), from below."""

    @property
    def bounded(self) -> bool:
        """Whether the penalty alone bounds 1/λ_min(H) well enough, so that no probe is needed."""
        return self.least >= 1e-4

    @property
    def gain(self) -> float:
        """A bound on 1/λ_min(H), once the probe has finished."""
        return 1 / self.least if self.bounded or self.trace * self.least > 1 else self.trace

    def held(self) -> tuple[Floats, Floats]:
        """Return the directions and their products with H, as rows."""
        return self._basis[: self.count], self._images[: self.count]

    def conjugate(self, V: Floats) -> Floats:
        """Remove from each column what the directions cover."""
        basis, images = self.held()
        return np.asarray(V - basis.T @ (images @ V))

    def curvature(self, v: Floats, products: Floats, square: float) -> tuple[Floats, float]:
        """Return Hv and vᵀHv from AᵀAv and ‖Av‖²."""
        pull = self.operator.penalty * v
        return products + pull, square + float(v @ pull)

    def is_null(self, v: Floats, curvature: float) -> bool:
        """Tell whether the columns cancel along v, to within their rounding."""
        return bool(v.any()) and curvature <= _length(self.operator.noise * v) ** 2

    def add(self, v: Floats, image: Floats, curvature: float) -> bool:
        """Keep what is new in a direction, unless too little is for its product to be accurate."""
        basis, images = self.held()
        c = basis @ image
        new = curvature - float(c @ c)
        rest = v - c @ basis
        if not new > 1e-4 * curvature or self.is_null(rest, new):
            return False
        slot, size = self.count % len(self._basis), np.sqrt(new)
        self._basis[slot], self._images[slot] = rest / size, (image - c @ images) / size
        self.count, self.trace = self.count + 1, self.trace + _length(self._basis[slot]) ** 2
        if curvature > 1e-8:
            self.top = max(self.top, float(image @ image) / curvature)
        return True


class Search:
    """The state of one target."""

    def __init__(self, directions: Directions, tol: float) -> None:
        self._directions, self._operator, self._tol = directions, directions.operator, tol
        self._rounds, self._null_floor = 0, 0.0
        self.b = np.zeros(self._operator.p)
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
        self._anchor, self.stalled = self.b, False
        self._best = (np.inf, self.b, self.gradient, self._directions.trace)
        # Rounding leaves this much of the gradient outside the range of H, where no step can remove it.
        self._floor = max(4 * EPS * _length(self._operator.share) * np.sqrt(self.loss), self._null_floor)
        self.settle()

    def settle(self) -> None:
        """Go to the least loss that the directions in memory can reach."""
        basis, images = self._directions.held()
        t = basis @ self.gradient
        self.move(t @ basis, t @ images, float(t @ t))

    def move(self, step: Floats, image: Floats, fall: float) -> None:
        self.b, self.gradient = self.b + step, self.gradient - image
        self.loss, self.fall = max(self.loss - fall, 0.0), self.fall + fall
        if (slope := _length(self.gradient)) < self._best[0]:
            self._best = (slope, self.b, self.gradient, self._directions.trace)

    def retreat(self) -> None:
        """The columns are dependent, and what is left of the gradient is their rounding. Undo its pursuit."""
        slope, self.b, self.gradient, self._directions.trace = self._best
        self._directions.count = 0
        self._null_floor, self.stalled = 2 * slope, True

    def _size(self) -> float:
        """Return what errors are measured against. A b near zero has no leading digits to get right."""
        spread = float(self._operator.share.max(initial=0.0)) * np.sqrt(self.loss) / 16
        return max(_length(self.b), spread, 1e-300)

    @property
    def _exhausted(self) -> bool:
        return self.stalled or _length(self.gradient) <= self._floor

    @property
    def solved(self) -> bool:
        """Whether this round is over."""
        error = _length(self.gradient) * self._directions.gain
        return self._exhausted or error <= self._tol * self._size() / 4

    def judge(self) -> None:
        """End a round that is `solved`."""
        left = _length(self.gradient) * self._directions.gain
        error = (_length(self.b - self._anchor) + left) / self._size()
        self._rounds += 1
        self.finished = error <= self._tol or (self._rounds > 2 and not error < self.error / 2)
        self.converged, self.error = self.finished and error <= max(self._tol, LEAST_ACCURACY), error
        if self.finished:
            self.stop()

    def stop(self) -> None:
        """Go back to the start of the round, for which `rss` is known."""
        self.b, self.finished = self._anchor, True


class Probe(Search):
    """A search for y = 0 from a random b. It can reach b = 0 only by meeting every eigenvalue of H.

    If it stops elsewhere, the columns cancel along b.
    """

    def __init__(self, directions: Directions, seed: int | tuple[int, int]) -> None:
        super().__init__(directions, 0.0)
        self._null = False
        self.b = np.random.default_rng(seed).standard_normal(len(self.b)) * (self._operator.inverse > 0)

    def restart(self, products: Floats, rss: float) -> None:
        null = self._directions.is_null(self.b, rss + float(self._operator.penalty @ self.b**2))
        self._null_floor = 0.0  # with y = 0, the rounding in the gradient shrinks with each round's residual
        super().restart(products, rss)
        self.stalled = self._null = null

    @property
    def solved(self) -> bool:
        return self._exhausted or _length(self.b) <= _FOUND

    def judge(self) -> None:
        self._rounds += 1
        self.converged = self._null or _length(self.b) <= _FOUND
        self.finished = self.converged or self._rounds > 3

    @property
    def found(self) -> bool:
        """Whether the columns cancel along b."""
        return self.converged and self._null

    @property
    def blur(self) -> float:
        """A bound on the part of such a b that is not in the null space."""
        return _length(self._operator.noise * self.b) * float(np.sqrt(self._directions.gain))

    def dependent(self) -> Ints:
        """Return the columns that have been found to depend on each other."""
        return np.flatnonzero(self.found * np.abs(self.b) > min(self.blur, _FOUND))


def minimise(
    directions: Directions, owners: list[Search], everyone: list[Search], V: Floats, *found: Floats
) -> None:
    """Add the unit columns of V, which their owners proposed, and take every search to its least loss."""
    added, lost = False, []
    for search, v, products, square in zip(owners, V.T, found[0].T, found[1], strict=True):
        image, curvature = directions.curvature(v, products, square)
        if directions.is_null(v, curvature):
            lost.append(search)
        else:
            added |= directions.add(v, image, curvature)
    for search in everyone:
        if not search.stalled:
            search.settle()
    for search in owners:
        search.stalled = not added
    if not added:
        for search in lost:
            search.retreat()
