"""Conjugate directions for the b that minimises ‖y - Ab‖² + bᵀΛb, and the test of convergence.

The notation is that of `Operator`. A search goes in rounds, as iterative refinement does. A round starts from
the gradient as computed from the data, and takes steps, updating the gradient from their products with H,
until that is small. How far the next round has to move shows how wrong the last one was.

A small gradient g proves little by itself: the error is up to ‖g‖/λ_min(H), and a weak direction may hardly
show in g. So a `Probe` searches too, for a known answer that lies in every direction.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._types import EPS, Floats, Ints
from .operator import Operator

LEAST_ACCURACY = 1e-6
"""The relative error that still counts as converged, where rounding allows no better."""

_MEMORY_VALUES = 2**21
_LEAST_MEMORY = 2**15
_MAX_DIRECTIONS = 258
PROBE_GOAL = 1e-4  # the length that a probe may keep; also about the chance that it misses a direction
AMPLE_PENALTY = 1e-4  # a least eigenvalue from the penalty alone that makes a probe needless
_AMPLE_IF_EXACT = 1e-9  # the same, where the gradient's rounding does not limit the bound
LEAST_NEW = 1e-4  # the share of a direction's curvature that must be new; subtracting the rest cancels


def length(v: Floats) -> float:
    return float(np.sqrt(v @ v))


class ConjugateBasis:
    """The recent directions q of all searches, with qᵢᵀHqⱼ = δᵢⱼ, and what they have shown of H."""

    def __init__(self, operator: Operator, targets: int, inverse_norm: float | None) -> None:
        """``inverse_norm`` is a bound on that of H, beside any null space, if one is known."""
        self.operator = operator
        self._known_inverse_norm = inverse_norm
        self._least_penalty = float(operator.penalty[operator.inverse > 0].min(initial=1.0))
        """No eigenvalue of H is below this."""
        searches = targets + self.needs_probe
        values = _MEMORY_VALUES
        source = operator.data.source
        if source.is_sparse and source.in_memory:  # A step reads the memory 8 times, and the data once.
            values = min(values, max((source.n_rows or 0) * source.stored_width // 32, _LEAST_MEMORY))
        self.max_searches = max(min(values // max(operator.p, 1), _MAX_DIRECTIONS) // 3, searches)
        """How many searches can share the memory, at three directions each."""
        self._basis = np.empty((3 * self.max_searches, operator.p))
        self._images = np.empty_like(self._basis)
        self._count = 0
        self.inverse_trace = 1.0
        """The trace of H⁻¹ on the directions so far: 1 + Σ‖q‖²."""
        self.largest_eigenvalue = 1.0
        """An estimate of λ_max(H), from below."""
        self.shown_regular = False
        """Whether a probe has come close to zero, which shows that H has no null space."""

    @property
    def needs_probe(self) -> bool:
        return self.may_be_singular and self._known_inverse_norm is None

    @property
    def may_be_singular(self) -> bool:
        """Whether the penalty alone gives too poor a bound on 1/λ_min(H)."""
        return self._least_penalty < (_AMPLE_IF_EXACT if self.operator.exact else AMPLE_PENALTY)

    @property
    def inverse_norm(self) -> float:
        """A bound on ‖H⁻¹‖ = 1/λ_min(H), once the probe has finished."""
        if self._known_inverse_norm is not None:
            return self._known_inverse_norm
        if self.needs_probe and self.inverse_trace * self._least_penalty <= 1:
            return self.inverse_trace
        return 1 / self._least_penalty

    def held(self) -> tuple[Floats, Floats]:
        """Return the directions and their products with H, as rows."""
        return self._basis[: self._count], self._images[: self._count]

    def forget(self, inverse_trace: float) -> None:
        """Drop all directions, and go back to an earlier estimate of the trace."""
        self._count = 0
        self.inverse_trace = inverse_trace

    def conjugate(self, V: Floats) -> Floats:
        """Remove from each column what the directions cover."""
        basis, images = self.held()
        if self.operator.one_hot is not None:
            V = np.column_stack([self.operator.shortest(v) for v in V.T])
        return np.asarray(V - basis.T @ (images @ V))

    def curvature(self, v: Floats, products: Floats, square: float) -> tuple[Floats, float]:
        """Return Hv and vᵀHv from AᵀAv and ‖Av‖²."""
        penalised = self.operator.penalty * v
        return self.operator.within(products + penalised), square + float(v @ penalised)

    def is_null(self, v: Floats, curvature: float) -> bool:
        """Tell whether the columns cancel along v, to within their rounding."""
        return bool(v.any()) and curvature <= length(self.operator.noise * v) ** 2

    def add(self, v: Floats, image: Floats, curvature: float) -> bool:
        """Keep what is new in a direction, unless too little is for its product to be accurate."""
        basis, images = self.held()
        covered = basis @ image
        new_curvature = curvature - float(covered @ covered)
        new = v - covered @ basis
        if not new_curvature > LEAST_NEW * curvature or self.is_null(new, new_curvature):
            return False
        slot = self._count % len(self._basis)  # Once the memory is full, the oldest direction goes.
        size = np.sqrt(new_curvature)
        self._basis[slot] = new / size
        self._images[slot] = (image - covered @ images) / size
        self._count += 1
        self.inverse_trace += length(self._basis[slot]) ** 2
        if curvature > 1e-8:  # A smaller one would leave this Rayleigh quotient to rounding.
            self.largest_eigenvalue = max(self.largest_eigenvalue, float(image @ image) / curvature)
        return True


@dataclass(frozen=True)
class _Checkpoint:
    """The point of a round at which the gradient was shortest."""

    gradient_norm: float
    b: Floats
    step: Floats
    gradient: Floats
    inverse_trace: float


class Search:
    """The state of one target. Its ``gradient`` points downhill: it is Aᵀ(y - Ab) - Λb."""

    def __init__(self, directions: ConjugateBasis, tol: float) -> None:
        self._directions = directions
        self._operator = directions.operator
        self._tol = tol
        self._largest_share = self._operator.share.max(initial=0.0)
        self._rounds = 0
        self._null_floor = 0.0
        """The length of gradient that dependent columns have been found to leave."""
        self.b = np.zeros(self._operator.p)
        self.error = np.inf
        """The relative error of b, as estimated at the end of the last round."""
        self.fall = 0.0
        """The decrease of the loss since this was last set to zero."""
        self.finished = False
        self.converged = False

    def start_round(self, products: Floats, rss: float) -> None:
        """Begin from Aᵀ(y - Ab) and ‖y - Ab‖²."""
        penalised = self._operator.penalty * self.b
        self.gradient = self._operator.within(products - penalised)
        self.rss = rss
        self.loss = rss + float(self.b @ penalised)
        self.stalled = False
        self._start = self.b
        self._step = np.zeros(len(self.b))
        """Since the start of the round. It has digits that are lost in b."""
        self._save_checkpoint(np.inf)
        # Rounding leaves this much of the gradient outside the range of H, where no step can remove it.
        self._floor = max(4 * EPS * length(self._operator.share) * np.sqrt(self.loss), self._null_floor)
        self.minimise_over_directions()

    def minimise_over_directions(self) -> None:
        """Go to the least loss that the directions in memory can reach."""
        basis, images = self._directions.held()
        t = basis @ self.gradient
        self.move(t @ basis, t @ images, float(t @ t))

    def move(self, step: Floats, image: Floats, fall: float) -> None:
        """Take a step, given its product with H and the fall of the loss."""
        self.move_to(step, self.gradient - image, fall)

    def move_to(self, step: Floats, gradient: Floats, fall: float) -> None:
        """Do the same, given the gradient where it leads."""
        self.b = self.b + step
        self._step = self._step + step
        self.gradient = gradient
        self.loss = max(self.loss - fall, 0.0)
        self.fall += fall
        gradient_norm = length(self.gradient)
        if gradient_norm < self._best.gradient_norm:
            self._save_checkpoint(gradient_norm)

    def _save_checkpoint(self, gradient_norm: float) -> None:
        self._best = _Checkpoint(
            gradient_norm=gradient_norm,
            b=self.b,
            step=self._step,
            gradient=self.gradient,
            inverse_trace=self._directions.inverse_trace,
        )

    def restore_checkpoint(self) -> None:
        """End the round at its shortest gradient, after a direction has turned out to be null.

        With dependent columns, rounding leaves a part of the gradient in the null space of H. Steps that try
        to remove it grow without bound, so they and their directions are dropped.
        """
        self.b = self._best.b
        self._step = self._best.step
        self.gradient = self._best.gradient
        self._directions.forget(self._best.inverse_trace)
        self._null_floor = 2 * self._best.gradient_norm
        self.stalled = True

    def _yardstick(self) -> float:
        """Return what errors are measured against. A b near zero has no leading digits to get right."""
        return max(length(self.b), self._lost_in_residual, 1e-300)

    @property
    def _lost_in_residual(self) -> float:
        return float(self._largest_share * np.sqrt(self.loss) / 16)

    def _size(self, error: Floats) -> float:
        return length(error)

    @property
    def _least_gradient(self) -> float:
        return self._floor

    @property
    def _exhausted(self) -> bool:
        return self.stalled or length(self.gradient) <= self._least_gradient

    @property
    def allowed_error(self) -> float:
        return self._tol * self._yardstick()

    @property
    def _remaining(self) -> float:
        """The error of b, if the updated gradient is right and lies along the weakest direction."""
        return self._size(self.gradient) * self._directions.inverse_norm

    @property
    def round_over(self) -> bool:
        return self._exhausted or self._remaining <= self.allowed_error / 4

    @property
    def gradient_goal(self) -> float:
        """A length of the gradient at which the round is likely to be over."""
        return max(self._least_gradient, length(self.gradient) * self.allowed_error / (5 * self._remaining))

    def end_round(self) -> None:
        """Estimate the error of the round's start, and finish if it is small or has ceased to halve."""
        self._judge(length(self.b - self._start) + self._remaining, max(self._tol, LEAST_ACCURACY))

    def _judge(self, distance: float, good_enough: float) -> None:
        error = distance / self._yardstick()
        self._rounds += 1
        if error <= self._tol or (self._rounds > 2 and not error < self.error / 2):
            self.converged = error <= good_enough
            self.stop()
        self.error = error

    def stop(self) -> None:
        """Finish at the start of the round, for which `rss` is known."""
        self.b = self._start
        self.finished = True


