"""The HC standard errors of every group, from one more read. `_inference/covariance` has the formulas.

With G⁻¹ = V·D⁻¹·Vᵀ, the rows u = √w·z·V·D^-½ have orthonormal columns within each group. So ‖u‖² is a row's
leverage, and the meat Σ c·w·r²·uᵀu is a Gram matrix, which is summed and factored as the first one was.
"""

from __future__ import annotations

from dataclasses import dataclass
from operator import add

import numpy as np

from ..._backends import Block
from ..._backends.grams.portable import GramArithmetic
from ..._backends.grams.records import Grams, Rows
from ..._execution.merge import merge_all
from ..._model.covariance import NEGLIGIBLE, ROUNDING
from ..._numerics.expansion import Expansion, summed_products
from ..._sources.dataset import Dataset
from ..._types import EPS, Bools, Floats, Ints
from .rows import host_arithmetic
from .solutions import Model, Solutions
from .sums import ChosenGroups, KeyedGrams

_PLAIN = 1e5  # the square of the cancellation up to which float64 leaves u and r 13 digits
_CLOSE = 0.02  # a smaller 1 - h would not keep 11 of those
_MARGIN = 64.0  # times the error of G⁻¹, within which a leverage is 1
_GATHERED = 2**17  # values of V for the rows that are transformed exactly at once


@dataclass(frozen=True)
class RobustErrors:
    stderr: Floats
    """Shape (1 + p, k, groups), in the scaled units."""
    meat: Floats
    unit_leverage: Floats
    """As in `GroupProducts`."""
    lost: Bools
    """The groups with a parameter that has a classical standard error, and no robust one."""
    doubtful: Ints
    """The groups with a row whose 1 - h is below their `Solutions.safe_gap`."""


def robust_errors(
    data: Dataset,
    chosen: ChosenGroups,
    solutions: Solutions,
    safe_gap: Floats,
    kind: str,
    arithmetic: GramArithmetic,
    large: bool,
) -> RobustErrors:
    """``solutions`` has all the parts of its elimination."""
    count = len(solutions.grams)
    scores = _Scores.of(chosen, solutions, safe_gap, kind, large)
    sums = data.reduce(scores, add, f"{kind} errors", matrix_free=True)
    *meats, unit_leverage = (_factor(arithmetic, each.in_order(count), scores.model) for each in sums.each)
    functions = solutions.functions()
    spread = np.sqrt(solutions.variances)
    lengths = np.stack([_lengths(functions, meat) for meat in meats], axis=1)

    noisy = solutions.rss > (64 * EPS) ** 2 * solutions.total_squares()
    longest = np.where(noisy, lengths, 0.0).max(axis=1)
    lost = (_lengths(functions, unit_leverage) > NEGLIGIBLE * spread) | (
        noisy.any(axis=0) & (longest < ROUNDING * spread)
    )
    lost &= ~solutions.undetermined & (solutions.df > 0)
    # The residuals were in units of √(rss/n); s in its place makes HC0 into HC1.
    scale = solutions.noise_scale() * (1.0 if kind == "HC1" else np.sqrt(solutions.df / solutions.count))
    return RobustErrors(
        stderr=np.where(lost[:, None], np.nan, lengths * scale),
        meat=np.moveaxis(np.array(meats), -1, 0),
        unit_leverage=np.moveaxis(unit_leverage, -1, 0),
        lost=np.asarray(lost.any(axis=0)),
        doubtful=sums.doubtful,
    )


def _factor(arithmetic: GramArithmetic, grams: Grams, model: Model) -> Floats:
    """Return the lower triangles T, of shape (q, q, ·), with TTᵀ the products of the columns of u."""
    q = model.q
    eliminated = arithmetic.eliminated(grams, model.pivoting(np.zeros(q), kept_parts=1))
    lower = np.where(np.tri(q, dtype=bool)[:, :, None], eliminated.matrix.rounded[:q, :q], 0.0)
    return np.asarray(lower * np.sqrt(eliminated.inverse[:q]))


def _lengths(functions: Floats, factor: Floats) -> Floats:
    return np.asarray(np.sqrt((np.einsum("jln,lcn->jcn", functions, factor) ** 2).sum(axis=1)))


@dataclass(frozen=True)
class _Meats:
    each: tuple[KeyedGrams, ...]
    """The meat of each target, and then the products of the rows of leverage 1."""
    doubtful: Ints

    def __add__(self, other: _Meats) -> _Meats:
        return _Meats(
            each=tuple(map(add, self.each, other.each)), doubtful=np.union1d(self.doubtful, other.doubtful)
        )


