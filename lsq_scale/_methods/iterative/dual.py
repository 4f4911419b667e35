"""Conjugate gradients on the rows' side, for wide sparse data in memory. Their vectors have n entries.

With K = X·diag(scales)⁻²·Xᵀ and D = α/w, the slopes are b = Xᵀa/scales², where (K + D)·a + c = y. With an
intercept c, Σa = 0; without one, c = 0. Such a b lies in the row space, so it has the minimum norm.

A few long columns U, such as numbers beside dummies, would dominate K. So S scales the rows to give the rest
of K + D a unit diagonal, and F = (I + S·U·Uᵀ·S)^(-1/2) takes those columns in exactly. The intercept is the
limit of an ever longer one. The steps solve M·u = F·S·y, for M = F·S·(K + D)·S·F and a = S·F·u.

If those equations miss by r, then ‖scales∘δb‖ and ‖√D·δa‖ are at most √(rᵀM⁻¹r) ≤ ‖r‖·√‖M⁻¹‖. Each round
ends with r from double-double arithmetic, so that the bound does not rest on the steps' own updates.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from ..._backends import Block
from ..._backends.compiled.dual import DualSearch, System, exact_products
from ..._errors import RankWarning, warn
from ..._messages import Keyword, Message
from ..._model.estimate import Estimate
from ..._model.linear import LinearModel
from ..._numerics.double import Double, led_by
from ..._numerics.norms import norms
from ..._reductions.column_stats import ColumnStats
from ..._solvers.accuracy import GOAL, RSS_GOAL
from ..._sources.dataset import Dataset
from ..._types import Array, Floats, Ints
from .conjugate import AMPLE_PENALTY, PROBE_GOAL, length
from .constant import centred_if_constant
from .exact_search import GAIN
from .recurrence import MAX_TRACE, METHOD, STEPS
from .repeats import DistinctRows

_RANGE = 1e30  # sizes up to this, and down to its inverse, have products and errors that are in range
_MAX_LONG = 32  # columns, each of which costs a step about as much as a stored value in every fourth row
_LONG = 16.0  # the square of a long column, over that of a usual row
_LONGEST = 1e12  # in the units of S·U. Rounding moves F by eps times that.
_MAX_ROUNDS = 6


@dataclass(frozen=True, kw_only=True)
class Dual:
    """All that does not depend on α."""

    data: Dataset
    stats: ColumnStats
    rows: DistinctRows
    columns: Ints
    """Those that vary, by their number of stored values, and then the long ones."""
    transposed: Array
    """Those columns, as the rows of a CSR array."""
    factors: Floats
    """Their 1/scales²."""
    shared: slice
    """Those that are not long, and have more than one value."""
    own: Floats
    """What those with one value add to K, all of it on the diagonal."""
    squares: Floats
    """The diagonal of K without the long columns."""
    longest: float
    """The largest norm of a centred column, over its scale."""
    noise: float
    """The largest noise of the rank rule."""

    @staticmethod
    def of(data: Dataset, block: Block, stats: ColumnStats, scales: Floats) -> Dual | None:
        """None unless the columns that vary outnumber the distinct rows, and all values are in range."""
        p = block.p
        moments = stats.moments
        raw_squares = stats.norms[:p] ** 2 + moments.weight * moments.mean.hi[:p] ** 2
        raw = np.sqrt(raw_squares)
        size = stats.norms[:p] if data.intercept else raw
        noise = moments.rank_noise(raw, size)
        varies = size > noise
        rows = DistinctRows.of(block, data.intercept)
        X = rows.X
        n = len(rows.w)
        sizes = (stats.norms, np.abs(moments.mean.hi), rows.w)
        if not (1 < n < np.count_nonzero(varies) and all(map(_is_in_range, sizes))):
            return None

        factors = np.divide(1.0, scales**2, out=np.zeros(p), where=varies)
        long = _long_columns(raw_squares * factors, n)
        # In the order of their lengths, the processor foresees where each column ends.
        counts = np.minimum(np.bincount(X.indices, minlength=p), 254).astype(np.uint8) * varies
        counts[long] = 255
        order = np.argsort(counts, stable=True)
        places = np.empty(p, dtype=X.indices.dtype)
        places[order] = np.arange(p, dtype=places.dtype)
        by_column = scipy.sparse.csr_array((X.data, places[X.indices], X.indptr), X.shape).T.tocsr()
        first = p - np.count_nonzero(counts)
        columns = order[first:]
        transposed = _some_rows(by_column, slice(first, p))
        shared = slice(np.count_nonzero(counts == 1), len(columns) - len(long))
        longest = float(np.sqrt((size**2 * factors).max()))
        factors = factors[columns]
        own = _diagonal(transposed, factors, slice(0, shared.start))
        return Dual(
            data=data,
            stats=stats,
            rows=rows,
            columns=columns,
            transposed=transposed,
            factors=factors,
            shared=shared,
            own=own,
            squares=own + _diagonal(transposed, factors, shared),
            longest=longest,
            noise=float(noise.max()),
        )

    def solve(self, alpha: float, max_steps: int) -> Estimate | None:
        """None where the rows are all but dependent, or the steps run out."""
        equations = _Equations.of(self, alpha, max_steps)
        if equations is None or not (alpha or equations.has_full_rank()):
            return None
        intercept = self.data.intercept
        moments = self.stats.moments
        rows = self.rows
        n, k = rows.y.hi.shape
        p = len(moments.resolution)
        mean = moments.mean if intercept else Double.of(np.zeros(p + k))
        total_norm = self.stats.norms[p:]
        if not intercept:
            total_norm = np.hypot(total_norm, np.sqrt(moments.weight) * moments.mean.hi[p:])
        slopes = np.zeros((p, k))
        residual_norm = np.zeros(k)
        for t in np.flatnonzero(total_norm).tolist():
            found = equations.solve(rows.y[:, t] - mean[p + t], total_norm[t])
            if found is None:
                return None
            slopes[self.columns, t], residual_norm[t] = found
        if not alpha:
            _warn_of_rank(n - intercept, p)
        # Independent rows let the columns give any vector, but for those of zeros.
        may_span = not (intercept or rows.lacks_empty)
        has_constant = may_span and (not alpha or _Equations.of(self, 0.0, max_steps) is not None)
        estimate = Estimate(
            linear=LinearModel(mean.hi, Double.of(led_by(mean.lo[p:] - mean.lo[:p] @ slopes, slopes))),
            moments=moments,
            intercept=intercept,
            method=METHOD,
            residual_norm=np.hypot(residual_norm, rows.unexplained),
            total_norm=total_norm,
            model_df=n,
            rank=None if alpha else n - intercept,
            target_df=np.full(k, np.nan) if alpha else None,
            centred_norm=self.stats.norms[p:] if has_constant else None,
        )
        return centred_if_constant(estimate, self.data, self.stats) if may_span else estimate


class _Equations:
    """Those of one α."""

    def __init__(self, dual: Dual, diagonal: Floats, system: System, max_steps: int) -> None:
        self._dual = dual
        self._diagonal = diagonal
        self._system = system
        self._shared = _some_rows(dual.transposed, dual.shared)
        self._max_steps = self._steps_left = max_steps
        self._inverse_norm = self._bound_on_inverse()

    @staticmethod
    def of(dual: Dual, alpha: float, max_steps: int) -> _Equations | None:
        """None where ‖M⁻¹‖ has no bound."""
        if not _is_in_range(np.array([alpha])):
            return None
        diagonal = alpha / dual.rows.w
        squares = dual.squares + diagonal
        scale = np.where(squares > 0, squares, squares.mean()) ** -0.5
        long = slice(dual.shared.stop, len(dual.columns))
        U = _some_rows(dual.transposed, long).toarray().T * np.sqrt(dual.factors[long]) * scale[:, None]
        if not norms(U, 0).max(initial=0.0) < _LONGEST:
            return None
        constant = int(dual.data.intercept)
        Q, R = np.linalg.qr(np.column_stack([scale, U]) if constant else U)
        rotation, sigma, _ = np.linalg.svd(R[constant:, constant:])
        Q[:, constant:] = Q[:, constant:] @ rotation
        shrinkage = np.append(np.zeros(constant), 1 / np.hypot(1.0, sigma))
        system = System(
            scale=scale,
            penalty=(diagonal + dual.own) * scale**2,
            Q=np.ascontiguousarray(Q.T),
            cut=1 - shrinkage,
            kept=1 - shrinkage**2,
        )
        equations = _Equations(dual, diagonal, system, max_steps)
        return equations if equations._inverse_norm < np.inf else None

    def _bound_on_inverse(self) -> float:
        """The diagonal part of M may give one. Otherwise a random right side does.

        Along an eigenvector of M, the steps leave at least the share 1 - λ·trace of it. So they end only once
        the trace is near 1/λ, unless that part was next to nothing from the start.
        """
        least = self._system.penalty.min()
        if least >= AMPLE_PENALTY:
            return float(1 / least)
        found = self._iterate(np.random.default_rng(0).standard_normal(len(self._diagonal)), PROBE_GOAL)
        return np.inf if found is None else 2 * found[1]

    def has_full_rank(self) -> bool:
        """Tell whether the rule for the rank gives each row a direction."""
        least_square = (self._dual.rows.w / self._system.scale**2).min() / self._inverse_norm
        return bool(least_square > (4 * self._dual.noise) ** 2)

    def solve(self, y: Double, total_norm: float) -> tuple[Floats, float] | None:
        """Return the slopes of a centred target, and the norm of its residuals."""
        dual = self._dual
        scale = self._system.scale
        self._steps_left = self._max_steps
        a = Double.of(np.zeros(len(scale)))
        miss = self._shrunk(scale * y.hi)
        # No column's effect may be off by more than 11 digits of a sixteenth of y, nor the slopes as a whole.
        of_effects = total_norm / dual.longest / 16
        allowed = GOAL * min(of_effects, length(miss) / 16)
        for _ in range(_MAX_ROUNDS):
            found = self._iterate(miss, max(allowed / np.sqrt(self._inverse_norm) / 2, GAIN * length(miss)))
            if found is None:
                return None
            a = a + scale * self._shrunk(found[0])
            if dual.data.intercept:
                a = a - a.sum().hi / len(scale)
            slopes, fitted = exact_products(dual.transposed, dual.factors, a)
            dual.data.log.passes += 1
            left = y - fitted - a * self._diagonal
            if dual.data.intercept:  # It must go before the rest is rounded.
                left = left - left.hi.mean()
            miss = self._shrunk(scale * left.hi)
            allowed = GOAL * min(of_effects, length(slopes / np.sqrt(dual.factors)) / 4)
            if self._diagonal.any():
                allowed = min(allowed, RSS_GOAL / 4 * length(np.sqrt(self._diagonal) * a.hi))
            if length(miss) * np.sqrt(self._inverse_norm) <= allowed:
                return slopes, length(np.sqrt(dual.rows.w) * self._diagonal * a.hi)
        return None

    def _shrunk(self, v: Floats) -> Floats:
        """Return F·v."""
        Q = self._system.Q
        return np.asarray(v - (self._system.cut * (Q @ v)) @ Q)

    def _iterate(self, miss: Floats, goal: float) -> tuple[Floats, float] | None:
        """Return M⁻¹·miss but for a residual within the goal, and the trace of M⁻¹ on the directions."""
        search = DualSearch(self._shared, self._dual.factors[self._dual.shared], self._system, miss)
        whole_trace = 0.0
        while not length(search.miss) <= goal:
            count, trace = search.advance(goal, min(STEPS, self._steps_left))
            self._steps_left -= count
            self._dual.data.log.passes += count
            if not (count and trace < MAX_TRACE):
                return None
            whole_trace += trace
        return search.u, whole_trace


def _warn_of_rank(rank: int, p: int) -> None:
    finding = (
        f"X has rank {rank:,} for {p:,} columns. With so few rows the columns depend on each other. They get "
        "the solution of minimum norm. Leave some out, or raise "
    )
    warn(Message(finding, Keyword("alpha"), "."), RankWarning)


def _is_in_range(sizes: Floats) -> bool:
    return bool(sizes.max() < _RANGE and not ((sizes > 0) & (sizes < 1 / _RANGE)).any())


def _long_columns(squares: Floats, n: int) -> Ints:
    """Return those that are far longer than a usual row is without them."""
    used = np.flatnonzero(squares)
    count = min(_MAX_LONG, n // 4)
    order = used[np.argpartition(-squares[used], count)]
    candidates = order[:count]
    of_row = squares[order[count:]].sum() / n
    return np.asarray(candidates[squares[candidates] > _LONG * of_row])


def _diagonal(transposed: Array, factors: Floats, some: slice) -> Floats:
    """Return that of the part of K that some columns give."""
    part = _some_rows(transposed, some)
    part.data = part.data**2
    return np.asarray(factors[some] @ part)


def _some_rows(matrix: Array, rows: slice) -> Array:
    """Return a view of a CSR array, whose own slices are copies."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    view = scipy.sparse.csr_array((len(starts) - 1, matrix.shape[1]))
    view.data = matrix.data[starts[0] : starts[-1]]
    view.indices = matrix.indices[starts[0] : starts[-1]]
    view.indptr = starts - starts[0]
    return view