class Probe(Search):
    """A search for y = 0 from a random b. It can reach b = 0 only by meeting every eigenvalue of H.

    If it stops elsewhere, the columns cancel along b.
    """

    _max_rounds = 4

    def __init__(self, directions: ConjugateBasis, seed: int | tuple[int, int]) -> None:
        super().__init__(directions, 0.0)
        self._null = False
        start = np.random.default_rng(seed).standard_normal(len(self.b)) * (self._operator.inverse > 0)
        self.b = self._operator.shortest(start)

    def start_round(self, products: Floats, rss: float) -> None:
        self._null = self._ends_here(rss)
        # With y = 0, the rounding in the gradient shrinks with each round's residual.
        self._null_floor = 0.0
        super().start_round(products, rss)
        self.stalled = self._null

    @property
    def gradient_goal(self) -> float:
        """The gradient is -Hb, so it falls at least as fast as b does."""
        return max(self._floor, length(self.gradient) * PROBE_GOAL / (2 * length(self.b)))

    def move_to(self, step: Floats, gradient: Floats, fall: float) -> None:
        super().move_to(step, gradient, fall)
        self._directions.shown_regular |= length(self.b) <= PROBE_GOAL

    def _ends_here(self, rss: float) -> bool:
        return self._directions.is_null(self.b, rss + float(self._operator.penalty @ self.b**2))

    @property
    def round_over(self) -> bool:
        return self._exhausted or length(self.b) <= PROBE_GOAL

    def end_round(self) -> None:
        self._rounds += 1
        self.converged = self._null or length(self.b) <= PROBE_GOAL
        self.finished = self.converged or self._rounds >= self._max_rounds

    @property
    def is_null(self) -> bool:
        """Whether the columns cancel along b."""
        return self.converged and self._null

    @property
    def null_error(self) -> float:
        """A bound on the part of such a b that is not in the null space: ‖Ab‖·√‖H⁻¹‖."""
        return length(self._operator.noise * self.b) * float(np.sqrt(self._directions.inverse_norm))

    @property
    def likely_error(self) -> float:
        """The same from the ‖Ab‖ that was measured."""
        return float(np.sqrt(self.rss * self._directions.inverse_norm))

    def dependent(self) -> Ints:
        """Return the columns that have been found to depend on each other."""
        return np.flatnonzero(self.is_null * np.abs(self.b) > min(self.null_error, PROBE_GOAL))


def minimise(
    directions: ConjugateBasis,
    proposers: list[Search],
    searches: list[Search],
    V: Floats,
    products: Floats,
    squares: Floats,
) -> None:
    """Add the proposed directions, and take every search to its least loss.

    Each column v of V has length 1 and one proposer, and comes with AᵀAv and ‖Av‖².
    """
    added = False
    in_null_space = []
    for search, v, product, square in zip(proposers, V.T, products.T, squares, strict=True):
        image, curvature = directions.curvature(v, product, square)
        if directions.is_null(v, curvature):
            in_null_space.append(search)
        else:
            added |= directions.add(v, image, curvature)
    for search in searches:
        if not search.stalled:
            search.minimise_over_directions()
    for search in proposers:
        search.stalled = not added
    if not added:
        for search in in_null_space:
            search.restore_checkpoint()