@dataclass(frozen=True, kw_only=True)
class _Scores:
    """The first axis of each array is that of the groups."""

    chosen: ChosenGroups
    model: Model
    """The regression whose Gram matrix is a meat: on the columns of u, with no target."""
    kind: str
    large: bool
    origin: Floats
    """Shape (·, 2, m)."""
    transform: Expansion
    """Shape (·, m, q + k): z·transform gives z·V of the pivots, and then the residuals."""
    inverse: Expansion
    """1/D."""
    whitening: Floats
    """Shape (·, m, 1 + q + k): z·whitening gives 1, u/√w and the residuals."""
    per_variance: Floats
    """n/rss, or 0 where there is no residual."""
    delicate: Bools
    """Whether the products with ``transform`` cancel."""
    least_gap: Floats
    """The 1 - h that counts as zero; -∞ in a group that has no standard errors in any case."""
    safe_gap: Floats

    @staticmethod
    def of(chosen: ChosenGroups, solutions: Solutions, safe_gap: Floats, kind: str, large: bool) -> _Scores:
        model = solutions.model
        pivots = np.arange(model.q)
        columns = np.ix_(np.argsort(model.order), [*pivots, *np.arange(model.m)[model.targets]])
        usable = solutions.eliminated.inverse[pivots] > 0
        inverse = solutions.eliminated.matrix[pivots, pivots].reciprocal()
        inverse = inverse.each(lambda part: np.where(usable, part, 0.0).T.copy())
        transform = solutions.triangle[columns].each(lambda part: np.moveaxis(part, -1, 0).copy())
        whitening = np.insert(transform.rounded, 0, np.eye(1, model.m), axis=2)
        whitening[:, :, 1 : 1 + model.q] *= np.sqrt(inverse.rounded[:, None])
        noisy = solutions.rss > 0
        cancellation = np.maximum(solutions.contraction, np.where(noisy, solutions.load / solutions.rss, 0.0))
        return _Scores(
            chosen=chosen,
            model=Model(p=model.q, k=0, intercept=False),
            kind=kind,
            large=large,
            origin=np.stack(solutions.grams.origin.parts, axis=1),
            transform=transform,
            inverse=inverse,
            whitening=whitening,
            per_variance=np.where(noisy, solutions.count / solutions.rss, 0.0).T.copy(),
            delicate=cancellation.max(axis=0) > _PLAIN * solutions.roundoff,
            least_gap=np.where(solutions.df > 0, _MARGIN * solutions.contraction, -np.inf),
            safe_gap=safe_gap,
        )

    def __call__(self, block: Block) -> _Meats | None:
        return merge_all((self._meats(*piece) for piece in self.chosen.rows(block)), add)

    def _meats(self, rows: Rows, groups: Ints) -> _Meats:
        q = self.model.q
        columns, gaps = self._whitened(rows, groups)
        u = columns[:, : 1 + q]
        residuals = columns[:, 1 + q :]
        has_unit_leverage = gaps <= self.least_gap[groups]
        power = {"HC2": 1, "HC3": 2}.get(self.kind, 0)
        factors = np.where(has_unit_leverage | (gaps <= 0), 0.0, rows.w / gaps**power)
        weights = residuals**2 * self.per_variance.take(groups, axis=0) * factors[:, None]
        layout = self.model.layout(2)
        each = [
            KeyedGrams.by_number(Rows(values=u, low=None, w=w * rows.w), groups, layout, self.large)
            for w in weights.T
        ]
        kept = np.flatnonzero(has_unit_leverage) if has_unit_leverage.any() else np.array([0])
        alone = Rows(values=u[kept], low=None, w=rows.w[kept] * has_unit_leverage[kept])
        return _Meats(
            each=(*each, KeyedGrams.by_number(alone, groups[kept], layout, self.large)),
            doubtful=np.unique(groups[gaps < self.safe_gap[groups]]),
        )

    def _whitened(self, rows: Rows, groups: Ints) -> tuple[Floats, Floats]:
        """Return the columns [1, u/√w, residuals], and 1 - h."""
        q = self.model.q
        columns = host_arithmetic(self.large).transformed(rows, groups, self.origin, self.whitening)
        u = columns[:, 1 : 1 + q]
        gaps = 1.0 - rows.w * np.einsum("nj,nj->n", u, u)
        again = np.flatnonzero(self.delicate[groups] | (gaps < _CLOSE))
        again = again[self.least_gap[groups[again]] > 0]
        size = max(_GATHERED // self.whitening[0].size, 1)
        for start in range(0, len(again), size):
            some = again[start : start + size]
            columns[some, 1:], gaps[some] = self._exactly_whitened(rows[some], groups[some])
        return columns, gaps

    def _exactly_whitened(self, rows: Rows, groups: Ints) -> tuple[Floats, Floats]:
        """Do the same in three floats, without the constant."""
        q = self.model.q
        origin = Expansion.of(self.origin[groups, 0], self.origin[groups, 1])
        z = (rows.exactly().resized(3) - origin).each(lambda part: part.T[:, None])
        products = summed_products(z, self.transform[groups].each(lambda part: np.moveaxis(part, 0, -1)))
        inverse = self.inverse[groups].each(np.transpose)
        leverage = summed_products(products[:q] * products[:q], inverse) * Expansion.of(rows.w)
        columns = np.vstack([products.rounded[:q] * np.sqrt(inverse.rounded), products.rounded[q:]])
        return columns.T, (Expansion.of(1.0) - leverage).rounded
