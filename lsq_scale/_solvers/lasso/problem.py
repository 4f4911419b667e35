"""The lasso and the elastic net on one factor: min Σw·r²/(2Σw) + αρ‖s∘b‖₁ + ½α(1 - ρ)‖s∘b‖², s as in ridge.

Σw·r² is ‖z - Rb‖² for the factor [R z], so an active-set method finds the exact solution without the data.
In scaled units, and times Σw, the objective is ½‖z - Rb‖² + ½‖Λb‖² + Σ l1ⱼ·|bⱼ|.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._errors import ConvergenceWarning, RankWarning, warn
from ..._messages import Keyword, Message
from ..._model.factor import RFactor
from ..._numerics.double import Double
from ..._numerics.lapack import NARROW, triangular
from ..._numerics.norms import norms
from ..._types import EPS, Bools, Floats, Ints
from ..equilibrated import EquilibratedFactor
from ..ridge import Ridge, penalty_scales
from ..system import TriangularSystem
from .active_set import ActiveSet, Kinks
from .coordinate_descent import Penalty
from .start import pivoted_start
from .ties import shortest_solution

GAP_GOAL = 1e-12
"""The duality gap that a solution may have, as a share of the objective at b = 0."""

_MAX_CONDITION = 1e6  # up to which two steps by the inverse factor leave only rounding
_FEW_COLUMNS = 256  # up to which a guess that fails costs little
_MAX_GUESS = 1e4  # longer slopes cancel so far that XᵀX may have their signs wrong
_CLEAR_OF_NOISE = 2.0  # times a column's noise. An L2 part that large makes it independent of any others.
_MAX_EXPONENT = 900  # of an L1 weight; far below this, its coefficient is zero already


@dataclass(frozen=True)
class _Descent:
    """The smooth part of the objective at some b."""

    direction: Floats
    """Minus its gradient."""
    rounding: Floats
    """The error that ``direction`` may have."""
    squares: Floats
    """Twice its value."""


class LassoProblem:
    """The problem for any alpha, in scaled units. Each solution is the start for the next."""

    def __init__(self, factor: RFactor, intercept: bool, penalty: Penalty) -> None:
        self._l1_ratio = penalty.l1_ratio
        self._standardize = penalty.standardize
        self._positive = penalty.positive
        self._scales = penalty_scales(factor, penalty.standardize)
        self._factored: list[ActiveSet] = []
        self._confirmed: TriangularSystem | None = None
        """That of the columns in use, while `confirm` has spared their active set."""
        self.scaled = EquilibratedFactor.of(factor, intercept)
        self.slopes = np.zeros((factor.p, self.scaled.y.shape[1]))

    def solve(self, alpha: float, start: Floats | None = None) -> None:
        """Solve from the last solution, or from slopes in the user's units."""
        if self._l1_ratio < 1 or not self._factored or start is not None:
            self._restart(alpha * (1 - self._l1_ratio), start)
        self._l1 = l1_weights(self.scaled, alpha, self._l1_ratio, self._scales)
        if not (self._factored or self.slopes.any()):
            self._guess()
        for t, active in enumerate(self._sets):
            l1 = self._l1[:, t]
            kinks = self._kinks(np.zeros(self.scaled.p), -l1, l1, l1)
            self.slopes[:, t] = active.solve(self.scaled.y[:, t], kinks, self.slopes[:, t])

    def start_at(self, alpha: float, start: Floats) -> None:
        """Take slopes in the user's units as the last solution for an alpha."""
        factored = self._factored
        self._restart(alpha * (1 - self._l1_ratio), start)
        if self._l1_ratio == 1 and np.array_equal(
            [active.sign for active in factored], np.sign(self.slopes.T)
        ):
            self._factored = factored
        self._l1 = l1_weights(self.scaled, alpha, self._l1_ratio, self._scales)

    def _guess(self) -> None:
        """Find slopes to start from, where there are none."""
        X = self.scaled.X
        if self.scaled.p > min(len(X), _FEW_COLUMNS):
            return
        H = X.T @ X + np.diag(self._ridge**2)
        for t, products in enumerate(self.scaled.y.T @ X):
            b = pivoted_start(H, products, self._l1[:, t], self._positive)
            if np.abs(b).sum() < _MAX_GUESS:
                self.slopes[:, t] = b

    def along_segment(self, alpha: float, smaller: Floats) -> Floats:
        """Return the slopes for as many of some falling alphas as keep the signs of the last solution.

        That was for ``alpha``. Without an L2 part, the slopes are linear in alpha until a sign changes.
        """
        rates = np.zeros_like(self.slopes)
        for t, active in enumerate(self._sets):
            rates[active.free, t] = active.response((self._l1[:, t] * active.sign)[active.free])
        shares = (smaller / alpha)[:, None, None]
        path = self.slopes + (1 - shares) * rates
        descent = self._descent(self.slopes)
        X = self.scaled.X
        direction = descent.direction - (1 - shares) * (X.T @ (X @ rates))
        size = self.scaled.norms[: self.scaled.p]
        rounding = descent.rounding + 64 * EPS * size[:, None] * (size @ np.abs(rates))
        held = self._steepness(direction) + rounding < shares * self._l1
        # Far along a segment, the two terms of a slope may cancel.
        kept = path * np.sign(self.slopes) > np.abs(self.slopes) / 64
        right = np.where(self.slopes == 0, held, kept).all(axis=(1, 2))
        return np.asarray(path[: np.append(right, False).argmin()])

    def confirm(self, alpha: float, start: Floats) -> TriangularSystem | None:
        """Solve for the signs of a start, and return the system of its columns if that is the solution.

        That needs no orthogonal factor. It is tried for one target, and many well-conditioned columns.
        """
        if start.shape[1] > 1 or np.count_nonzero(start) <= NARROW:
            return None
        self.start_at(alpha, start)
        sign = np.sign(self.slopes)
        system = TriangularSystem.of(self.scaled, np.flatnonzero(sign))
        if system.rank.condition.upper > _MAX_CONDITION or len(system.rank.constant):
            return None
        b = self.slopes
        for _ in range(2):  # Newton's step, and one more for the rounding of the inverse
            b = b + system.solve(self._descent(b).direction - self._l1 * sign)
        descent = self._descent(b)
        held = self._steepness(descent.direction) + descent.rounding < self._l1
        if not np.where(sign == 0, held | (self.scaled.norms[: len(b), None] == 0), np.sign(b) == sign).all():
            return None
        self.slopes = b
        self._confirmed = system
        return system

    @property
    def _sets(self) -> list[ActiveSet]:
        """One for each target. They are factored from the slopes when they are first needed."""
        if not self._factored:
            A = self.scaled.X.copy()
            self._factored = [ActiveSet(A, self._ridge, self._noise, b) for b in self.slopes.T]
            self._confirmed = None
        return self._factored

    def _kinks(self, at: Floats, left: Floats, right: Floats, l1: Floats) -> Kinks:
        left = np.full_like(left, -np.inf) if self._positive else left
        return Kinks(at=at, left=left, right=right, weight=l1)

    def _steepness(self, direction: Floats) -> Floats:
        return direction if self._positive else np.abs(direction)

    def _restart(self, alpha: float, start: Floats | None) -> None:
        """Scale the factor for the L2 penalty, and drop the factorisations of the columns in use."""
        old = self.scaled
        p = old.p
        ridge = Ridge(alpha, self._standardize, per_weight=True).penalty(old.factor)
        if ridge.any() or old.penalty is not None:
            self.scaled = EquilibratedFactor.of(old.factor, old.intercept, ridge if ridge.any() else None)
        scaled = self.scaled
        self.slopes = np.ldexp(self.slopes, (scaled.exponent - old.exponent)[:p, None])
        if start is not None:
            with np.errstate(over="ignore"):
                start = np.ldexp(start, -scaled.coef_exponent()[1:])
            usable = (np.abs(start) < 1 / EPS) & (self._steepness(start) > 0)
            self.slopes = np.where(usable, start, 0.0)
        self._ridge = np.zeros(p) if scaled.penalty is None else scaled.penalty
        self._noise = scaled.factor.moments.rank_noise(scaled.raw, scaled.norms[:p])
        self._factored = []

    def correction(self, b: Floats, descent: Double, rss: Floats) -> Floats:
        """Return the step from b to the solution, given the data's own XᵀWr - Λ²b.

        The step solves a problem of the same kind, with z = 0, the kinks at -b, and the gradient added to the
        slopes of the penalty. Those two nearly cancel, which is why the gradient must be beyond float64.
        """
        left = (-descent - self._l1).hi
        right = (-descent + self._l1).hi
        z = np.zeros(len(self.scaled.R))
        step = np.zeros_like(b)
        for t, active in enumerate(self._sets):
            kinks = self._kinks(-b[:, t], left[:, t], right[:, t], self._l1[:, t])
            step[:, t] = active.solve(z, kinks, step[:, t], residual=np.sqrt(rss[t]))
        return step

    def step_within_signs(self, descent: Double) -> Floats:
        """Return Newton's step of minimum norm on the columns in use, given the data's own XᵀWr - Λ²b.

        A `correction` first gives one of some tied columns the shares of all, which rounds the fitted values.
        """
        sign = np.sign(self.slopes)
        direction = (descent - self._l1 * sign).hi
        step = np.zeros_like(sign)
        for t in np.flatnonzero(sign.any(axis=0)):
            step[:, t] = TriangularSystem.of(self.scaled, np.flatnonzero(sign[:, t])).solve(direction[:, t])
        return step

    def in_use(self) -> Bools:
        """Tell which slopes of the last solution or correction are not zero, of shape (p, k)."""
        return np.array([active.sign != 0 for active in self._sets]).T

    def _descent(self, b: Floats) -> _Descent:
        scaled = self.scaled
        size = scaled.norms[: scaled.p]
        r = scaled.y - scaled.X @ b
        shrunk = self._ridge[:, None] * b
        rss = (r * r).sum(axis=0)
        # The noise of a column meets r, and the rounding of r meets the column.
        rounding = 2 * self._noise[:, None] * np.sqrt(rss) + 64 * EPS * size[:, None] * (1 + size @ np.abs(b))
        return _Descent(
            direction=scaled.X.T @ r - self._ridge[:, None] * shrunk,
            rounding=rounding,
            squares=rss + (shrunk * shrunk).sum(axis=0),
        )

    def gap(self) -> float:
        """Return the worst of the `gaps`."""
        return float(np.max(self.gaps()))

    def gaps(self) -> Floats:
        """Return each target's gap. The dual point is the residual, shortened until it is feasible."""
        b = self.slopes
        l1 = self._l1
        descent = self._descent(b)
        # At the solution the direction is l1·sign(b) wherever b is not zero. Rounding is not held against it.
        wanted = l1 * np.sign(b)
        miss = descent.direction - wanted
        direction = wanted + np.sign(miss) * np.maximum(np.abs(miss) - descent.rounding, 0.0)
        steepness = self._steepness(direction)
        share = np.divide(l1, steepness, out=np.ones_like(l1), where=steepness > l1).min(axis=0, initial=1.0)
        gap = (1 - share) ** 2 * descent.squares / 2 + ((wanted - share * direction) * b).sum(axis=0)
        total = self.scaled.norms[self.scaled.p :] ** 2 / 2
        return np.asarray(gap / np.maximum(total, 1e-300))

    def on_edge(self, b: Floats) -> Floats:
        """Return the sign that a zero coefficient would take, if rounding may be all that keeps it zero."""
        descent = self._descent(b)
        close = self._steepness(descent.direction) >= self._l1 - descent.rounding
        sign = 1.0 if self._positive else np.copysign(1.0, descent.direction)
        return np.asarray(sign * ((b == 0) & close), dtype=np.float64)

    def has_lost_ridge(self) -> bool:
        """Tell whether the columns that the last solution may use are dependent in spite of an L2 part."""
        if self.scaled.penalty is None or (self._ridge > _CLEAR_OF_NOISE * self._noise).all():
            return False
        doubted = np.flatnonzero((self.slopes + self.on_edge(self.slopes)).any(axis=1))
        return len(TriangularSystem.of(self.scaled, doubted).rank.dependent) > 0

    def shortest(self, b: Floats) -> tuple[Floats, Bools]:
        """Return the solution of minimum norm, and the columns in which other solutions differ from it."""
        b = b.copy()
        on_edge = self.on_edge(b)
        tied = np.zeros(len(b), dtype=bool)
        if not on_edge.any():
            return b, tied
        rounding = self._descent(b).rounding
        for t in np.flatnonzero(on_edge.any(axis=0) & b.any(axis=0)):
            sign = np.sign(b[:, t] + on_edge[:, t])
            used = np.flatnonzero(sign)
            A = triangular(self._sets[t].columns(used))
            slope = (self._l1[:, t] * sign)[used]
            # Rounding hides the sign of a gradient that is no larger than a tiny penalty.
            lost = (b[used, t] == 0) & (rounding[used, t] > self._l1[used, t])
            if lost.any() and not self._positive:
                # The gradient of a combination of the others is that combination of theirs.
                combination = np.linalg.lstsq(A[:, ~lost], A[:, lost], rcond=EPS)[0]
                slope[lost] = np.copysign(slope[lost], slope[~lost] @ combination)
            b[used, t], moves = shortest_solution(A, self._noise[used], slope, b[used, t])
            tied[used[moves]] = True
        return b, tied

    def penalty_errors(self, b: Floats) -> tuple[Floats, Bools]:
        """Return the errors from rounding the L1 weights, and the slopes of b that only this keeps from 0."""
        errors = np.zeros((1 + len(b), b.shape[1]))
        spurious = np.zeros(b.shape, dtype=bool)
        for t in range(b.shape[1]):
            free, sign, response = self._response(t)
            pull = EPS * (self._l1[:, t] * sign)[free]
            # The columns share one rounding error, unless each has its own standard deviation.
            if not self._standardize:
                errors[1 + free, t] = np.abs(response(pull))
                if (np.abs(b[free, t]) > 64 * EPS).all():
                    continue
            apart = norms(response(np.diag(pull)), 1)
            if self._standardize:
                errors[1 + free, t] = apart
            spurious[free, t] = np.abs(b[free, t]) <= np.minimum(16 * apart, 64 * EPS)
        return errors, spurious

    def _response(self, t: int) -> tuple[Ints, Floats, Callable[[Floats], Floats]]:
        """Return a target's free columns, the signs of all, and `ActiveSet.response`."""
        if self._confirmed is None:
            active = self._sets[t]
            return active.free, active.sign, active.response
        free = self._confirmed.rank.independent
        G = self._confirmed.inverse_factor[free]
        return free, np.sign(self.slopes[:, t]), lambda slopes: G @ (G.T @ slopes)


