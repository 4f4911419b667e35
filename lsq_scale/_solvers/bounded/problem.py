"""A `Region` in the units of a factor, and the least objective within it, for each target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._errors import listing
from ..._model.region import Region
from ..._numerics.double import Double, exponent_of, two_sum
from ..._numerics.lapack import under_diagonal
from ..._numerics.matmul import exact_matmul
from ..._numerics.norms import norm, norms
from ..._numerics.tolerances import FACTOR_ROUNDING
from ..._types import EPS, Bools, Floats, Ints
from ..equilibrated import EquilibratedFactor
from .active_set import BoundedSet, Segments
from .equalities import Tableau
from .start import MIN_COLUMNS, pivoted
from .ties import Shortest, shortest_within

_FAR = 1e100  # a coefficient of this size in scaled units leaves y no digit of the residual


@dataclass(frozen=True, kw_only=True)
class Position:
    """Which coefficients of one target are held, and where."""

    free: Ints
    held_at: Floats
    """NaN for a free coefficient."""
    on_right: Bools
    """The side of its kink on which a coefficient lies, or to which it would move."""
    on_edge: Bools
    """Whether rounding may be all that holds it."""
    multipliers: Floats
    converged: bool

    def movable(self) -> Ints:
        return np.union1d(self.free, np.flatnonzero(self.on_edge))


class BoundedProblem:
    """min ½‖y - Xb‖² + ½‖Λb‖² + Σ l1ⱼ·|bⱼ| over a region, in scaled units. ``l1`` has shape (p, k)."""

    def __init__(self, scaled: EquilibratedFactor, region: Region, l1: Floats | None) -> None:
        p = scaled.p
        self.scaled = scaled
        self.region = region
        self.l1 = l1
        down = -scaled.coef_exponent()[1:]
        with np.errstate(over="ignore"):
            self._low = np.ldexp(region.low[:, None], down)
            self._high = np.ldexp(region.high[:, None], down)
            matrix, values = _scaled_equalities(scaled, region)
        if (self._low > _FAR).any() or (self._high < -_FAR).any() or (np.abs(values) > _FAR).any():
            raise ValueError(
                "The bounds or constraints force fitted values of over 1e100 times the size of y."
            )
        self._all_equalities = matrix, values
        self.tableau = Tableau(matrix, np.arange(p))
        self.C = matrix[self.tableau.rows]
        self._c = values[self.tableau.rows]

        R = scaled.R
        if scaled.penalty is not None:
            R = under_diagonal(np.concatenate([scaled.penalty, np.zeros(len(values.T))]), R)
        self.S = np.vstack([self.C, R[:p, :p]])
        self._z = R[:p, p:]
        self._unreachable = norms(R[p:, p:], 0)
        self.noise = scaled.factor.moments.rank_noise(scaled.raw, norms(self.S, 0))
        self.positions: list[Position] = []
        """For each target, as of the last solution or correction."""

    @cached_property
    def _products(self) -> Floats:
        return self.S.T @ self.S

    def segments(self, t: int) -> Segments:
        segments = Segments.between(self._low[:, t], self._high[:, t])
        if self.l1 is None:
            return segments
        return replace(segments, kink=np.zeros(self.scaled.p), left=-self.l1[:, t], right=self.l1[:, t])

    def columns(self) -> tuple[list[int], list[int]]:
        """Return those that are free for some target; and those, with any that only rounding may hold."""
        free = np.unique(np.concatenate([position.free for position in self.positions]))
        movable = np.unique(np.concatenate([position.movable() for position in self.positions]))
        return free.tolist(), movable.tolist()

    def at_bound(self, b: Floats) -> Bools:
        return np.asarray((b <= self._low) | (b >= self._high))

    def miss(self, t: int, b: Floats, allowed: float) -> float:
        """Return by how much b misses an equality, beyond what is allowed, as a share of its terms."""
        terms = np.abs(self.C) @ np.abs(b) + np.abs(self._c[:, t])
        excess = np.abs(self._c[:, t] - self.C @ b) - allowed
        return float(np.max(excess / np.maximum(terms, 1e-300), initial=0.0))

    def within_equalities(self, steps: Floats) -> Double:
        """Correct steps that keep the equalities up to rounding, so that they do in double-double."""
        low = np.zeros(steps.shape)
        if len(self.C):
            low[self.tableau.basis] = -self.tableau.E @ exact_matmul(self._all_equalities[0], steps).hi
        return two_sum(steps, low)

    def contains(self, b: Floats, margin: Floats) -> bool:
        """Tell whether slopes lie within the bounds by more than a margin."""
        return bool(((self._low < b - margin) & (b + margin < self._high)).all())

    def solve(self, guess: Floats | None) -> Floats:
        """Return the slopes, of shape (p, k). A ``guess`` may be given if the columns are independent."""
        slopes = np.empty(self._low.shape)
        self.positions = []
        for t in range(len(slopes.T)):
            slopes[:, t], position = self._solve(t, None if guess is None else guess[:, t])
            self.positions.append(position)
        return slopes

    def _solve(self, t: int, guess: Floats | None) -> tuple[Floats, Position]:
        segments = self.segments(t)
        start = np.clip(np.zeros(self.scaled.p) if guess is None else guess, segments.low, segments.high)
        free = np.sort(self.tableau.basis)
        if len(self._all_equalities[0]):
            start = self._feasible(t, np.clip(0.0, segments.low, segments.high))
        elif guess is not None and len(guess) >= MIN_COLUMNS:
            start = pivoted(self._products, guess, segments.low, segments.high)
        if guess is not None:
            free = np.union1d(free, np.flatnonzero((segments.low < start) & (start < segments.high)))
        active = BoundedSet(self.S, len(self.C), self.noise, free, start >= segments.kink)
        target = np.concatenate([self._c[:, t], self._z[:, t]])
        b = active.solve(target, segments, start, self._unreachable[t])
        return b, self._position(active, b, b, t)

    def _feasible(self, t: int, start: Floats) -> Floats:
        """Return a point of the region. It minimises ‖c - Cx‖."""
        matrix, values = self._all_equalities
        # In units of the columns' own lengths, a small entry counts as much as a large one.
        exponent = exponent_of(np.abs(matrix).max(axis=0))
        C = np.ldexp(matrix, -exponent)
        rows = exponent_of(np.abs(C).max(axis=1))
        C = np.ldexp(C, -rows[:, None])
        c = np.ldexp(values[:, t], -rows)
        bounds = Segments.between(np.ldexp(self._low[:, t], exponent), np.ldexp(self._high[:, t], exponent))
        active = BoundedSet(C, 0, FACTOR_ROUNDING * norms(C, 0), np.arange(0), np.ones(len(start), bool))
        x = active.solve(c, bounds, np.ldexp(start, exponent))
        miss = c - C @ x
        missed = np.abs(miss) > 64 * EPS * norm(np.abs(c) + np.abs(C) @ np.abs(x))
        if missed.any():
            pressed = np.abs(miss @ C) > np.sqrt(EPS) * (np.abs(miss) @ np.abs(C))
            raise _infeasible(self.region, np.flatnonzero(missed), np.flatnonzero(pressed))
        return np.asarray(np.ldexp(x, -exponent))

    def correction(self, b: Double, descent: Double, rss: Floats) -> Floats:
        """Return the step from b to the solution, given XᵀWr - Λ²b and Σw·r² there.

        The step solves a problem of the same kind, with z = 0, the segments moved by -b, and the gradient
        added to their slopes. Those terms nearly cancel, which is why they are summed beyond float64.
        """
        varies = self.S[len(self.C) :].T.any(axis=1, keepdims=True)
        descent = descent * varies  # The gradient of a constant column is only rounding.
        step = np.empty(self._low.shape)
        for t, residual in enumerate(np.sqrt(rss)):
            step[:, t], self.positions[t] = self._correct(t, b[:, t], descent[:, t], residual)
        return step

    def _correct(self, t: int, b: Double, descent: Double, residual: float) -> tuple[Floats, Position]:
        position = self.positions[t]
        segments = self.segments(t)
        target = np.zeros(len(self.S))
        if len(self.C):
            descent = descent - exact_matmul(self.C.T, position.multipliers[:, None])[:, 0]
            target[: len(self.C)] = (-exact_matmul(self.C, b[:, None])[:, 0] + self._c[:, t]).hi
        moved = Segments(
            low=(segments.low - b.hi) - b.lo,
            high=(segments.high - b.hi) - b.lo,
            kink=(segments.kink - b.hi) - b.lo,
            left=(-descent + segments.left).hi,
            right=(-descent + segments.right).hi,
        )
        active = BoundedSet(self.S, len(self.C), self.noise, position.free, position.on_right)
        step = active.solve(target, moved, np.zeros(len(b.hi)), residual)
        reached = np.select(
            [step == moved.low, step == moved.high, step == moved.kink],
            [segments.low, segments.high, segments.kink],
            b.hi + step,
        )
        found = self._position(active, reached, b.hi, t)
        return step, replace(found, multipliers=position.multipliers + found.multipliers)

    def snapped(self, t: int, b: Floats, rounding: Floats) -> Floats:
        """Put slopes on an end that they are within rounding of, unless that would break an equality."""
        position = self.positions[t]
        lower, upper = self.segments(t).ends(position.on_right)
        held = np.ones(len(b), dtype=bool)
        held[position.movable()] = False
        zero = (np.abs(b) <= rounding) & self.C.any(axis=0)
        snapped = np.select(
            [held, b - lower <= rounding, upper - b <= rounding, zero], [b, lower, upper, 0.0], b
        )
        return snapped if self.miss(t, snapped, 0.0) <= max(self.miss(t, b, 0.0), 64 * EPS) else b

    def shortest(self, t: int, b: Floats) -> Shortest:
        """Return the solution of minimum norm, given one solution."""
        position = self.positions[t]
        slopes = b.copy()
        tied = np.zeros(len(b), dtype=bool)
        if not position.on_edge.any():
            return Shortest(slopes=slopes, tied=tied)
        at = position.movable()
        lower, upper = self.segments(t).ends(position.on_right)
        bounds = Segments.between(lower[at], upper[at])
        found = shortest_within(self.S[:, at], self.noise[at], self.scaled.exponent[at], bounds, b[at])
        slopes[at] = found.slopes
        tied[at] = found.tied
        return replace(found, slopes=slopes, tied=tied)

    def _position(self, active: BoundedSet, reached: Floats, b: Floats, t: int) -> Position:
        scaled = self.scaled
        size = scaled.norms[: scaled.p]
        residual = norm(scaled.y[:, t] - scaled.X @ b)
        # The noise of a column meets the residual, and the rounding of the residual meets the column.
        rounding = 2 * self.noise * residual + 64 * EPS * size * (1 + size @ np.abs(b))
        moves = active.moves
        held_at = reached.copy()
        held_at[active.free] = np.nan
        return Position(
            free=np.sort(active.free),
            held_at=held_at,
            on_right=np.where(np.isnan(held_at), active.on_right, moves.on_right),
            on_edge=moves.gain >= -(rounding + moves.rounding),
            multipliers=active.multipliers,
            converged=active.converged,
        )


def with_constants_rescaled(scaled: EquilibratedFactor, matrix: Floats) -> EquilibratedFactor:
    """Give a constant column the scale of the others in its equalities. The data give it none."""
    p = scaled.p
    size = scaled.norms[:p] if scaled.penalty is None else np.hypot(scaled.norms[:p], scaled.penalty)
    constant = size <= scaled.factor.moments.rank_noise(scaled.raw, size)
    if not (constant & matrix.any(axis=0)).any():
        return scaled
    entries = np.where(matrix != 0, exponent_of(matrix), np.nan)
    largest = np.fmax.reduce((entries - scaled.exponent[:p])[:, ~constant], axis=1, initial=np.nan)
    # A row of constant columns alone leaves their scale open, so they get that of y.
    wanted = np.fmax.reduce(entries - largest[:, None], axis=0)
    wanted = np.where(np.isnan(wanted), scaled.exponent[p], wanted).astype(np.int64)
    exponent = scaled.exponent.copy()
    exponent[:p][constant] = wanted[constant]
    varies = np.append(~constant, np.ones(len(exponent) - p, dtype=bool))
    return replace(
        scaled,
        exponent=exponent,
        R=scaled.R * varies,
        norms=scaled.norms * varies,
        raw=scaled.raw * ~constant,
        mean=scaled.mean.ldexp(scaled.exponent - exponent),
        gram_noise=scaled.gram_noise * varies,
        qr_noise=scaled.qr_noise * varies,
        penalty=None
        if scaled.penalty is None
        else np.ldexp(scaled.penalty, (scaled.exponent - exponent)[:p]),
    )


def _infeasible(region: Region, rows: Ints, columns: Ints) -> ValueError:
    """Name the equalities that are missed, and the coefficients whose bounds are in the way."""
    labels = list(dict.fromkeys(region.labels[i] for i in rows))
    shown = ", ".join(labels[:12]) + (f" and {len(labels) - 12:,} more" if len(labels) > 12 else "")
    where = f" within the bounds of {listing([region.names[j] for j in columns])}" if len(columns) else ""
    return ValueError(f"No coefficients meet these constraints{where}: {shown}.")


def _scaled_equalities(scaled: EquilibratedFactor, region: Region) -> tuple[Floats, Floats]:
    """Return C, with the largest entry of each row near 1, and c of shape (m, k). No digit changes."""
    columns = -scaled.exponent[: scaled.p]
    sizes = np.where(region.matrix != 0, exponent_of(region.matrix) + columns, -4096)
    rows = -sizes.max(axis=1, keepdims=True, initial=-4096) * region.matrix.any(axis=1, keepdims=True)
    matrix = np.ldexp(region.matrix, rows + columns)
    return matrix, np.ldexp(region.values[:, None], rows - scaled.exponent[scaled.p :])