def l1_weights(scaled: EquilibratedFactor, alpha: float, l1_ratio: float, scales: Floats) -> Floats:
    """Return α·ρ·Σw·s in scaled units, of shape (p, k)."""
    # The powers of two are kept apart, since a partial product may be out of range.
    common, common_exponent = np.frexp([alpha, scaled.factor.moments.weight])
    scales, scale_exponent = np.frexp(scales)
    exponent = common_exponent.sum() + scale_exponent - scaled.exponent[: scaled.p]
    exponent = np.minimum(exponent[:, None] - scaled.exponent[scaled.p :], _MAX_EXPONENT)
    return np.asarray(np.ldexp(l1_ratio * common.prod() * scales[:, None], exponent))


def warn_of_gap(gap: float) -> None:
    if not gap <= GAP_GOAL:
        warn(
            Message(
                f"The lasso stopped with a relative duality gap of {gap:.1e}, where {GAP_GOAL:.0e} was the "
                "goal. Raise ",
                Keyword("alpha"),
                ", lower ",
                Keyword("l1_ratio"),
                ", or leave out columns that nearly depend on others.",
            ),
            ConvergenceWarning,
        )


def warn_of_lost_ridge() -> None:
    warn(
        Message(
            "Some columns depend on each other, and the L2 part of the penalty is lost in their rounding, so "
            "it does not decide their shares. Raise ",
            Keyword("alpha"),
            ".",
        ),
        RankWarning,
    )
